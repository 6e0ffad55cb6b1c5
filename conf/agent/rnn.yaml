# Both agents are plain tanh RNNs.
cell: rnn
