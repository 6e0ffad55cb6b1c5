"""Refuse a config that cannot run, naming the key at fault."""

import re
from dataclasses import replace
from typing import Any

from lewis_hydra.config.channel import MAX_LENGTH
from lewis_hydra.config.dialogue import check_dialogue
from lewis_hydra.config.effects import keys_without_effect
from lewis_hydra.config.game import SPLITS, TEST_FRACTION, GameConfig
from lewis_hydra.config.keys import leaves, with_values
from lewis_hydra.config.schema import Config
from lewis_hydra.config.stages import checked_roles, checked_stages, stages_of
from lewis_hydra.errors import UserError


class UnplayableError(UserError):
    """A valid setting whose split or channel is too small for its game.

    A sweep skips it, and a single run refuses it.
    """


def validate(config: Config) -> None:
    """Refuse a value that is out of range, or keys that do not go together."""
    check_values(config)
    if config.agent.dialogue:
        check_dialogue(config)
    for name, key, value in leaves(config):
        for holds, otherwise in key.allowed_if:
            if value != key.default and not holds(config):
                typed = f"{name}={value}" if key.choices else name
                raise UserError(f"{typed} {otherwise}")
    for section in (config.game, config.agent, config.population, config.training):
        section.check(config)
    config.wandb.check()
    for number, stage in enumerate(stages_of(config) if config.training.stages else (), 1):
        try:
            validate(stage.config)
            for name, reason in keys_without_effect(stage.config).items():
                if name in stage.changes:
                    raise UserError(f"{name} has no effect: {reason}")
        except UserError as error:
            raise UserError(f"stage {number} of training.stages: {error}") from None


def check_values(config: Config) -> None:
    """Refuse a value that is out of its key's range, or not among its choices."""
    for name, key, value in leaves(config):
        if value is None or (config.game.found and name.startswith("game.i_")):
            continue
        if key.choices and value not in key.choices:
            raise UserError(f"{name} must be one of {', '.join(key.choices)}, not {value!r}")
        if key.range:
            _check_range(name, value if isinstance(value, list) else [value], *key.range)
    if config.game.values == []:
        raise UserError("game.values needs at least one attribute")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", config.device):
        raise UserError(f"device must be auto, cpu, cuda or cuda:N, not {config.device!r}")


def _check_range(name: str, values: list[object], low: float, high: float) -> None:
    for value in values:
        if not isinstance(value, int | float):
            raise UserError(f"{name} takes numbers, not {value!r}")
        if not low <= value <= high:
            bound = f"at most {high:,}" if value > high else f"at least {low:,}"
            raise UserError(f"{name} must be {bound}, not {value}")


def normalised(config: Config) -> Config:
    """Write a config's lists and classes in one way, so that one run has one id."""
    training = config.training
    values = dict[str, Any]()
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
    if config.population.lists_pairs:  # so the first pair has the first Sender
        values["population.pairs"] = sorted(config.population.pairs)
    return with_values(config, values)


def check_playable(config: Config) -> None:
    """Refuse a valid config whose split or channel is too small for its game."""
    game = config.game
    channel = config.channel
    _check_split(game)
    # A split that has too few distractors of its own borrows from training.
    further = (game.given_split[name] for name in game.splits if name not in SPLITS)
    smallest = min(filter(None, (game.n_test, game.n_validation, *further)), default=0)
    for key, inputs in ("candidates", game.n_train), ("test_candidates", game.n_train + smallest):
        if (count := getattr(game, key) or 0) > inputs:
            raise UnplayableError(
                f"game.{key}={count} needs more inputs than the {inputs:,} at hand"
            )
    # To be named in full, every input needs a message of its own.
    one_each = game.task_kind.names_attributes and not (game.has_features or config.agent.dialogue)
    if one_each and channel.capacity < game.n_inputs and not channel.allow_undersized:
        longer = (replace(channel, c_len=length) for length in range(1, MAX_LENGTH + 1))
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
