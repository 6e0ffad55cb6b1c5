# @package _global_
# Does the task decide which of two languages is easier to learn? See docs/results/papers.md.
sweep:
  settings:
    - language: [examples/data/plain.csv, examples/data/rotated.csv]
      game.task.answer: [attributes, sum_and_difference]
  repeat:
    seed: range(10)
game:
  task: {_target_: two_tasks.Naming, answer: attributes}
  i_val: 31
  test_fraction: 0.2
channel:
  c_voc: 31
  c_len: 2
agent:
  cell: lstm
  hidden: 100
  receiver_embedding: 50
optimizer:
  lr: 0.01
training:
  batch_size: 32
  order: random
  eval_every: 25
  max_epochs: null
  max_steps: 2000
