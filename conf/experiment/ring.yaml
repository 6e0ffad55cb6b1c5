# @package _global_
# Do neighbours on a ring agree more than distant agents do? See docs/results/papers.md.
defaults:
  - override /recipe: fast  # for its plain REINFORCE, without hot phases

sweep:
  repeat:
    seed: range(10)
game:
  i_att: 2
  i_val: 6
channel:
  c_voc: 10
  c_len: 2
agent:
  hidden: 32
population:
  senders: 8
  receivers: 8
  pairs: ring
estimator:
  entropy_weight: 0.2
optimizer:
  lr: 0.01
  decay_steps: null
training:
  revisit: 0.0
  stop_acc: 1.0
  patience: null
  max_steps: 6000
  eval_every: 500
