"""Reads users' tables as time series, and writes forecasts."""
