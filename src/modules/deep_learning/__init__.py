"""Keras networks: their architectures, training and search. Only `backend` imports Keras."""
