# @package _global_
# Does a learnt language lose its case marker in play where word order is fixed? See docs/results/papers.md.
defaults:
  - override /recipe: fast  # for its plain REINFORCE, without hot phases
  - override /channel: variable

sweep:
  settings:
    - training.stages:
        - [{name: learn, steps: 900, imitate: examples/data/fixed_order.csv}, {name: play, steps: 900}]
        - [{name: learn, steps: 900, imitate: examples/data/free_order.csv}, {name: play, steps: 900}]
  repeat:
    seed: range(10)
game:
  data: examples/data/fixed_order.csv  # both languages have the same meanings
  attributes: [agent, patient, action]
  test_fraction: 0.333
channel:
  c_voc: 19
  c_len: 4
estimator:
  entropy_weight: 0.0
optimizer:
  lr: 0.01
  decay_steps: null
training:
  batch_size: 32
  revisit: 0.0
probes:
  grammar: {_target_: case_marking.Grammar}
