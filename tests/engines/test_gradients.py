"""The reference against the mathematics, and every fast path against the reference."""

from functools import partial
from itertools import product

import pytest
import torch

import lewis_hydra.engines.shared.engine  # noqa: F401 (before a test replaces one of our classes)
from lewis_hydra.game.agents.sender_receiver import FrozenSender
from lewis_hydra.game.tasks import reconstruction
from lewis_hydra.training import estimators, optimizers
from lewis_hydra.training.estimators import LeaveOneOutReinforce, make_estimator
from tests.support.engines import check_shared_path
from tests.support.games import (
    LEAVE_ONE_OUT,
    REFERENCE,
    advance,
    backward,
    gradients,
    relative_error,
    trainer_with,
)

VARIABLE = {"channel.variable": True}
COSTLY = VARIABLE | {"channel.length_cost": 0.3}
CHOOSING = {"game.name": "discrimination", "game.candidates": 4}


@pytest.mark.parametrize("game", [{}, CHOOSING])
def test_wide_agents_have_the_references_gradients(game):
    keys = {"agent.hidden": 256, "optimizer.name": "soap", "training.precision": "fp32"}
    check_shared_path(game | keys | COSTLY, tolerance=1e-3)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"agent.cell": "lstm", "agent.layers": 2},
        {"channel.c_len": 1},
        CHOOSING,
        {"estimator.name": "gumbel", "channel.c_len": 1},
        COSTLY | {"agent.impatient": True, "channel.c_voc": 2, "channel.c_len": 12},
        {"channel.c_voc": 30, "training.batch_size": 700, "training.epoch_repeats": 60},
    ],
    ids=[
        "gru",
        "stacked lstm",
        "one symbol",
        "discrimination",
        "gumbel",
        "ended early",
        "wide levels",
    ],
)
def test_bf16_products_stay_close_to_the_reference(keys):
    check_shared_path(keys | {"training.precision": "bf16"}, tolerance=0.03)


def test_a_subclass_of_a_compiled_estimator_is_not_run_as_its_parent(monkeypatch):
    class Daring(LeaveOneOutReinforce):
        def advantage(self, cost, log_prob):
            return super().advantage(cost.square(), log_prob)

        def bonus(self, entropy):
            return entropy.exp()

    monkeypatch.setattr(estimators, "LeaveOneOutReinforce", Daring)
    assert type(trainer_with(LEAVE_ONE_OUT).estimator) is Daring
    check_shared_path(LEAVE_ONE_OUT, 1e-3)


def test_nor_is_a_subclass_of_a_compiled_optimizer(monkeypatch):
    class Signs(optimizers.Adam):
        def apply(self, state, lr):
            state.parameter.sub_(2 * lr * state.grad.sign())

    monkeypatch.setattr(optimizers, "Adam", Signs)
    trainer = trainer_with({"training.path": "shared"})
    before = trainer.agents["sender"].head.bias.clone()
    advance(trainer, 1)
    change = trainer.agents["sender"].head.bias - before
    assert change.abs().tolist() == pytest.approx([2 * trainer.config.lr] * 5, rel=1e-3)


def test_nor_is_a_subclass_of_the_compiled_task(monkeypatch):
    class Squared(reconstruction.Reconstruction):
        def cost(self, output, trial):
            return super().cost(output, trial).square()

    monkeypatch.setattr(reconstruction, "Reconstruction", Squared)
    assert type(trainer_with({}).task) is Squared
    check_shared_path({}, 1e-3)


def test_a_lazy_sender_pays_by_the_batchs_accuracy():
    keys = COSTLY | {"game.i_val": 2, "channel.laziness": 0.5, "channel.noise": 0.3}
    check_shared_path(keys | {"agent.impatient": True}, 1e-3)
    lazy, plain, free = (
        backward(trainer_with(keys | more))[2].cost.mean()
        for more in ({}, {"channel.laziness": 0.0}, {"channel.laziness": 1000.0})
    )
    assert free < lazy < plain


def test_the_shared_path_with_a_frozen_sender():
    def frozen(c_voc, **_):
        symbols = torch.cartesian_prod(*[torch.arange(4)] * 2)[:, [1, 0, 1]]
        return FrozenSender(symbols.where((symbols == 3).cumsum(1) * (c_voc == 4) == 0, 3), c_voc)

    check_shared_path({}, 1e-3, partial(trainer_with, sender=frozen))
    check_shared_path(
        COSTLY | {"channel.c_voc": 3, "channel.noise": 0.3},
        1e-3,
        partial(trainer_with, sender=frozen),
    )
    reference = trainer_with(REFERENCE, frozen)
    batch, _, outcome = backward(reference)
    assert torch.equal(outcome.message, reference.task.attributes[batch.items][:, [1, 0, 1]])


@pytest.mark.parametrize("c_voc", [3, 50])
def test_both_paths_draw_the_same_messages_from_the_same_numbers(c_voc):
    keys = {"channel.c_voc": c_voc, "training.batch_size": 500}
    batch, _, shared = backward(trainer_with(keys))
    _, _, reference = backward(trainer_with(keys | REFERENCE), batch)
    assert (shared.message == reference.message).float().mean() > 0.998  # rounding at a boundary


def exact_gradients(trainer):
    """Of the expected cost, summed over every input and every message."""
    channel, inputs = trainer.config.channel, trainer.task.attributes[trainer.task.splits["train"]]
    total = 0
    for message in product(range(channel.c_voc), repeat=channel.c_len):
        symbols, chances = iter(message), []

        def say(logits, symbols=symbols, chances=chances):
            symbol = next(symbols)
            chances.append(logits.softmax(dim=1)[:, symbol])
            return torch.eye(channel.c_voc)[symbol].expand(len(inputs), -1)

        trainer.agents["sender"](torch.eye(trainer.config.game.i_val)[inputs].flatten(1), say)
        heard = torch.eye(channel.c_voc)[list(message)].expand(len(inputs), -1, -1)
        logits = trainer.agents["receiver"](heard).transpose(1, 2)
        cost = torch.nn.functional.cross_entropy(logits, inputs, reduction="none").mean(dim=1)
        total = total + (torch.stack(chances).prod(dim=0) * cost).mean()
    total.backward()
    return gradients(trainer)


@pytest.mark.parametrize("path", ["reference", "shared"])
@pytest.mark.parametrize("baseline", [{}, LEAVE_ONE_OUT])
def test_reinforce_matches_the_exact_gradient_in_expectation(path, baseline):
    keys = baseline | {
        "game.i_val": 2,
        "channel.c_voc": 3,
        "channel.c_len": 2,
        "agent.hidden": 4,
        "estimator.entropy_weight": 0.0,
        "training.epoch_repeats": 50_000,
        "training.batch_size": 150_000 // baseline.get("estimator.messages_per_input", 1),
        "training.path": path,
    }
    sampled, enumerated = trainer_with(keys), trainer_with(keys | REFERENCE)
    for trainer in (sampled, enumerated):
        trainer.agents["receiver"].head.weight.data *= 8  # so that messages differ in cost
    backward(sampled)
    ours, exact = gradients(sampled), exact_gradients(enumerated)
    for agent in ("sender", "receiver"):
        names = [name for name in exact if name.startswith(agent)]
        flat = [torch.cat([g[name].flatten() for name in names]) for g in (ours, exact)]
        assert relative_error(*flat) < 0.05, agent


def test_the_loss_sums_log_probabilities_and_averages_entropies():
    trainer = trainer_with(REFERENCE)
    for agent in trainer.agents.values():  # uniform agents, whose loss is known
        agent.head.weight.data.zero_(), agent.head.bias.data.zero_()
    trainer.estimator.observe(torch.tensor(1.0))
    cost, per_symbol = torch.tensor(4.0).log(), torch.tensor(5.0).log()
    expected = cost + (cost - 1) * -3 * per_symbol - 0.5 * per_symbol
    assert backward(trainer)[1].item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_baseline_is_the_mean_of_earlier_batches_costs():
    estimator = make_estimator(trainer_with({}).config, torch.device("cpu"))
    advantages = []
    for cost in (3.0, 1.0, 8.0, 5.0):
        advantages.append(estimator.advantage(torch.tensor([cost]), None).item())
        estimator.observe(torch.tensor(cost))
    assert advantages == [3, 1 - 3, 8 - 2, 5 - 4]


def test_a_margin_caps_each_cost_just_above_its_inputs_best():
    keys = LEAVE_ONE_OUT | {"estimator.cost_margin": 1.0}
    advantage = trainer_with(keys).estimator.advantage(torch.tensor([2.0, 2.5, 9.0, 2.0]), None)
    assert advantage.tolist() == pytest.approx([2 - 7.5 / 3, 2.5 - 7 / 3, 3 - 6.5 / 3, 2 - 7.5 / 3])


@pytest.mark.parametrize(
    "keys",
    [
        {"optimizer.sender_lr": 0.03, "optimizer.receiver_lr": 0.002, "optimizer.name": "adamw"},
        {"optimizer.clip_norm": 0.01},  # Adam's decay is added after it, so the scale shows
    ],
)
def test_the_shared_path_follows_each_agents_rate_and_clips(keys):
    keys = keys | {"optimizer.weight_decay": 0.5}
    advance(shared := trainer_with(keys | {"training.path": "shared"}), 3)
    advance(reference := trainer_with(keys | REFERENCE), 3)
    expected = reference.agents.state_dict()
    torch.testing.assert_close(shared.agents.state_dict(), expected, rtol=0, atol=1e-4)
