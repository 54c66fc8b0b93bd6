"""Anomaly detection: a kind of version that has no target, and says how unusual a row is."""
