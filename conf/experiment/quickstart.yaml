# @package _global_
# Generalization emerges as the input space grows.
defaults:
  - override /recipe: faithful

sweep:
  settings:
    - game.i_val: [4, 10, 25]
  repeat:
    seed: range(3)
channel:
  c_voc: 50
  c_len: 3
