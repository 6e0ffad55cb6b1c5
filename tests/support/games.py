"""Configs and trainers without Hydra or a store."""

from dataclasses import asdict

from lewis_hydra.config import Config, from_dict, validate
from lewis_hydra.game.agents import Sender, built_in_receiver
from lewis_hydra.game.hardware import choose_hardware
from lewis_hydra.game.trainer import Trainer

SMALL = {
    "game.i_val": 4,
    "channel.c_voc": 5,
    "channel.c_len": 3,
    "agent.hidden": 12,
    "training.batch_size": 64,
    "device": "cpu",
}
LEAVE_ONE_OUT = {"estimator.baseline": "leave_one_out", "estimator.messages_per_input": 4}


def config_with(keys):
    values = asdict(Config())
    for key, value in keys.items():
        section, _, name = key.rpartition(".")
        target = values[section] if section else values
        assert name in target
        target[name] = value
    config = from_dict(values)
    validate(config)
    return config


def trainer_with(keys, sender=None):
    config = config_with(SMALL | keys)
    make_sender = (lambda: sender(config)) if sender else (lambda: Sender(config))
    return Trainer(config, choose_hardware(config), make_sender, lambda: built_in_receiver(config))


def gradients(trainer):
    return {name: p.grad.clone() for name, p in trainer.agents.named_parameters()}


def relative_error(ours, reference):
    return ((ours.cpu() - reference.cpu()).norm() / (reference.norm().cpu() + 1e-6)).item()
