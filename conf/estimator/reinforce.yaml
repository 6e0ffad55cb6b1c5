# REINFORCE with a running mean as its baseline, as in the paper.
name: reinforce
baseline: running_mean
messages_per_input: 1
