"""Weights & Biases as a mirror of the store. wandb is imported only when it is used."""
