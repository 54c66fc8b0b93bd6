"""What `fit` does with the options `related` and `as_of`."""
