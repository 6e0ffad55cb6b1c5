# @package _global_
# Which part of recipe=robust makes its languages bags of symbols? See docs/results/recipes.md.
defaults:
  - override /recipe: robust

sweep:
  # The first is the control.
  settings:
    - {}
    # Each takes one thing towards the paper's.
    - {agent.memory_bias: 0.0}
    - {agent.input_gain: null}
    - {agent.sender_embedding: 5}
    - {estimator.heat: 0.0, estimator.entropy_weight: 0.5}
    - {optimizer.name: adamw}
    - {optimizer.weight_decay: 0.0}
    - {optimizer.lr: 0.004}
    # All seven together, which learns more slowly.
    - agent.memory_bias: 0.0
      agent.input_gain: null
      agent.sender_embedding: 5
      estimator.heat: 0.0
      estimator.entropy_weight: 0.5
      optimizer.name: adamw
      optimizer.weight_decay: 0.0
      optimizer.lr: 0.004
      training.max_steps: 6000
    # These go beyond the paper: both agents start out forgetting.
    - {agent.memory_bias: [-3.0, -6.0]}
  repeat:
    seed: range(10)
game:
  i_att: 2
  i_val: 30
channel:
  c_voc: 30
  c_len: 3
training:
  max_steps: 2000
