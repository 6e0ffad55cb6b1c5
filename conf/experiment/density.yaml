# @package _global_
# The same number of inputs, drawn from ever larger spaces.
# Add recipe=faithful, unless you want the paper's slow training.
sweep:
  settings:
    - game.i_val: [100, 140, 200]
  repeat:
    seed: range(10)
game:
  i_att: 2
  sample: 10000
channel:
  c_voc: 100
  c_len: 3
