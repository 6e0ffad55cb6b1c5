"""The public Python API. It imports torch only to train a run or to use its agents."""
