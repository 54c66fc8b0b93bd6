"""Connections and progress bars, which all parts of the client use."""
