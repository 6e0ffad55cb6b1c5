"""Refuse a config that cannot run, naming the key at fault."""

import re
from dataclasses import replace
from math import inf, prod
from operator import attrgetter
from typing import Any

from lewis_hydra.config.combinations import check_combinations
from lewis_hydra.config.effects import keys_without_effect
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import CELLS, FEED_FORWARD, TASKS
from lewis_hydra.config.schema import (
    SPLITS,
    TEST_FRACTION,
    Config,
    GameConfig,
    PopulationConfig,
    WandbConfig,
)
from lewis_hydra.config.stages import ROLES, checked_roles, checked_stages, stages_of
from lewis_hydra.errors import UserError

MAX_INPUTS = 1_000_000
MAX_VALUES = 100_000
MAX_MEMORY_GB = 64
_MANY = 10**12
LONGEST_TAG = 64
_LONGEST_NAME = 128
_NOT_IN_NAMES = "/\\#?%:"  # W&B's rules, as are the two above

# Inclusive bounds, for a key's value or each item of its list. A key that is null is not checked.
_RANGES: dict[str, tuple[float, float]] = {
    "seed game.split_seed": (0, 2**32 - 1),
    "game.i_att": (1, 62),
    "game.i_val game.values": (2, MAX_VALUES),
    "game.sample": (3, MAX_INPUTS),
    "game.test_fraction game.validation_fraction": (0, 0.99),
    "game.candidates game.test_candidates": (2, 16_384),
    "channel.c_voc": (1, MAX_VALUES),
    "channel.c_len estimator.heat_length": (1, 256),
    "channel.noise training.revisit training.stop_acc training.give_up_below": (0, 1),
    "channel.length_cost channel.laziness estimator.entropy_weight estimator.heat": (0, 1000),
    "agent.hidden agent.sender_hidden agent.receiver_hidden": (1, 16_384),
    "agent.layers agent.sender_layers agent.receiver_layers": (1, 16),
    "agent.sender_embedding agent.receiver_embedding agent.heads": (1, 16_384),
    "agent.input_gain": (1e-6, 1000),
    "agent.memory_bias": (-10, 10),
    "agent.memory_spread": (0, 10),
    "optimizer.lr_width": (1, 16_384),
    "training.revisit_memory": (0, 0.999),
    "agent.reset_receiver_every": (1, _MANY),
    "population.senders population.receivers": (1, 100),
    "population.sender_speeds population.receiver_speeds": (0, 1),
    "population.generations": (1, 10_000),
    "population.imitation_steps population.listening_steps": (0, _MANY),
    "estimator.messages_per_input estimator.trials_per_message threads": (1, 1024),
    "estimator.cost_margin": (1e-6, 1e6),
    "estimator.temperature estimator.final_temperature": (0.001, 1000),
    "estimator.anneal_steps optimizer.decay_steps metrics.every": (1, _MANY),
    "optimizer.lr optimizer.sender_lr optimizer.receiver_lr optimizer.clip_norm": (1e-12, 1e38),
    "game.shared_attributes": (0, 61),
    "optimizer.beta1 optimizer.beta2": (0, 0.999999),
    "optimizer.cold_factor": (0, 1),
    "optimizer.weight_decay": (0, 1000),
    "training.batch_size": (1, 10**7),
    "training.epoch_repeats": (1, 10**6),
    "training.max_epochs training.max_steps training.eval_every training.patience": (1, _MANY),
    "training.phase_patience training.snapshot_every": (1, _MANY),
    "training.checkpoint_seconds": (0, _MANY),
    "wandb.timeout_seconds": (0.1, 3600),
}

_CHOICES = {
    "game.name": tuple(TASKS),
    "game.split": ("text", "released"),
    "game.distractors": ("fresh", "batch"),
    "agent.cell agent.sender_cell agent.receiver_cell": (*CELLS, FEED_FORWARD),
    "estimator.name": ("reinforce", "gumbel"),
    "estimator.baseline": ("running_mean", "leave_one_out"),
    "estimator.reward": ("loss", "accuracy"),
    "optimizer.name": ("adam", "adamw", "sgd", "soap"),
    "training.order": ("fixed", "random"),
    "training.precision": ("auto", "fp32", "tf32", "bf16"),
    "wandb.mode": ("offline", "online", "disabled"),
}

_BOUNDED = [(key, attrgetter(key), *rule) for keys, rule in _RANGES.items() for key in keys.split()]
_CHOSEN = [(key, attrgetter(key), rule) for keys, rule in _CHOICES.items() for key in keys.split()]


def range_of(key: str) -> tuple[float, float | None] | None:
    """Give a key's inclusive bounds, if it has any. A bound that nobody would reach is None."""
    bounds = ((low, high) for name, _, low, high in _BOUNDED if name == key)
    return next(((low, high if high < _MANY else None) for low, high in bounds), None)


def choices_of(key: str) -> tuple[str, ...]:
    """Give the words that a key takes, if it takes one of a few."""
    return next((choices for name, _, choices in _CHOSEN if name == key), ())


class UnplayableError(UserError):
    """A valid setting whose split or channel is too small for its game.

    A sweep skips it, and a single run refuses it.
    """


def validate(config: Config) -> None:
    """Refuse a value that is out of range, or keys that do not go together."""
    check_values(config)
    check_inputs(config.game)
    _check_frequencies(config.game)
    _check_pairs(config.population)
    check_combinations(config)
    _check_memory(config)
    for number, stage in enumerate(stages_of(config) if config.training.stages else (), 1):
        try:
            validate(stage.config)
            for key, reason in keys_without_effect(stage.config).items():
                if key in stage.changes:
                    raise UserError(f"{key} has no effect: {reason}")
        except UserError as error:
            raise UserError(f"stage {number} of training.stages: {error}") from None
    check_wandb(config.wandb)


def normalised(config: Config) -> Config:
    """Spell a config's lists and classes one way, so that one run has one id."""
    training, values = config.training, dict[str, Any]()
    for group in ("methods", "probes"):
        if (named := getattr(config, group)) is None:
            continue
        if not isinstance(named, dict) or "_target_" in named:
            raise UserError(f"each of {group} needs a name: +{group}.NAME._target_=module.Class")
        values[group] = {name: spec for name, spec in sorted(named.items()) if spec} or None
    if training.frozen is not None:
        values["training.frozen"] = checked_roles("training.frozen", training.frozen) or None
    if training.stages is not None:
        values["training.stages"] = checked_stages(training.stages) or None
    if _is_list_of_pairs(config.population.pairs):  # so the first pair has the first Sender
        values["population.pairs"] = sorted(config.population.pairs)
    return with_values(config, values)


def check_playable(config: Config) -> None:
    """Refuse a valid config whose split or channel is too small for its game."""
    game, channel = config.game, config.channel
    _check_split(game)
    # A split that has too few distractors of its own borrows from training.
    further = (game.found["splits"][name] for name in game.splits if name not in SPLITS)
    smallest = min(filter(None, (game.n_test, game.n_validation, *further)), default=0)
    for key, inputs in ("candidates", game.n_train), ("test_candidates", game.n_train + smallest):
        if (count := getattr(game, key) or 0) > inputs:
            raise UnplayableError(
                f"game.{key}={count} needs more inputs than the {inputs:,} at hand"
            )
    # Only in reconstruction must every input have a message of its own.
    one_each = game.kind == "reconstruction" and not game.has_features
    if one_each and channel.capacity < game.n_inputs and not channel.allow_undersized:
        longer = (replace(channel, c_len=length) for length in range(1, 257))
        shortest = next((c.c_len for c in longer if c.capacity >= game.n_inputs), None)
        remedy = f"channel.c_len={shortest} is the smallest that fits"
        raise UnplayableError(
            f"|C| < |I|: {channel.capacity:,} messages for {game.n_inputs:,} inputs; "
            f"{remedy if shortest else 'no channel.c_len fits with channel.c_voc=1'} "
            "(channel.allow_undersized=true runs it anyway)"
        )


def _check_split(game: GameConfig) -> None:
    for split, fraction, size in (
        ("test", game.test_fraction, game.n_test),
        ("validation", game.validation_fraction, game.n_validation),
    ):
        if game.split == "released" and fraction and not size:
            raise UnplayableError(
                f"game.split=released leaves no {split} input at i_att={game.i_att}, "
                f"i_val={game.i_val}"
            )
    chosen = game.test_fraction != TEST_FRACTION or game.validation_fraction
    # With this many, some input can always be spared without losing a value.
    covering = sum(game.sizes) - len(game.sizes) + 1
    needed = covering if chosen and game.split == "text" and not game.found else 1
    if game.n_train < min(needed, game.n_inputs):
        raise UnplayableError(
            f"game.test_fraction={game.test_fraction} and game.validation_fraction="
            f"{game.validation_fraction} leave {max(0, game.n_train)} of {game.n_inputs:,} inputs "
            f"for training, which needs {needed}"
        )


def check_values(config: Config) -> None:
    """Refuse a value that is out of its key's range, or not among its choices."""
    for key, get, low, high in _BOUNDED:
        if (given := get(config)) is None or (config.game.found and key.startswith("game.i_")):
            continue
        for value in given if isinstance(given, list) else (given,):
            if not isinstance(value, int | float):
                raise UserError(f"{key} takes numbers, not {value!r}")
            if not low <= value <= high:
                bound = f"at most {high:,}" if value > high else f"at least {low:,}"
                raise UserError(f"{key} must be {bound}, not {value}")
    for key, get, choices in _CHOSEN:
        if (value := get(config)) is not None and value not in choices:
            raise UserError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    if config.game.values == []:
        raise UserError("game.values needs at least one attribute")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", config.device):
        raise UserError(f"device must be auto, cpu, cuda or cuda:N, not {config.device!r}")


def check_inputs(game: GameConfig) -> None:
    """Refuse a game that has too many inputs to list."""
    if not game.found and (game.n_inputs > MAX_INPUTS or prod(game.sizes) >= 2**62):
        grid = f"game.i_val={game.i_val} and game.i_att={game.i_att}"
        raise UserError(
            f"{f'game.values={game.values}' if game.values else grid} make too many inputs: the "
            f"limit is {MAX_INPUTS:,}, or a game.sample of that many out of fewer than 2^62"
        )


def _check_frequencies(game: GameConfig) -> None:
    weights = game.frequencies
    if weights in ("uniform", "zipf") or (weights == "data" and game.data):
        return
    if not isinstance(weights, list):
        raise UserError(f"game.frequencies must be uniform, zipf or a list, not {weights!r}")
    if len(weights) != game.n_inputs:
        raise UserError(f"game.frequencies has {len(weights)} weights for {game.n_inputs} inputs")
    for weight in weights:
        if type(weight) not in (int, float) or not 0 < weight < inf:
            raise UserError(f"game.frequencies must be numbers above 0, unlike {weight!r}")


def _is_list_of_pairs(pairs: object) -> bool:
    return isinstance(pairs, list) and all(
        isinstance(pair, list) and list(map(type, pair)) == [int, int] for pair in pairs
    )


def _check_pairs(population: PopulationConfig) -> None:
    pairs, counts = population.pairs, (population.senders, population.receivers)
    if pairs == "ring" and (counts[0] != counts[1] or counts[0] < 2):
        raise UserError(
            "population.pairs=ring needs as many population.senders as population.receivers, "
            f"and at least 2, not {counts[0]} and {counts[1]}"
        )
    if pairs in (None, "ring"):
        return
    if not _is_list_of_pairs(pairs):
        raise UserError(f"population.pairs must be ring, or like [[1,1],[1,2]], not {pairs!r}")
    if len(set(population.links)) < len(pairs):
        raise UserError("population.pairs names a pair twice")
    for side, (role, count) in enumerate(zip(ROLES, counts, strict=True)):
        named, known = {pair[side] for pair in pairs}, set(range(1, count + 1))
        if wrong := named ^ known:
            fault = "is never paired" if min(wrong) in known else "does not exist"
            raise UserError(
                f"population.pairs: {role.title()} {min(wrong)} {fault}. They are numbered from 1 "
                f"to population.{role}s={count}"
            )


def _check_memory(config: Config) -> None:
    """Refuse a run whose step would, by a rough count, need too much memory."""
    game, channel, population = config.game, config.channel, config.population
    rows = config.batch_size * config.estimator.messages_per_input
    floats_per_row = 3 * (channel.c_len * channel.n_symbols + game.n_features)
    candidates = config.trials_per_message * game.candidates_in("train")
    floats_per_row += 3 * candidates * config.agent.of_receiver.hidden
    weights = 0
    roles = (
        (config.agent.of_sender, population.senders),
        (config.agent.of_receiver, population.receivers),
    )
    for (_, hidden, layers), count in roles:
        floats_per_row += 6 * channel.c_len * hidden * layers
        weights += count * hidden * (8 * hidden * layers + game.n_features + 2 * channel.n_symbols)
    gigabytes = 4e-9 * (rows * floats_per_row + 4 * weights)
    if gigabytes > MAX_MEMORY_GB:
        keys = "estimator.trials_per_message, " if config.trials_per_message > 1 else ""
        keys += "game.candidates, " if candidates else ""
        raise UserError(
            f"one step would need about {gigabytes:,.0f} GB, over the limit of {MAX_MEMORY_GB}: "
            f"lower {keys}training.batch_size, agent.hidden, channel.c_len or channel.c_voc"
        )


def check_wandb(options: WandbConfig) -> None:
    """Refuse at launch what W&B's client would refuse after the training."""
    names = {"project": options.project, "entity": options.entity, "group": options.group}
    for key, name in names.items():
        if name is not None and (not name.strip() or len(name) > _LONGEST_NAME):
            raise UserError(f"wandb.{key} takes 1 to {_LONGEST_NAME} characters, not {name!r}")
        if name and key != "group" and set(name) & set(_NOT_IN_NAMES):
            raise UserError(
                f"wandb.{key} cannot hold any of {' '.join(_NOT_IN_NAMES)}, as {name!r} does "
                "(a team goes in wandb.entity, and its project in wandb.project)"
            )
    for tag in options.tags:
        if not 1 <= len(tag) <= LONGEST_TAG:
            raise UserError(f"each of wandb.tags takes 1 to {LONGEST_TAG} characters, not {tag!r}")
