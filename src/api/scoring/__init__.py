"""The functions that predict with a model, evaluate it and explain it."""
