"""Mirror the store in Weights & Biases. wandb is imported only when it is used."""
