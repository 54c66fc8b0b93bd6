"""A file for each thing that a model can predict: its labels, loss, metrics and output columns."""
