"""Refuse a config that cannot run, naming the key at fault."""

import re
from operator import attrgetter

from lewis_hydra.config.schema import Config
from lewis_hydra.errors import UserError

MAX_INPUTS = 1_000_000
MAX_MEMORY_GB = 64
_MANY = 10**12

# Inclusive bounds. A key that is null is not checked.
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "game.i_att": (2, 62),
    "game.i_val": (2, 100_000),
    "game.split_seed": (0, 2**32 - 1),
    "game.sample": (3, MAX_INPUTS),
    "channel.c_voc": (1, 100_000),
    "channel.c_len": (1, 256),
    "channel.noise": (0, 1),
    "agent.hidden": (1, 16_384),
    "agent.layers": (1, 16),
    "agent.sender_embedding": (1, 16_384),
    "agent.receiver_embedding": (1, 16_384),
    "agent.reset_receiver_every": (1, _MANY),
    "estimator.messages_per_input": (1, 1024),
    "estimator.entropy_weight": (0, 1000),
    "estimator.cost_margin": (1e-6, 1e6),
    "estimator.temperature": (0.001, 1000),
    "estimator.final_temperature": (0.001, 1000),
    "estimator.anneal_steps": (1, _MANY),
    "optimizer.lr": (1e-12, 1e38),
    "optimizer.beta1": (0, 0.999999),
    "optimizer.beta2": (0, 0.999999),
    "optimizer.weight_decay": (0, 1000),
    "optimizer.decay_steps": (1, _MANY),
    "training.batch_size": (1, 10**7),
    "training.revisit": (0, 1),
    "training.epoch_repeats": (1, 10**6),
    "training.max_epochs": (1, _MANY),
    "training.max_steps": (1, _MANY),
    "training.eval_every": (1, _MANY),
    "training.stop_acc": (0, 1),
    "training.patience": (1, _MANY),
    "training.checkpoint_seconds": (0, _MANY),
    "threads": (1, 1024),
    "metrics.every": (1, _MANY),
    "wandb.timeout_seconds": (0.1, 3600),
}

_CHOICES = {
    "game.split": ("text", "released"),
    "agent.cell": ("gru", "lstm", "ffn"),
    "estimator.name": ("reinforce", "gumbel"),
    "estimator.baseline": ("running_mean", "leave_one_out"),
    "optimizer.name": ("adam", "adamw", "sgd"),
    "training.order": ("fixed", "random"),
    "training.precision": ("auto", "fp32", "tf32", "bf16"),
    "training.path": ("auto", "reference", "shared", "static"),
    "wandb.mode": ("offline", "online", "disabled"),
}


class UnplayableError(UserError):
    """A well-formed setting that has no game in it. A sweep skips it; a single run refuses it."""


def validate(config: Config) -> None:
    _check_values(config)
    _check_combinations(config)
    _check_size(config)


def check_playable(config: Config) -> None:
    game, channel = config.game, config.channel
    if game.n_test < 1:
        raise UnplayableError(
            f"game.split=released leaves no test input at i_att={game.i_att}, i_val={game.i_val}"
        )
    if channel.capacity < game.n_inputs and not channel.allow_undersized:
        fits = (n for n in range(1, 64) if channel.c_voc**n >= game.n_inputs)
        shortest = next(fits, None)
        remedy = f"channel.c_len={shortest} is the smallest that fits"
        raise UnplayableError(
            f"|C| < |I|: {channel.capacity:,} messages for {game.n_inputs:,} inputs; "
            f"{remedy if shortest else 'no channel.c_len fits with channel.c_voc=1'} "
            "(channel.allow_undersized=true runs it anyway)"
        )


def supports_shared_prefixes(config: Config) -> bool:
    agent = config.agent
    return not agent.custom and agent.cell != "ffn" and config.estimator.name == "reinforce"


def _check_values(config: Config) -> None:
    for key, (low, high) in _RANGES.items():
        value = attrgetter(key)(config)
        if value is not None and not low <= value <= high:
            bound = f"at most {high:,}" if value > high else f"at least {low:,}"
            raise UserError(f"{key} must be {bound}, not {value}")
    for key, choices in _CHOICES.items():
        if (value := attrgetter(key)(config)) not in choices:
            raise UserError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", config.device):
        raise UserError(f"device must be auto, cpu, cuda or cuda:N, not {config.device!r}")


def _check_combinations(config: Config) -> None:
    game, estimator, training = config.game, config.estimator, config.training
    if game.sample is not None:
        if game.split == "released":
            raise UserError("game.sample cannot be combined with game.split=released")
        if game.sample > game.i_val**game.i_att:
            raise UserError(f"game.sample={game.sample} exceeds the number of possible inputs")
        if game.n_train < game.i_val:
            raise UserError(f"game.sample={game.sample} is too few to train on every value")
    leave_one_out = estimator.name == "reinforce" and estimator.baseline == "leave_one_out"
    if leave_one_out and estimator.messages_per_input < 2:
        raise UserError("estimator.baseline=leave_one_out needs estimator.messages_per_input >= 2")
    if training.max_steps is None and training.max_epochs is None:
        raise UserError("training.max_steps and training.max_epochs cannot both be null")
    if training.revisit and training.order != "random":
        raise UserError("training.revisit needs training.order=random")
    if config.agent.cell == "ffn" and config.parent is None and config.agent.sender is None:
        raise UserError("agent.cell=ffn is a Receiver only: it needs a parent or an agent.sender")
    if config.parent is not None and config.agent.sender is not None:
        raise UserError("agent.sender cannot be combined with parent, whose Sender is frozen")
    if training.path == "shared" and not supports_shared_prefixes(config):
        raise UserError("training.path=shared needs the built-in recurrent agents and REINFORCE")


def _check_size(config: Config) -> None:
    game, channel, agent = config.game, config.channel, config.agent
    if game.n_inputs > MAX_INPUTS or game.i_val**game.i_att >= 2**62:
        raise UserError(
            f"game.i_val={game.i_val} and game.i_att={game.i_att} make too many inputs: the limit "
            f"is {MAX_INPUTS:,}, or a game.sample of that many out of fewer than 2^62"
        )
    rows = config.batch_size * config.estimator.messages_per_input
    outputs = game.i_att * game.i_val
    floats_per_row = channel.c_len * (12 * agent.hidden * agent.layers + 3 * channel.c_voc)
    weights = agent.hidden * (16 * agent.hidden * agent.layers + 2 * outputs + 4 * channel.c_voc)
    gigabytes = 4e-9 * (rows * (floats_per_row + 3 * outputs) + 4 * weights)
    if gigabytes > MAX_MEMORY_GB:
        raise UserError(
            f"one step would need about {gigabytes:,.0f} GB, over the limit of {MAX_MEMORY_GB}: "
            "lower training.batch_size, agent.hidden, channel.c_len or channel.c_voc"
        )
