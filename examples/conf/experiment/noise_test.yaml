# @package _global_
# Can agents that learnt on digits talk about noise, and do views stop that? See docs/results/papers.md.
defaults:
  - override /recipe: fast  # for its plain REINFORCE, without hot phases
  - override /game: discrimination

sweep:
  settings:
    - {}
    - {game.view._target_: vision.Augment}
  repeat:
    seed: range(10)
game:
  data: examples/data/digits_and_noise.npz
  candidates: 32
  distractors: batch
channel:
  c_voc: 20
  c_len: 2
agent:
  hidden: 32
  encoder: {_target_: vision.SmallCNN}
estimator:
  entropy_weight: 0.1
optimizer:
  lr: 0.01
training:
  batch_size: 32
  revisit: 0.0
  stop_acc: 1.0
  patience: null
  max_steps: 600
  eval_every: 200
