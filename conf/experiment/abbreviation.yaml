# @package _global_
# Do frequent inputs get short messages, and from which agents? See docs/results/papers.md.
defaults:
  - override /recipe: fast  # for its plain REINFORCE, without hot phases
  - override /channel: variable

sweep:
  settings:
    - {agent.impatient: [false, true]}
    - {agent.impatient: [false, true], channel.length_cost: 0.1, channel.laziness: 45.0}
  repeat:
    seed: range(10)
game:
  i_att: 1
  i_val: 30
  frequencies: zipf
channel:
  c_voc: 20
  c_len: 6
agent:
  hidden: 32
estimator:
  entropy_weight: 0.6  # at 0.2, rare inputs keep sharing messages and laziness never sets in
training:
  # Every input at every step, weighted by its frequency.
  order: fixed
  batch_size: 30
  revisit: 0.0
  # Messages shorten only once they are understood, so training goes on.
  stop_acc: 1.0
  patience: null
  max_steps: 2000
