"""The signalling game: inputs, agents, gradient estimators and the training loop."""
