# Both agents are causal Transformers.
cell: transformer
