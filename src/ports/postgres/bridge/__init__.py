"""The protocol between a backend and its coordinator, and the composing of the SQL that it carries."""
