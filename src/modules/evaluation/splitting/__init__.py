"""Chooses the split whose metrics hold on new rows, from a sample of the source."""
