"""Prior-fitted networks: transformers, pretrained on synthetic tasks, that predict from labelled rows as their context.

The method is that of Müller et al. (2022) and Hollmann et al. (2023).
"""
