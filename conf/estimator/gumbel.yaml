# Straight-through Gumbel-softmax, whose temperature falls and then stays.
name: gumbel
entropy_weight: 0.1
temperature: 2.0
final_temperature: 1.0
anneal_steps: 2000
