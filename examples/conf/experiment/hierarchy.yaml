# @package _global_
# Do concepts that fix fewer attributes get shorter messages? See docs/results/papers.md.
defaults:
  - override /recipe: faithful
  - override /channel: variable

sweep:
  repeat:
    seed: range(10)
game:
  task: {_target_: hierarchy_game.Hierarchy}
  i_att: 3
  i_val: 4
channel:
  c_voc: 15
  c_len: 3
metrics:
  more: [nmi, effectiveness, consistency]
estimator:
  heat: 0.06  # its cost starts at a sixth of that of the concept game, which learns at 0.35
