# @package _global_
# The quickest training, and the surest on a tight channel. Its languages are bags of symbols, which
# the paper's are not: see docs/guide/recipes.md.
recipe: robust
agent:
  hidden: 64
  sender_embedding: 32
  receiver_embedding: 32
  input_gain: 1.0
  memory_bias: 1.0
estimator:
  baseline: leave_one_out
  messages_per_input: 4
  entropy_weight: 0.04
  cost_margin: 3.0
  heat: 0.7
optimizer:
  name: soap
  lr: 0.02
  lr_width: 100
  beta1: 0.85
  beta2: 0.99
  weight_decay: 0.13
  decay_steps: 1000
  cold_factor: 0.4
training:
  batch_size: null
  order: random
  revisit: 0.4
  revisit_memory: 0.8
  eval_every: 50
  stop_acc: 0.999
  patience: 2500
  phase_patience: 300
  give_up_below: 0.97
  max_epochs: null
  max_steps: 15000
