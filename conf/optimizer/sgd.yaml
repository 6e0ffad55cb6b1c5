# Stochastic gradient descent, with `optimizer.beta1` as its momentum.
name: sgd
lr: 0.05
beta1: 0.9
weight_decay: 0.0
