"""Drift: what a fit records of its rows, and how later rows are compared with that."""
