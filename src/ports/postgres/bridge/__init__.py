"""The way between a backend and its coordinator, and the SQL that travels on it."""
