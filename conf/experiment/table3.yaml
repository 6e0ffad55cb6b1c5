# @package _global_
# The paper's main grid: 171 settings, ten seeds each. docs/guide/sweeps.md says where it comes from.
# Add recipe=faithful, unless you have the days that the paper's training needs.
sweep:
  # Each line is a Cartesian grid, and the sweep is their union.
  settings:
    # 2 attributes
    - {game.i_att: 2, game.i_val: [4, 5], channel.c_voc: [5, 10], channel.c_len: [2, 3, 4, 6, 8]}
    - {game.i_att: 2, game.i_val: 4, channel.c_voc: [50, 100], channel.c_len: [2, 3, 6, 8]}
    - {game.i_att: 2, game.i_val: [5, 10, 16, 25], channel.c_voc: [50, 100], channel.c_len: [2, 6, 8]}
    - {game.i_att: 2, game.i_val: 10, channel.c_voc: 5, channel.c_len: [3, 4, 6, 8]}
    - {game.i_att: 2, game.i_val: 10, channel.c_voc: 10, channel.c_len: [2, 3, 4, 6, 8]}
    - {game.i_att: 2, game.i_val: [16, 25], channel.c_voc: 5, channel.c_len: [4, 6, 8]}
    - {game.i_att: 2, game.i_val: [16, 25], channel.c_voc: 10, channel.c_len: [3, 4, 6, 8]}
    - {game.i_att: 2, game.i_val: 50, channel.c_voc: 5, channel.c_len: [6, 8]}
    - {game.i_att: 2, game.i_val: 50, channel.c_voc: 10, channel.c_len: [4, 6, 8]}
    - {game.i_att: 2, game.i_val: 50, channel.c_voc: 50, channel.c_len: [3, 4, 6, 8]}
    - {game.i_att: 2, game.i_val: 50, channel.c_voc: 100, channel.c_len: [2, 3, 4, 6, 8]}
    - {game.i_att: 2, game.i_val: 100, channel.c_voc: [5, 10], channel.c_len: [6, 8]}
    - {game.i_att: 2, game.i_val: 100, channel.c_voc: [50, 100], channel.c_len: [3, 4, 6, 8]}
    # 3 attributes
    - {game.i_att: 3, game.i_val: 5, channel.c_voc: [5, 10], channel.c_len: [3, 4, 6, 8]}
    - {game.i_att: 3, game.i_val: [5, 10], channel.c_voc: [50, 100], channel.c_len: [2, 6, 8]}
    - {game.i_att: 3, game.i_val: 10, channel.c_voc: 5, channel.c_len: [6, 8]}
    - {game.i_att: 3, game.i_val: 10, channel.c_voc: 10, channel.c_len: [3, 4, 6, 8]}
    # 4 attributes
    - {game.i_att: 4, game.i_val: 2, channel.c_voc: [5, 10], channel.c_len: [2, 3, 4, 6, 8]}
    - {game.i_att: 4, game.i_val: 2, channel.c_voc: [50, 100], channel.c_len: [2, 3, 6, 8]}
    - {game.i_att: 4, game.i_val: [4, 5], channel.c_voc: 5, channel.c_len: [4, 6, 8]}
    - {game.i_att: 4, game.i_val: [4, 5], channel.c_voc: 10, channel.c_len: [3, 4, 6, 8]}
    - {game.i_att: 4, game.i_val: [4, 5], channel.c_voc: [50, 100], channel.c_len: [2, 6, 8]}
  repeat:
    seed: range(10)
