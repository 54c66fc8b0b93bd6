"""Versions outside the database: the bundle that carries one, and what is checked before one comes in."""
