"""Users' tables: finding, reading and scoring them, and writing predictions."""
