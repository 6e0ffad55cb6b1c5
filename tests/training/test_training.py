from itertools import islice

import pytest
import torch

from lewis_hydra.errors import UserError
from lewis_hydra.training.stopping import Progress
from tests.support.games import LEAVE_ONE_OUT, advance, config_with, relative_error, trainer_with

GUMBEL = {"estimator.name": "gumbel", "estimator.final_temperature": 0.5}
VARIANTS = [
    {},
    LEAVE_ONE_OUT | {"training.order": "random", "training.revisit": 0.3, "training.eval_every": 2},
    GUMBEL | {"channel.noise": 0.1, "agent.cell": "lstm", "optimizer.decay_steps": 5},
    {"agent.reset_receiver_every": 4, "optimizer.name": "sgd"},
    {"agent.sender_cell": "transformer", "agent.receiver_cell": "rnn", "game.values": [2, 5]},
    {"channel.variable": True, "channel.length_cost": 0.1, "agent.impatient": True},
    {"game.name": "discrimination", "game.candidates": 4, "game.frequencies": "zipf"},
    {"population.senders": 2, "population.receiver_speeds": [0.5], "training.eval_every": 3},
]


def check_same_weights(trainer, reference, tolerance):
    expected = reference.agents.state_dict()
    for name, weights in trainer.agents.state_dict().items():
        assert relative_error(weights, expected[name]) <= tolerance, name


@pytest.mark.parametrize(
    "keys", [*VARIANTS, {"training.path": "static"}, {"training.precision": "bf16"}]
)
def test_a_state_dict_holds_everything(keys):
    keys = keys | {"training.epoch_repeats": 10}
    whole = trainer_with(keys)
    expected = advance(whole, 12)
    first = trainer_with(keys)
    evaluations = advance(first, 5)
    state = first.state_dict()
    second = trainer_with(keys)
    second.load_state_dict(*state)
    assert evaluations + advance(second, 7) == expected
    check_same_weights(second, whole, 0)


@pytest.mark.parametrize(
    ("name", "stock"),
    [
        ("adam", lambda p: torch.optim.Adam(p, 0.1, weight_decay=0.1)),
        ("adamw", lambda p: torch.optim.AdamW(p, 0.1, weight_decay=0.1)),
        ("sgd", lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.1)),
    ],
)
def test_optimizers_equal_pytorchs(name, stock):
    keys = {"optimizer.name": name, "optimizer.lr": 0.1, "optimizer.weight_decay": 0.1}
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 2, 9)) for _ in range(2))
    agent = torch.nn.ParameterList([ours])
    config = config_with(keys).optimizer
    optimizer, pytorchs = config.kind.load()(config, [agent]), stock([theirs])
    for _ in range(5):
        theirs.grad = None
        (ours.sin() + theirs.sin()).sum().backward()
        optimizer.step([agent], [agent])
        pytorchs.step()
    torch.testing.assert_close(ours, theirs)


def test_the_rate_decays_as_documented():
    trainer = trainer_with({"optimizer.lr": 0.03, "optimizer.decay_steps": 2})
    rates = [trainer.optimizer.lr.item() for _ in islice(trainer.train(), 5)]
    assert rates == pytest.approx([0.03, 0.02, 0.015, 0.012, 0.01])


def test_a_reset_replaces_receiver_and_keeps_sender():
    plain = trainer_with({})
    advance(plain, 4)
    reset = trainer_with({"agent.reset_receiver_every": 3})
    advance(reset, 4)
    assert relative_error(reset.agents["sender"].embedding, plain.agents["sender"].embedding) < 0.01
    assert (
        relative_error(reset.agents["receiver"].embedding, plain.agents["receiver"].embedding) > 1
    )
    assert {slot.step.item() for slot in reset.optimizer.all_slots} == {1, 4}


def test_gumbel_says_discrete_symbols_and_cools_on_schedule():
    estimator = trainer_with(GUMBEL | {"estimator.temperature": 2.0}).estimator
    temperatures = []
    for step in (0, 500, 1000, 5000):
        estimator.schedule(step)
        temperatures.append(estimator.temperature.item())
    assert temperatures == pytest.approx([2, 1, 0.5, 0.5])
    chances = torch.tensor([0.1, 0.2, 0.7])
    symbols = estimator.choose(chances.log().expand(20_000, -1), torch.rand(20_000, 3))
    assert set(symbols.unique().tolist()) == {0, 1}
    torch.testing.assert_close(symbols.mean(dim=0), chances, atol=0.015, rtol=0)


@pytest.mark.parametrize("path", ["reference", "shared"])
def test_a_loss_that_turns_nan_stops_the_run(path):
    with pytest.raises(UserError, match="NaN"):
        advance(trainer_with({"optimizer.lr": 1e38, "training.path": path}), 30)


@pytest.mark.parametrize(
    ("accuracies", "ending"),
    [
        ([0.5, 0.999, 0.9991, 1.0], ("reached", 4, 3)),
        ([0.5, 0.51, 0.52, 0.53, 0.9], ("stalled", 4, None)),
        ([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99], ("capped", 6, None)),
    ],
)
def test_stopping_rules(accuracies, ending):
    config, progress = config_with({"training.patience": 3, "training.max_steps": 6}), Progress()
    while progress.ending is None:
        progress.step += 1
        progress.record(config, accuracies[progress.step - 1], cost=1.0)
    assert (progress.ending, progress.step, progress.converged_at) == ending
