"""A key that is said to have no effect decides run ids, so each is trained at two values."""

import sys

import pytest
import torch

from lewis_hydra.config import keys_without_effect
from lewis_hydra.config.keys import with_values
from lewis_hydra.engines.hardware import choose_hardware
from lewis_hydra.runner.assembly import build_trainer
from lewis_hydra.store import Store
from lewis_hydra.user_code.pins import Pins
from tests.support.commands import ROOT
from tests.support.games import LEAVE_ONE_OUT, SMALL, config_with

SHORT = SMALL | {"training.path": "reference", "training.max_steps": 6, "training.eval_every": 2}
OTHER_VALUES = {
    "estimator.temperature": 3.0,
    "estimator.final_temperature": 0.2,
    "estimator.anneal_steps": 2,
    "estimator.baseline": "leave_one_out",
    "estimator.cost_margin": 0.01,
    "estimator.heat": 0.5,
    "estimator.heat_length": 1,
    "estimator.trials_per_message": 3,
    "optimizer.cold_factor": 0.1,
    "optimizer.beta2": 0.5,
    "optimizer.sender_lr": 0.5,
    "training.give_up_below": 0.99,
    "training.revisit_memory": 0.5,
    "training.epoch_repeats": 1,
    "population.imitation_steps": 1,
    "population.listening_steps": 3,
    "channel.laziness": 2.0,
    "game.test_candidates": 3,
    "game.standardize": False,
    "agent.reset_receiver_every": 9,
    "optimizer.name": "sgd",
    "optimizer.beta1": 0.1,
    "optimizer.weight_decay": 0.5,
    "training.max_steps": 2,
    "training.max_epochs": 1,
    "training.stop_acc": 0.0,
    "training.patience": 1,
    "agent.input_gain": 3.0,
    "agent.memory_bias": 2.0,
    "agent.memory_spread": 2.0,
    "agent.heads": 2,
    **{
        f"agent.{role}{name}": value
        for role in ("", "sender_", "receiver_")
        for name, value in {"cell": "lstm", "hidden": 40, "layers": 2, "embedding": 7}.items()
    },
}
OWN_SENDER = {"agent.sender": {"_target_": "my_agents.ParallelSender", "hidden": 4}}
OWN_RECEIVER = {"agent.receiver": {"_target_": "my_agents.BagReceiver", "hidden": 4}}


def trained(config, store):
    trainer = build_trainer(config, choose_hardware(config), store)
    history = [row for row in trainer.train() if row]
    return history, torch.cat([p.flatten() for p in trainer.agents.parameters()]).tolist()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"channel.variable": True}, "estimator.temperature channel.laziness agent.heads"),
        ({"estimator.name": "gumbel"}, "estimator.baseline estimator.anneal_steps"),
        (LEAVE_ONE_OUT | {"optimizer.name": "sgd"}, "optimizer.beta2 optimizer.cold_factor"),
        ({"training.order": "random", "training.max_epochs": None}, "training.epoch_repeats"),
        (
            {"agent.sender_cell": "rnn", "agent.receiver_cell": "ffn"},
            "agent.memory_bias agent.memory_spread agent.cell",
        ),
        (OWN_SENDER | OWN_RECEIVER, "agent.hidden agent.sender_hidden agent.input_gain"),
        (OWN_SENDER | OWN_RECEIVER | {"optimizer.lr_width": 20}, "agent.receiver_layers"),
        (
            {"game.name": "discrimination", "game.candidates": 2, "game.test_fraction": 0.0},
            "game.test_candidates",
        ),
        (
            {"game.name": "discrimination", "game.candidates": 2, "game.distractors": "batch"},
            "estimator.trials_per_message estimator.heat_length",
        ),
        ({"training.frozen": ["sender"]}, "optimizer.sender_lr"),
        ({"agent.reset_receiver_every": 6}, "agent.reset_receiver_every"),
        ({"optimizer.custom": {"_target_": "torch.optim.Adagrad"}}, "optimizer.weight_decay"),
        ({"training.stages": [{"steps": 3}, {"steps": 3}]}, "training.max_steps training.stop_acc"),
    ],
)
def test_keys_without_effect_change_no_bit(keys, expected, outputs, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    store, pins = Store.at(outputs), Pins([ROOT / "examples"])
    own = {key: value for key, value in keys.items() if isinstance(value, dict)}
    plain = config_with(SHORT | {key: value for key, value in keys.items() if key not in own})
    config = pins.pin(with_values(plain, own))
    pins.save(store)
    idle = keys_without_effect(config)
    assert set(expected.split()) <= idle.keys()
    other = with_values(config, {key: OTHER_VALUES[key] for key in idle})
    assert trained(other, store) == trained(config, store)


def test_a_key_that_acts_in_one_stage_has_an_effect():
    stages = [{"steps": 3}, {"steps": 3, "channel.length_cost": 0.1}]
    config = config_with({"channel.variable": True, "training.stages": stages})
    assert "channel.laziness" not in keys_without_effect(config)


def test_a_split_that_comes_with_the_data_leaves_the_order_to_its_seed():
    found = {
        "inputs": 9,
        "values": [3, 3],
        "features": 0,
        "splits": {"train": 8, "test": 1, "validation": 0},
    }
    idle = keys_without_effect(with_values(config_with({}), {"game.found": found}))
    assert "game.test_fraction" in idle and "game.split_seed" not in idle
