# @package _global_
# Does a Sender that sees the context name concepts less consistently? See docs/results/papers.md.
defaults:
  - override /recipe: faithful
  - override /channel: variable

sweep:
  settings:
    - game.task.sees_distractors: [true, false]
  repeat:
    seed: range(10)
game:
  task: {_target_: concept_game.Concepts, sees_distractors: true}
  i_att: 3
  i_val: 4
channel:
  c_voc: 15
  c_len: 3
metrics:
  more: [nmi, effectiveness, consistency]
