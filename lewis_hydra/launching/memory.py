"""Estimate the memory that runs need, and refuse those that their machine cannot hold.

The estimate counts only our own large arrays, and errs low, so that what would fit is not refused.
"""

import os
import resource
from collections.abc import Iterator, Sequence
from contextlib import suppress
from heapq import nlargest
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import psutil

from lewis_hydra.config import Config
from lewis_hydra.config.identity import once_per_setting
from lewis_hydra.config.stages import stages_of
from lewis_hydra.engines.table import plays_on_trees
from lewis_hydra.errors import UserError
from lewis_hydra.tables import plural

ASSUMED_GB = 64  # for a run on a GPU, or in a job that does not say how much it wants
_WORKER_BYTES = 0.35e9  # of Python with PyTorch
_UNTOUCHED_BYTES = 0.5e9  # that a worker maps and never uses, which `ulimit -v` counts too
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


class Limit(NamedTuple):
    """An amount of memory, and what sets it."""

    size: float  # in bytes
    source: str  # completes "the 8 GB that ..."


_ASSUMED = Limit(ASSUMED_GB * 1e9, "a GPU, or a job that asks for no amount, is taken to have")


def check_this_machine(configs: Sequence[Config], workers: int, *, gpu: bool) -> None:
    """Refuse runs that this machine cannot hold, `workers` at a time."""
    check_memory(configs, workers, _machine_limit(), gpu=gpu)
    for limit in _process_limits():
        check_memory(configs, 1, limit, gpu=gpu)


def check_memory(
    configs: Sequence[Config], workers: int, limit: Limit | None, *, gpu: bool
) -> None:
    """Refuse runs of which `workers` at once would exceed the limit, if one is known."""
    needs = once_per_setting(bytes_needed, configs)
    largest = configs[needs.index(max(needs))]
    _check_alone(largest, _ASSUMED if gpu or limit is None else limit)
    if limit is None:
        return
    if gpu:
        needs = [_WORKER_BYTES] * len(needs)
    room = _how_many_fit(needs, limit)
    if room < min(workers, len(needs)):
        total = sum(nlargest(workers, needs))
        advice = f"use workers={room}" if room else "allow more"
        raise UserError(f"{plural(workers, 'worker')} {_exceeds(total, limit)}: {advice}")


def _check_alone(config: Config, limit: Limit) -> None:
    """Refuse a run that would not fit even alone, and name the keys behind its size."""
    need = bytes_needed(config)
    if need > limit.size:
        parts = _largest_stage(config)
        keys = max(parts, key=parts.__getitem__)
        advice = f"lower {keys}" if limit.size > _WORKER_BYTES else "allow more"
        raise UserError(f"a run {_exceeds(need, limit)}: {advice}")


def workers_that_fit(configs: Sequence[Config]) -> int:
    """Count how many of the largest of these runs this machine holds at once."""
    return _how_many_fit(once_per_setting(bytes_needed, configs), _machine_limit())


def _machine_limit() -> Limit:
    """Return the memory that this process and its workers may use together."""
    limits = [Limit(psutil.virtual_memory().total, "this machine has")]
    limits += [Limit(size, "this container or job (cgroup) allows") for size in _cgroup_limits()]
    # A cluster may kill a job that exceeds its memory without putting it in a cgroup.
    per_cpu = _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE")
    if megabytes := _variable("SLURM_MEM_PER_NODE") or per_cpu:
        limits.append(Limit(megabytes * 2**20, "this SLURM job has"))
    return min(limits)


def _variable(name: str) -> int:
    text = os.getenv(name, "")
    return int(text) if text.isdecimal() else 0


def _process_limits() -> Iterator[Limit]:
    """Yield the limits that `ulimit` puts on each worker by itself."""
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        yield Limit(max(0, address_space - _UNTOUCHED_BYTES), "`ulimit -v` leaves it")
    data = resource.getrlimit(resource.RLIMIT_DATA)[0]
    if data != resource.RLIM_INFINITY:
        yield Limit(data, "`ulimit -d` allows")


def bytes_needed(config: Config) -> float:
    return _WORKER_BYTES + sum(_largest_stage(config).values())


def _largest_stage(config: Config) -> dict[str, float]:
    stages = [stage.config for stage in stages_of(config)] if config.training.stages else [config]
    return max(map(_parts, stages), key=lambda parts: sum(parts.values()))


def _parts(config: Config) -> dict[str, float]:
    """Return the bytes of a run's large arrays, by the keys that would make each smaller."""
    game = config.game
    channel = config.channel
    agent = config.agent
    senders = config.population.senders
    messages = config.messages_per_step
    # Autograd keeps more copies of the logits than a fast engine does.
    copies = 3 if plays_on_trees(config) else 10
    logits = messages * (copies * channel.c_len * channel.n_symbols + 3 * game.n_features)
    candidates = config.candidates_per_step
    objects = messages * game.set_size * game.sender_sees_set
    states = weights = embeddings = 0
    for (_, hidden, layers), embedding, count in (
        (agent.of_sender, agent.sender_embedding, senders),
        (agent.of_receiver, agent.receiver_embedding, config.population.receivers),
    ):
        states += 6 * messages * channel.c_len * hidden * layers
        weights += count * hidden * (3 * hidden * (2 * layers - 1) + game.n_features)
        weights += count * hidden * channel.n_symbols
        embeddings += count * embedding * (channel.n_symbols + 3 * hidden)
    languages = senders * game.n_inputs * channel.c_len
    if config.population.generations > 1:
        languages *= 2  # the last generation's are kept, to be imitated
    in_scenes = 3 * candidates * agent.of_receiver.hidden + objects * 2 * agent.of_sender.hidden
    scene = "game.candidates, estimator.trials_per_message"
    if game.deals:  # the messages of one round share its hidden layers
        in_scenes //= config.estimator.messages_per_input
        in_scenes += (objects + candidates) * game.n_features
        scene = "the number of objects that game.task deals"
    # A float has 4 bytes and a symbol 8. A weight comes with its gradient and two moments.
    return {
        "channel.c_voc, channel.c_len or training.batch_size": 4 * logits,
        "training.batch_size, agent.hidden or channel.c_len": 4 * states,
        f"{scene} or training.batch_size": 4 * in_scenes,
        "agent.hidden, agent.layers or the population": 16 * weights,
        "the agents' embeddings, channel.c_voc or the population": 16 * embeddings,
        "population.senders, channel.c_len or the number of inputs": 8 * languages,
    }


def _how_many_fit(needs: list[float], limit: Limit) -> int:
    return sum(total <= limit.size for total in accumulate(sorted(needs, reverse=True)))


def _exceeds(need: float, limit: Limit) -> str:
    return (
        f"would need about {need / 1e9:,.1f} GB of memory, "
        f"more than the {limit.size / 1e9:,.1f} GB that {limit.source}"
    )


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's control groups, and of the groups that hold those."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for line in lines:
        _, controller, group = line.split(":", 2)
        if controller not in ("", "memory"):  # of version 2, and of version 1
            continue
        name = "memory.limit_in_bytes" if controller else "memory.max"
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                yield int((_CGROUPS / controller / folder / name).read_text())
