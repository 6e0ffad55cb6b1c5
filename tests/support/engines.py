"""Trainers for runs that need a store, and the CPU engine's comparison with the reference."""

from itertools import islice
from pathlib import Path

import pytest
import torch

from lewis_hydra.config import Config, validate
from lewis_hydra.config.keys import with_values
from lewis_hydra.engines.hardware import choose_hardware
from lewis_hydra.game.channel import one_hot
from lewis_hydra.runner.assembly import build_trainer
from lewis_hydra.runner.preflight import keys_of_dialogue
from lewis_hydra.store import Store
from lewis_hydra.training.randomness import own_random_numbers
from lewis_hydra.user_code.pins import Pins
from tests.support.commands import ROOT
from tests.support.games import REFERENCE, SMALL, relative_error, trainer_with


def stored_trainer(keys, folder):
    pins = Pins([Path(__file__).parent, ROOT / "examples"], try_dialogue=keys_of_dialogue)
    store = Store.at(folder)
    config = pins.pin(with_values(Config(), SMALL | keys))
    validate(config)
    pins.save(store)
    return build_trainer(config, choose_hardware(config), store)


def check_shared_path(keys, tolerance, make=trainer_with):
    """Compare one step: its loss, every gradient, the new weights, and greedy play."""
    shared = make(keys | {"training.path": "shared"})
    for _ in islice(shared.train(), 3):  # a baseline, and buffers that hold an older batch
        pass
    reference = make(keys | REFERENCE | {"training.precision": "fp32"})
    reference.load_state_dict(*shared.state_dict())
    batch = shared.batches.draw(0)
    loss, summary = _backward(shared, batch)
    if reference.estimator.samples_plainly:
        _force(reference, summary.message)
    expected_loss, expected = _backward(reference, batch)

    assert loss.item() == pytest.approx(expected_loss.item(), rel=tolerance, abs=tolerance)
    torch.testing.assert_close(summary, expected, rtol=tolerance, atol=tolerance)
    ours = _learning(shared)
    theirs = _learning(reference)
    largest = max((weight.grad.norm() for weight in theirs.values()), default=0)
    for name, weight in theirs.items():
        error = (ours[name].grad - weight.grad).norm()  # one that should be 0 is only rounding
        assert error <= tolerance * (weight.grad.norm() + 1e-3 * largest + 1e-4), name
        ours[name].grad.copy_(weight.grad)

    greedy = [_greedily(trainer, summary.message) for trainer in (shared, reference)]
    torch.testing.assert_close(*greedy, rtol=1e-3, atol=1e-4)  # a user's game guesses floats
    for trainer in (shared, reference):
        learning = *trainer.agents.turn(0).updated, *trainer.methods.modules
        trainer.step.update_weights(learning, learning)
    for name, weight in theirs.items():
        assert relative_error(ours[name], weight) < 1e-3, name
        assert not ours[name].grad.any()


@own_random_numbers(torch.device("cpu"), 0)  # for a user's view
def _backward(trainer, batch):
    trainer.estimator.schedule(2, trainer.config.seed % 2)
    trainer.optimizer.schedule(2)
    return trainer.engine.backward(trainer.step, trainer.agents.turn(0), batch)


def _learning(trainer):
    modules = torch.nn.ModuleList([*trainer.agents.turn(0).updated, *trainer.methods.modules])
    return {name: weight for name, weight in modules.named_parameters() if weight.requires_grad}


def _force(trainer, message):
    """Make the reference say these messages, whatever it would have drawn."""
    choose = trainer.estimator.choose
    ends = message == trainer.config.channel.c_voc
    steps = zip(message.T, (ends.cumsum(dim=1) > ends).T, strict=True)

    def forced(log_probs, uniform):
        symbols, ended = next(steps)
        said = one_hot(symbols, log_probs.shape[1])
        return choose(log_probs, uniform).where(ended[:, None], said)

    trainer.estimator.choose = forced


@own_random_numbers(torch.device("cpu"), 0)
def _greedily(trainer, heard):
    """Return Sender's messages for the training inputs, then Receiver's guesses for `heard`."""
    items = trainer.task.splits["train"]
    said = trainer.evaluator.speak(trainer.agents["sender"], trainer.task.deal(items, "train"))
    trials = trainer.task.deal(items[torch.arange(len(heard)) % len(items)], "train")
    guesses = trainer.evaluator.listen(trainer.agents["receiver"], heard, trials)
    return torch.cat([said.flatten(), guesses.flatten()])
