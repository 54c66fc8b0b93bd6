"""TensorFlow itself: loading it, its devices, variables, event files and errors."""
