"""The coordinator process, and one short Python function for each SQL function."""
