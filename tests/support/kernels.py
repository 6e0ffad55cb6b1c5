"""Compile the CPU engine once, before the tests' processes would each do so at the same time."""

from tests.support.games import LEAVE_ONE_OUT, advance, trainer_with

HOT = LEAVE_ONE_OUT | {"estimator.heat": 1.0}

for keys in (LEAVE_ONE_OUT, HOT | {"agent.cell": "lstm"}, {"agent.layers": 2}):
    advance(trainer_with(keys | {"training.eval_every": 1}), 1)
