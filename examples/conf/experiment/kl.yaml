# @package _global_
# Does a KL penalty towards Sender's moving average help it to learn? See docs/results/papers.md.
defaults:
  - override /game: discrimination

sweep:
  settings:
    - {}
    - {methods.kl._target_: kl_to_average.KL}
  repeat:
    seed: range(10)
game:
  data: digits
  test_fraction: 0.2
  candidates: 32
  distractors: batch
channel:
  c_voc: 20
  c_len: 3
agent:
  hidden: 32
estimator:
  custom: {_target_: kl_to_average.LearntBaseline}
  reward: accuracy
  entropy_weight: 0.01
optimizer:
  lr: 0.003
training:
  batch_size: 64
  order: random
  stop_acc: 1.0
  max_epochs: null
  max_steps: 1000
  eval_every: 100
