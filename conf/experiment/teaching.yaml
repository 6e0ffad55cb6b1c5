# @package _global_
# Do new Receivers, new generations or a larger population raise topsim? See docs/results/papers.md.
defaults:
  - override /recipe: fast  # for its plain REINFORCE, without hot phases

sweep:
  # In each, both agents learn for 2,400 steps. The first is the control.
  settings:
    - {}
    - {agent.reset_receiver_every: 200}
    - population.generations: 6
      population.imitation_steps: 30
      population.listening_steps: 50
      training.max_steps: 400
    - {population.senders: 4, population.receivers: 4}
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
estimator:
  entropy_weight: 0.2
optimizer:
  lr: 0.01
  decay_steps: null  # so that a late Receiver learns as fast as the first
training:
  revisit: 0.0
  stop_acc: 1.0
  patience: null
  max_steps: 2400
  eval_every: 200
metrics:
  every: 200
