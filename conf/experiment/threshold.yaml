# @package _global_
# Large input spaces with |C| equal to |I| (the first c_voc of each line), and a little above.
# Add recipe=faithful, unless you want the paper's slow training.
sweep:
  settings:
    - {game.i_val: 50, channel.c_voc: [50, 60, 100], channel.c_len: 2}
    - {game.i_val: 100, channel.c_voc: [100, 120, 200], channel.c_len: 2}
    - {game.i_val: 100, channel.c_voc: [10, 12], channel.c_len: 4}
  repeat:
    seed: range(10)
game:
  i_att: 2
