name: reinforce
baseline: running_mean
messages_per_input: 1
