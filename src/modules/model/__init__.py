"""A stored version, its kind, and the one predictor that scores with it."""
