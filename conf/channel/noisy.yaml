# In training, each symbol is replaced by a random one with this probability.
noise: 0.05
