"""What makes a forecast: the windows, the network, the statistical models and their blend."""
