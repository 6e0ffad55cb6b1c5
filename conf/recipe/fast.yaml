# @package _global_
# Small agents with plain leave-one-out REINFORCE and AdamW. It often stalls unless the channel is
# far larger than the input space, so prefer recipe=faithful for a new study.
recipe: fast
agent:
  hidden: 48
  sender_embedding: 32
  receiver_embedding: 32
estimator:
  baseline: leave_one_out
  messages_per_input: 4
  entropy_weight: null
  cost_margin: 3.0
optimizer:
  name: adamw
  lr: 0.02
  beta2: 0.99
  weight_decay: 0.02
  decay_steps: 1000
training:
  batch_size: null
  order: random
  revisit: 0.125
  eval_every: 100
  stop_acc: 0.999
  patience: 2500
  max_epochs: null
  max_steps: 15000
