sender:
  _target_: my_agents.ParallelSender
  hidden: ${agent.hidden}
receiver:
  _target_: my_agents.BagReceiver
  hidden: ${agent.hidden}
