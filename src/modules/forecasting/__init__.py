"""Forecasting: one network over many time series, blended with statistical models where backtests favour them."""
