"""How well a version does and what it has learned: metrics, baselines, leaks and explanations."""
