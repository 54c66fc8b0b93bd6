"""Turns the rows of a table, as people keep them, into series with one value for each period."""
