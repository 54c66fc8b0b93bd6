"""What runs inside a segment worker. Importing any module here loads TensorFlow."""

from .runtime.loading import load_keras

load_keras()
