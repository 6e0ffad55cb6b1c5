"""The CPU engine against the reference, on configs that are drawn from the keys' declarations.

Every value that a key declares for `shared` gets a config in which it acts, so a new one is
compared without an edit here. Only a value that cannot be drawn must be listed.
"""

import os
import random
from dataclasses import fields
from functools import reduce

import pytest

from lewis_hydra.config import Config, keys_without_effect, validate
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.schema import DECLARED
from lewis_hydra.errors import UserError
from tests.support.engines import check_shared_path, stored_trainer
from tests.support.games import LEAVE_ONE_OUT, SMALL

ROUNDS = int(os.environ.get("LEWIS_HYDRA_ENGINE_ROUNDS", "1"))  # more, for a longer search


def classes(*names):
    return [{"_target_": name if "." in name else f"own_games.{name}"} for name in names]


METHODS = "CostOfEverything", "LossOfEverything", "GradientPenalty", "Hooks", "kl_to_average.KL"
LISTED = {
    "methods": [{"own": method} for method in classes(*METHODS)],
    "game.values": [[2, 5, 3]],
    "game.frequencies": ["zipf"],
    "game.data": ["digits"],
    "game.task": classes("my_game.Sum", "Nearer"),
    "game.view": classes("Jitter"),
    "channel.custom": classes("Blur"),
    "agent.sender": classes(
        "SameSender",
        "MaskedSender",
        "PartlyFrozenSender",
        "OwnSender",
        "DoubtingSender",
        "WrappingSender",
    ),
    "agent.receiver": classes("SameReceiver", "ScaledReceiver", "DeepHeadReceiver"),
    "agent.encoder": classes("Encoder"),
    "population.sender_speeds": [[0.8]],
    "population.receiver_speeds": [[0.8]],
    "estimator.custom": classes("kl_to_average.LearntBaseline", "SoftChoice"),
    "optimizer.custom": classes("torch.optim.RMSprop", "MovingSgd"),
    "training.frozen": [["sender"], ["receiver"]],
    "training.precision": ["fp32"],  # bf16 needs a wider tolerance, and has a test of its own
}
# Keys that need each other. A draw starts from some of these.
STARTS = [
    {"game.name": "discrimination", "game.candidates": 3},
    {"game.data": "digits", "game.name": "discrimination", "game.candidates": 3},
    {"channel.variable": True, "channel.length_cost": 0.3},
    {"agent.receiver_cell": "transformer"},
    {"estimator.name": "gumbel", "estimator.temperature": 2.0},
    LEAVE_ONE_OUT,
    LEAVE_ONE_OUT | {"estimator.heat": 0.7, "training.phase_patience": 100},
    {"optimizer.name": "soap", "training.order": "random", "training.revisit": 0.4},
]
CANNOT_SPEAK = [("agent.cell", "ffn"), ("agent.sender_cell", "ffn")]
# These only say who plays, from which weights or for how long. The trainer sees to that.
OUTSIDE_A_STEP = {
    *("parent", "language", "agent.sender_from", "agent.receiver_from"),
    *("population.pairs", "population.generations", "population.imitation_steps"),
    *("population.listening_steps", "training.stages", "training.path", "training.max_steps"),
    *("training.max_epochs", "training.eval_every", "training.stop_acc", "training.patience"),
    "training.give_up_below",
}


def values_of(name):
    """Return some values of a key: all its choices, or small ones from its range."""
    key = DECLARED[name]
    if name in LISTED:
        return LISTED[name]
    if key.choices:
        return [value for value in key.choices if "shared" in key.engines_for(value)]
    if isinstance(key.default, bool):
        return [not key.default]
    section = reduce(getattr, name.split(".")[:-1], Config())
    kind = next(each.type for each in fields(section) if each.name == key.name)
    assert key.range and "list" not in str(kind), f"{name} cannot be drawn: list it above"
    low, high = key.range
    if "int" in str(kind):
        return [value for value in range(low, low + 5) if value <= high]
    high = min(high, 0.03 if name.endswith("lr") else 0.4)
    return [max(low, 0) + share * high for share in (0.2, 0.5, 0.9)]


NAMES = [
    name
    for name, key in DECLARED.items()
    if key.in_id != "never" and (key.choices or "shared" in key.engines)
    if name not in OUTSIDE_A_STEP and not key.from_planning
    if name != "agent.dialogue"  # which tests/game/test_dialogues.py compares
]


def config_of(keys):
    """Return the config with these keys, or None if they do not go together."""
    config = with_values(Config(), SMALL | keys)
    try:
        validate(config)
    except UserError:
        return None
    return config


def draw_around(name, values, draw):
    """Yield drawn keys that go together, and that give this key one of these values."""
    for _ in range(300):
        keys = {}
        for start in STARTS:
            keys |= start if draw.random() < 0.25 else {}
        keys[name] = draw.choice(values)
        config = config_of(keys)
        # What acts on a file's objects is known only once the file is read.
        if not config or (name in keys_without_effect(config) and "game.data" not in keys):
            continue
        for other in draw.sample(NAMES, len(NAMES)):
            if other != name and draw.random() < (0.4 if other == "methods" else 0.1):
                more = keys | {other: draw.choice(values_of(other))}
                keys = more if config_of(more) else keys
        yield keys


CASES = [
    pytest.param(name, value, id=f"{name}={value}")
    for name in NAMES
    for value in (values_of(name) if name in LISTED or DECLARED[name].choices else [None])
    if (name, value) not in CANNOT_SPEAK
]


@pytest.mark.slow
@pytest.mark.parametrize("round_", range(ROUNDS))
@pytest.mark.parametrize(("name", "value"), CASES)
def test_the_cpu_engine_has_the_references_gradients(tmp_path_factory, name, value, round_):
    draw = random.Random(f"{name} {value} {round_}")
    folder = tmp_path_factory.getbasetemp() / "drawn"
    refusal = None
    for keys in draw_around(name, values_of(name) if value is None else [value], draw):
        try:  # some refusals need the data or the classes
            config = stored_trainer(keys | {"training.path": "reference"}, folder).config
        except UserError as error:
            refusal = error
            continue
        if name in keys_without_effect(config):
            continue
        print(keys)
        check_shared_path(keys, 2e-3, lambda keys: stored_trainer(keys, folder))
        return
    pytest.fail(f"no config was found in which {name} acts: {refusal}")
