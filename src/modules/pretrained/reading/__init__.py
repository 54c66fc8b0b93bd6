"""Reads a repository of the Hugging Face hub, or a folder like one, as an encoder. It runs on the client."""
