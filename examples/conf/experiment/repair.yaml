# @package _global_
# Does feedback help under noise, and does it lower topsim? See docs/results/papers.md.
defaults:
  - override /recipe: faithful
  - override /game: discrimination

sweep:
  settings:
    - {agent.dialogue.noise: [0, 0.5], agent.dialogue.feedback: [false, true]}
  repeat:
    seed: range(10)
game:
  i_att: 4
  i_val: 4
  # Two candidates seldom resemble each other, so that training on two would teach little.
  candidates: 16
  test_candidates: 2
agent:
  dialogue: {_target_: repair.Repair, noise: 0.5, feedback: true}
channel:
  c_voc: 2
  c_len: 10
# Plain leave-one-out, without hot phases, for the same number of steps in every condition.
estimator:
  heat: 0
  entropy_weight: 0.3
  signalling: 0.3
optimizer:
  lr: 0.008
  weight_decay: 0
  decay_steps: 300
training:
  batch_size: 32
  phase_patience: null
  stop_acc: 1
  eval_every: 200
  max_steps: 1000
