"""`tune`: many fits on one dataset."""
