"""A file for each kind of column: how it is summarised, encoded, stored and described."""
