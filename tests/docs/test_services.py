"""The guide's pages on SLURM and W&B run as typed, against a cluster and a server on loopback."""

CLUSTER, WANDB = "docs/guide/cluster.md", "docs/guide/wandb.md"
