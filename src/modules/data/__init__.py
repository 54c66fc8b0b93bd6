"""Rows, spools and sources, and the helpers that read single values. It knows no model."""
