"""What is played: the inputs, the task, the channel, the agents, and one round among them."""
