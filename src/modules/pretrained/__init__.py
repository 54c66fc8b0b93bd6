"""Pretrained encoders of text and images: their networks, how they run, and the kind of version that holds one."""
