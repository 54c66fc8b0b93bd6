"""The functions that use a forecaster. `training/fit_forecast.py` makes one."""
