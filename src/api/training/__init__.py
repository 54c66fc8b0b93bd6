"""`fit`, `train`, `pretrain` and the functions of checkpoints."""
