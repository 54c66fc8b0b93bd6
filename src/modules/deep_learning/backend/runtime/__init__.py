"""TensorFlow itself: its devices, variables, event files and errors."""
