# In training, some symbols are replaced by random ones.
noise: 0.05
