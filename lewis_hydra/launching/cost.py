"""Estimate how long runs take, to order them, pack them into jobs and warn of long waits.

The formula tells a cheap run from a dear one. Its seconds are only rough: they are those of one
recent CPU core. "Cost" here is always time, and never what Sender pays.
"""

import math
from collections.abc import Iterable
from functools import partial

from lewis_hydra.config import Config
from lewis_hydra.config.identity import once_per_setting
from lewis_hydra.config.stages import stages_of
from lewis_hydra.engines.table import WIDE, plays_on_trees
from lewis_hydra.launching.plan import PlannedRun

_SECONDS_PER_WEIGHT = 2.5e-11  # for one symbol to pass it, forward and back
_SECONDS_PER_SYMBOL = 2e-4  # in a step of any size
_SECONDS_PER_RUN = 0.5
_SECONDS_PER_TASK = 3e-3  # in a step of any task but reconstruction, which alone needs no autograd
_SECONDS_PER_CANDIDATE = 5e-10  # for each of Receiver's hidden units
_GATE_WEIGHTS = 70  # a gate, or a symbol's softmax, takes as long as so many weights
_REFERENCE_SLOWDOWN = 5
_GPU_SPEEDUP = 100  # of the arithmetic, which only says how many runs a job with a GPU gets
_LARGE_BATCH = 1024


def is_small(config: Config) -> bool:
    """Return whether a run is too small to gain from a GPU."""
    return config.agent.widest < WIDE and config.batch_size < _LARGE_BATCH


def is_users_game(config: Config) -> bool:
    """Return whether a run plays a user's task or dialogue, which may take any time to learn."""
    return bool(config.game.task or config.agent.dialogue)


def expected_steps(config: Config) -> int:
    """Guess how many steps a run takes before it stops, over all its stages."""
    return sum(_expected_in_stage(stage.config) for stage in stages_of(config))


def _expected_in_stage(config: Config) -> int:
    if config.training.stop_acc >= 1:  # no accuracy is above that
        return config.step_budget
    if is_users_game(config):  # a guess that is too low would pack hours into one job
        return config.step_budget
    # Fitted to the published grids. A channel with few messages to spare is learnt more slowly.
    inputs = config.game.n_inputs
    spare = max(0, math.log10(config.channel.capacity) - math.log10(inputs))
    steps = 17 * inputs**0.55 * math.exp(1.5 * math.exp(-spare))
    steps *= max(config.population.senders, config.population.receivers)  # they take turns
    return min(config.step_budget, max(config.eval_every, round(steps)))


def expected_seconds(config: Config, *, gpu: bool = False) -> float:
    """Estimate how long a run takes on one core, or on a GPU."""
    per_step = len(config.turns) * _seconds_per_symbol(config, gpu) + _task_seconds(config, gpu)
    return _SECONDS_PER_RUN + expected_steps(config) * per_step


def _seconds_per_symbol(config: Config, gpu: bool) -> float:
    """Estimate what each symbol of a round adds to a step."""
    messages: float = config.messages_per_step
    slowdown = 1
    if not gpu and not plays_on_trees(config):
        slowdown = _REFERENCE_SLOWDOWN
    elif not gpu:
        # A fast engine plays equal messages once, and an input has only so many different ones.
        messages = min(messages, 8 * math.log(config.channel.n_symbols) * config.game.n_train)
    # At an evaluation, every pair plays every input, but only forward.
    messages += len(config.population.links) * config.game.n_inputs / 3 / config.eval_every
    if gpu:
        messages /= _GPU_SPEEDUP
    return slowdown * (_SECONDS_PER_SYMBOL + messages * _weights(config) * _SECONDS_PER_WEIGHT)


def _task_seconds(config: Config, gpu: bool) -> float:
    """Estimate what dealing the trials and scoring Receiver's answers add to a step."""
    if config.game.task_kind.names_attributes:
        return 0
    candidates = config.candidates_per_step / (_GPU_SPEEDUP if gpu else 1)
    return _SECONDS_PER_TASK + candidates * config.agent.of_receiver.hidden * _SECONDS_PER_CANDIDATE


def _weights(config: Config) -> float:
    """Count the weights that a symbol passes, as if every agent were a GRU."""
    networks = [config.agent.of_receiver]
    if not config.is_learner:
        networks.append(config.agent.of_sender)
    outer = config.channel.n_symbols + config.game.n_features / config.channel.c_len
    return sum(
        (hidden + _GATE_WEIGHTS) * (3 * hidden * (2 * layers - 1) + outer)
        for _, hidden, layers in networks
    )


def seconds_of(runs: Iterable[PlannedRun], *, gpu: bool = False) -> list[float]:
    return once_per_setting(partial(expected_seconds, gpu=gpu), (run.config for run in runs))
