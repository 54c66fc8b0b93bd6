"""The training run over segments, and the `Engine` protocol that runs it."""
