# @package _global_
# Do agents generalize to a value that they met in three inputs only? See docs/results/papers.md.
defaults:
  - override /recipe: fast  # for its plain REINFORCE, without hot phases

sweep:
  repeat:
    seed: range(10)
game:
  data: examples/data/held_out.csv
channel:
  c_voc: 100
  c_len: 3
