"""Apache MADlib's deep learning functions, on the same engine as `fit`."""
