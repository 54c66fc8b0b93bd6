"""What every SQL function works with: its call, its arguments and the engine that they choose."""
