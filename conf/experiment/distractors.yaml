# @package _global_
# Does training among more candidates give better test accuracy among many? See docs/results/papers.md.
defaults:
  - override /recipe: fast  # for its plain REINFORCE, without hot phases
  - override /game: discrimination

sweep:
  settings:
    - game.candidates: [4, 16, 64]
  repeat:
    seed: range(10)
game:
  data: digits
  test_fraction: 0.2
  test_candidates: 64
channel:
  c_voc: 20
  c_len: 3
agent:
  hidden: 32
estimator:
  entropy_weight: 0.1
optimizer:
  lr: 0.01
# Every run takes all its steps, and revisits no errors, of which the harder games make more.
training:
  batch_size: 32
  revisit: 0.0
  stop_acc: 1.0
  patience: null
  max_steps: 600
  eval_every: 200
