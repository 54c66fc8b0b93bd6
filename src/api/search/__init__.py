"""`tune`, studies, `optimize` and `best_candidate`."""
