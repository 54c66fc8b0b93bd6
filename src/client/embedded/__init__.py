"""The embedded server: a private PostgreSQL that needs no installation."""
