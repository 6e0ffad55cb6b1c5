# Both agents are LSTMs.
cell: lstm
