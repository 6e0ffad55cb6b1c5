# Both agents are GRUs, as in the paper.
cell: gru
