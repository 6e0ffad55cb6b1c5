# @package _global_
# The same game with small agents and a low-variance gradient: see docs/performance.md.
recipe: fast
agent:
  hidden: 48
  sender_embedding: 32
  receiver_embedding: 32
estimator:
  baseline: leave_one_out
  messages_per_input: 4
  entropy_weight: 0.2
  cost_margin: 1.0
optimizer:
  name: adamw
  lr: 0.02
  beta2: 0.99
  weight_decay: 0.02
  decay_steps: 1000
training:
  batch_size: null
  order: random
  revisit: 0.25
  eval_every: 100
  stop_acc: 0.999
  patience: 2000
  max_epochs: null
  max_steps: 20000
