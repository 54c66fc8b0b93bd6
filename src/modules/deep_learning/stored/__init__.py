"""A trained network as a stored version."""
