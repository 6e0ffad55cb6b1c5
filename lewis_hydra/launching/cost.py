"""Estimate how long runs take, so as to order them, pack them into jobs and warn of long waits.

The estimate is a formula, corrected by the speeds that `doctor` measured on a device and kept in
the store. "Cost" here is always time, and never what Sender pays.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from lewis_hydra.config import Config
from lewis_hydra.config.schema import Network
from lewis_hydra.config.stages import stages_of
from lewis_hydra.engines.table import WIDE, choose_engine
from lewis_hydra.launching.slots import may_use_gpu
from lewis_hydra.store import Store
from lewis_hydra.store.files import read_record, write_json

# The launcher's keys that decide which kind of node a job lands on.
_PLACING = ("partition", "constraint", "gres", "nodelist", "clusters")
# The CPU figures are those of a 2 GHz Skylake Xeon, in fp32. The GPU's are guesses.
_CPU_FLOPS, _CPU_SECONDS_PER_UNIT = 65e9, 1e-8
_COMPILED_SECONDS_PER_SYMBOL, _EAGER_SECONDS_PER_SYMBOL = 1e-4, 1.5e-3
_GPU_FLOPS, _GPU_SECONDS_PER_SYMBOL = 30e12, 1e-4
_SECONDS_PER_RUN, _GPU_SECONDS_PER_RUN, _SECONDS_TO_START = 0.5, 2, 4
_FORWARD_SHARE = 0.35  # of a step's time, for playing its rows without learning
_PRODUCTS_SHARE = 0.75  # of a wide agent's step
_MATRICES = {"rnn": 1, "gru": 3, "lstm": 4}  # of hidden x hidden, for a layer's state
_TRUST_AFTER_SECONDS = 30


class TimedStep(NamedTuple):
    """One step that `doctor` timed."""

    engine: str
    flops: float  # of one step
    guess: float  # the seconds that `step_seconds` gave it
    seconds: float


class Timing(NamedTuple):
    """The speeds that `doctor` measured on one device."""

    device: str
    gpu: bool
    samples: list[TimedStep]

    @classmethod
    def of(cls, device: str, gpu: bool, samples: list[list[Any]]) -> "Timing":
        return cls(device, gpu, [TimedStep(*sample) for sample in samples])


def place_of(launcher: dict[str, Any] | None) -> str:
    """Name the place where a launcher's runs train: this machine for None, or a kind of node."""
    if launcher is None:
        return os.uname().nodename
    keys = launcher | launcher.get("additional_parameters", {})
    return " ".join(["slurm", *(f"{key}={keys[key]}" for key in _PLACING if keys.get(key))])


def write_timing(store: Store, place: str, gpu: bool, timing: Timing) -> None:
    """Keep the speeds that `doctor` measured, for later launches at the same place.

    `gpu` is whether a GPU was expected there, and `timing.gpu` whether torch could use one.
    """
    path = _path(store, place, gpu)
    path.parent.mkdir(exist_ok=True)
    write_json(path, {"place": place, **timing._asdict()})


def read_timing(store: Store, place: str, gpu: bool) -> Timing | None:
    """Read the speeds at a place. None if `doctor` has not measured them."""
    record = read_record(_path(store, place, gpu), _TimingFile)
    return Timing.of(record["device"], record["gpu"], record["samples"]) if record else None


_Positive = Annotated[float, Meta(gt=0)]


class _TimingFile(Struct):
    device: str
    gpu: bool
    samples: list[tuple[str, _Positive, _Positive, _Positive]]


def _path(store: Store, place: str, gpu: bool) -> Path:
    name = hashlib.sha256(place.encode()).hexdigest()[:12]
    return store.root / "timings" / f"{'gpu' if gpu else 'cpu'}-{name}.json"


def expected_steps(config: Config) -> int:
    """Guess how many steps a run takes before it stops, over all its stages."""
    return sum(_expected_in_stage(stage.config) for stage in stages_of(config))


def _expected_in_stage(config: Config) -> int:
    if config.training.stop_acc >= 1:  # no accuracy is above that
        return config.step_budget
    size = config.game.n_inputs / 1e4
    if config.estimator.is_leave_one_out:
        # Fitted to the grids of recipe=robust (SOAP) and recipe=fast. A tight channel is slower.
        scale, tightness = (2300, 1.5) if config.optimizer.name == "soap" else (7200, 1.9)
        spare = max(0, math.log10(config.channel.capacity) - math.log10(config.game.n_inputs))
        to_converge = scale * size**0.55 * math.exp(tightness * math.exp(-spare))
    else:
        to_converge = 5500 * size**0.3  # the published runs' mean, at 10,000 inputs
    # As in examples/my_game.py, and in discrimination under recipe=faithful.
    if config.game.kind == "own" or config.trials_per_message > 1:
        to_converge *= 2
    elif config.game.kind == "discrimination":  # its last errors are rare, so it mostly stalls
        to_converge = max(to_converge, 3 * (config.training.patience or 0))
    population = config.population
    pairs = max(population.senders, population.receivers)  # an agent learns only when it plays
    # A run does not end before its resets have acted, or its messages have grown short.
    at_least = max(config.eval_every, 4 * (config.agent.reset_receiver_every or 0))
    settling = 3500 * bool(config.channel.length_cost)
    return min(config.step_budget, max(at_least, round(to_converge * pairs) + settling))


def most_steps(config: Config) -> int:
    """Count the steps of all a run's stages, if none stops early."""
    return sum(stage.config.step_budget for stage in stages_of(config))


def expected_seconds(config: Config, *, gpu: bool = False, timing: Timing | None = None) -> float:
    """Estimate how long a run takes, on its cores or on one GPU."""
    gpu = timing.gpu if timing else gpu
    step = step_seconds(config, gpu) * (_correction(config, timing) if timing else 1)
    if not gpu and config.agent.widest >= WIDE:  # threads share out only the products
        step *= 1 - _PRODUCTS_SHARE + _PRODUCTS_SHARE / (config.threads or 1)
    steps = expected_steps(config)
    evaluations = math.ceil(steps / config.eval_every)
    start = _GPU_SECONDS_PER_RUN if gpu else _SECONDS_PER_RUN
    return start + step * (steps + evaluations * _steps_per_evaluation(config))


def _steps_per_evaluation(config: Config) -> float:
    """Express an evaluation's time in steps. Every pair plays every input, without learning."""
    passes = (config.population.senders + len(config.population.links)) / 2
    return passes * _FORWARD_SHARE * max(1, config.game.n_inputs / _rows(config))


def seconds_of(configs: Sequence[Config], store: Store, place: str, *, gpu: bool) -> list[float]:
    """Estimate each run's seconds at a place, corrected by what `doctor` measured there."""
    timings = {on_gpu: read_timing(store, place, on_gpu) for on_gpu in {False, gpu}}
    seconds = []
    for config, seeds in with_seed_counts(configs):
        on_gpu = gpu and may_use_gpu(config)
        seconds += [expected_seconds(config, gpu=on_gpu, timing=timings[on_gpu])] * seeds
    return seconds


def with_seed_counts(configs: Iterable[Config]) -> Iterator[tuple[Config, int]]:
    """Collapse neighbouring configs that differ only in the seed into the first and a count."""
    for _, group in groupby(configs, key=lambda config: vars(config) | {"seed": None}):
        first, *others = group
        yield first, 1 + len(others)


def wall_seconds(seconds: list[float], at_once: int) -> float:
    """Estimate how long a pool of `at_once` workers takes over runs of these lengths."""
    return _SECONDS_TO_START + max([sum(seconds) / at_once, *seconds])


def seconds_left(total: float, done: float, elapsed: float, workers: int) -> float:
    """Estimate how long a launch still needs. `total` and `done` are sums of expected seconds.

    The measured pace replaces the expected one only by degrees, since it begins with start-up.
    """
    pace = (elapsed + _TRUST_AFTER_SECONDS) / (done + _TRUST_AFTER_SECONDS * workers)
    return max(0, total - done) * pace


def step_flops(config: Config) -> float:
    """Count a step's operations: two for each weight that a row meets going forward, four back."""
    channel, game = config.channel, config.game
    weights = sum(_weights(network, config) for network in _networks(config))
    weights += config.agent.of_receiver.hidden * game.n_features * (game.candidates or 1)
    if not config.is_learner:
        spoken = game.n_features + channel.c_len * channel.n_symbols
        weights += config.agent.of_sender.hidden * spoken
    return 6.0 * _rows(config) * weights


def step_seconds(config: Config, gpu: bool, engine: str | None = None) -> float:
    """Guess a step's time from the formula alone, by default for the engine that would play."""
    channel, engine = config.channel, engine or choose_engine(config, "cuda" if gpu else "cpu")
    if gpu:
        per_symbol = _GPU_SECONDS_PER_SYMBOL if engine == "static" else _EAGER_SECONDS_PER_SYMBOL
        return step_flops(config) / _GPU_FLOPS + (channel.c_len + 4) * per_symbol
    units = sum(n.hidden * n.layers for n in _networks(config)) + 2 * channel.c_voc
    seconds = step_flops(config) / 2 / _CPU_FLOPS
    seconds += _rows(config) * channel.c_len * units * _CPU_SECONDS_PER_UNIT  # gates and softmax
    if engine == "shared":
        seconds = 0.75 * seconds + (channel.c_len + 2) * _COMPILED_SECONDS_PER_SYMBOL
        if config.game.kind != "reconstruction":  # Receiver's head and the loss are eager
            seconds += _EAGER_SECONDS_PER_SYMBOL
    else:
        seconds = 3 * seconds + (channel.c_len + 2) * _EAGER_SECONDS_PER_SYMBOL
    if config.optimizer.name == "soap":  # three products with the axes of each matrix
        rotated = sum(_weights(n, config) / channel.c_len * n.hidden for n in _networks(config))
        seconds += 6 * rotated / _CPU_FLOPS
    return seconds


def _correction(config: Config, timing: Timing) -> float:
    """Give measured over guessed time, interpolated between the small and the large timed step."""
    engine = choose_engine(config, "cuda" if timing.gpu else "cpu")
    samples = sorted(sample for sample in timing.samples if sample.engine == engine)
    if not samples:
        return 1
    small, large = samples[0], samples[-1]
    span = math.log(large.flops / small.flops) or 1
    share = min(1, max(0, math.log(step_flops(config) / small.flops) / span))
    if_small, if_large = small.seconds / small.guess, large.seconds / large.guess
    return if_small * math.pow(if_large / if_small, share)


def _networks(config: Config) -> list[Network]:
    """List the networks that train. A user's are taken to be like ours."""
    return [config.agent.of_receiver, *([] if config.is_learner else [config.agent.of_sender])]


def _weights(network: Network, config: Config) -> int:
    """Count the weights that one message passes through."""
    cell, hidden, layers = network
    if cell == "ffn":
        return config.channel.c_len * config.channel.n_symbols * hidden
    matrices = 8 * layers if cell == "transformer" else _MATRICES.get(cell, 4) * (2 * layers - 1)
    return config.channel.c_len * matrices * hidden**2


def _rows(config: Config) -> int:
    return config.batch_size * config.estimator.messages_per_input
