# @package _global_
# Quick training whose languages are of the paper's kind. Start with it: see docs/guide/recipes.md.
recipe: faithful
agent:
  hidden: 64
  sender_embedding: 24
  receiver_embedding: 16
  input_gain: 1.0
  # The gates' biases run from -10 to 1. Most units start out forgetting, so that a symbol's
  # position matters, and a few remember, so that long messages are still learnt.
  memory_bias: -4.5
  memory_spread: 5.5
estimator:
  baseline: leave_one_out
  messages_per_input: 4
  trials_per_message: 32
  entropy_weight: 0.04
  cost_margin: 3.0
  heat: 0.35
  heat_length: 3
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
