# @package _global_
# Do narrow channels and a forgetful answerer make a dialogue generalize? See docs/results/papers.md.
defaults:
  - override /recipe: faithful

sweep:
  settings:
    - {agent.dialogue.questions: 64, channel.c_voc: 64, agent.dialogue.remembers: true}
    - {agent.dialogue.questions: 3, channel.c_voc: 12, agent.dialogue.remembers: true}
    - {agent.dialogue.questions: 3, channel.c_voc: 4, agent.dialogue.remembers: false}
  repeat:
    seed: range(10)
game:
  task: {_target_: task_and_talk.TwoAttributes}
  i_att: 3
  i_val: 4
  test_fraction: 0.2
agent:
  dialogue: {_target_: task_and_talk.TaskAndTalk, questions: 3, remembers: false}
channel:
  c_len: 2
estimator:
  signalling: 0.35
  heat: 0.2
  messages_per_input: 8
training:
  batch_size: 32
  max_steps: 2000
