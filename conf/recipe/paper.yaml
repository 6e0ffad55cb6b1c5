# @package _global_
# Chaabouni et al. (2020) and their released code. Every other value is the schema's default.
recipe: paper
agent:
  cell: gru
  hidden: 500
estimator:
  baseline: running_mean
  entropy_weight: 0.5
optimizer:
  name: adam
  lr: 0.001
training:
  batch_size: 5120
