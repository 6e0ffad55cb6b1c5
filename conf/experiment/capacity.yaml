# @package _global_
# Does the size or kind of agent decide generalization, on a small and on a large input space?
# Add recipe=faithful, unless you want the paper's slow training.
sweep:
  settings:
    - game.i_val: [10, 100]
      agent.cell: [gru, lstm]
      agent.hidden: [100, 500]
      agent.layers: [1, 2]
  repeat:
    seed: range(10)
game:
  i_att: 2
channel:
  c_voc: 100
  c_len: 3
