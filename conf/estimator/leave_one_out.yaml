# REINFORCE that compares each message with the others for the same input.
name: reinforce
baseline: leave_one_out
messages_per_input: 4
heat: 0.0
