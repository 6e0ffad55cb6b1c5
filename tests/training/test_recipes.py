"""The parts of recipe=robust and recipe=faithful, each against a naive version of itself."""

from copy import deepcopy
from itertools import islice
from math import exp, log

import numpy as np
import pytest
import torch

from lewis_hydra.config.optimizer import OptimizerConfig
from lewis_hydra.engines.shared.optimizers import CompiledOptimizer
from lewis_hydra.engines.shared.products import SMALL as SMALL_PRODUCTS
from lewis_hydra.errors import UserError
from lewis_hydra.training import soap
from lewis_hydra.training.estimators import make_estimator
from lewis_hydra.training.stopping import Progress
from tests.support.games import (
    LEAVE_ONE_OUT,
    REFERENCE,
    SMALL,
    advance,
    backward,
    config_with,
    gradients,
    trainer_with,
)

ROBUST = LEAVE_ONE_OUT | {
    "estimator.heat": 0.6,
    "estimator.cost_margin": 1.0,
    "optimizer.name": "soap",
    "optimizer.lr": 0.01,
    "optimizer.weight_decay": 0.1,
    "optimizer.cold_factor": 0.4,
    "training.batch_size": 8,
    "training.precision": "fp32",
    "training.order": "random",
    "training.phase_patience": 300,
    "training.give_up_below": 0.99,
    "training.max_epochs": None,
    "training.max_steps": 15_000,
}


@pytest.mark.parametrize(("phase", "heat"), [(0, 0.6), (2, 1.2)])
def test_hot_weights_are_importance_weights_and_cold_ones_leave_one_out(phase, heat):
    config, cpu = config_with(SMALL | ROBUST), torch.device("cpu")
    estimator = make_estimator(config, cpu)
    cost, log_prob = torch.rand(2, 12, generator=torch.Generator().manual_seed(0)) * 3
    log_prob, temperature = -log_prob, heat / (1 + log(125 / 16) / 3) / 2
    estimator.schedule(0, phase)
    ratios = [exp(-c / temperature) / exp(p) for c, p in zip(cost, log_prob, strict=True)]
    weights = torch.tensor([4 * r / sum(ratios[i - i % 4 :][:4]) for i, r in enumerate(ratios)])
    torch.testing.assert_close(estimator.advantage(cost, log_prob), 1 - weights)
    torch.testing.assert_close(estimator.cost_weight(cost, log_prob), 0.3 + 0.7 * weights)
    assert estimator.bonus(torch.tensor(2.0)) == 0

    estimator.schedule(0, phase=1)
    plain = make_estimator(config_with(SMALL | ROBUST | {"estimator.heat": 0.0}), cpu)
    assert torch.equal(estimator.advantage(cost, log_prob), plain.advantage(cost, log_prob))
    assert (estimator.cost_weight(cost, log_prob) == 1).all()
    assert estimator.bonus(torch.tensor(2.0)) == plain.bonus(torch.tensor(2.0)) == 1


def test_the_temperature_copes_with_any_channel():
    narrow, vast = (config_with(ROBUST | {"channel.c_len": n}) for n in (1, 256))
    assert narrow.hot_temperatures == pytest.approx((0.3, 0.36))
    first, later = vast.hot_temperatures
    assert 0 < 2 * first == later < 0.01


@pytest.mark.parametrize(
    ("c_len", "first", "later"), [(2, 0.6, 0.72), (3, 0.6, 0.72), (6, 0.15, 0.3)]
)
@pytest.mark.parametrize("c_voc", [10, 100])
def test_with_a_heat_length_the_temperature_follows_the_length_alone(c_voc, c_len, first, later):
    keys = {"estimator.heat_length": 3, "channel.c_voc": c_voc, "channel.c_len": c_len}
    assert config_with(ROBUST | keys).hot_temperatures == pytest.approx((first / 2, later / 2))


def test_discrimination_is_as_much_cooler_as_a_rival_is_rare():
    keys = ROBUST | {"channel.c_len": 1, "game.name": "discrimination"}
    everyone, few = (config_with(keys | {"game.candidates": n}) for n in (90, 5))
    assert everyone.hot_temperatures == pytest.approx((0.6, 0.72))
    assert few.hot_temperatures == pytest.approx((0.6 * 4 / 89, 0.72 * 4 / 89))


def naive_soap(weight, grads, lr, decay):
    """Of the columns, in doubles, with the moments written out, and no tricks."""
    axes, covariance = np.eye(weight.shape[1]), 0
    mean, square = np.zeros((2, *weight.shape))
    for step, grad in enumerate(grads):
        if step % soap.TURN_EVERY == 1:
            old, axes = axes, np.linalg.eigh(covariance)[1]
            mean, square = mean @ old.T @ axes, square @ (old.T @ axes) ** 2
        covariance, seen = soap.MEMORY * covariance + grad.T @ grad, grad @ axes
        mean, square = 0.9 * mean + 0.1 * seen, 0.999 * square + 0.001 * seen**2
        update = mean / (1 - 0.9 ** (step + 1)) / np.sqrt(square / (1 - 0.999 ** (step + 1)))
        weight = weight * (1 - lr * decay) - lr * update @ axes.T
    return weight


@pytest.mark.parametrize(
    ("shape", "turned"), [((4, 3), False), ((600, 3), False), ((3, 600), True)]
)
def test_soap_follows_its_formulas(shape, turned):
    layer, random = torch.nn.Linear(*shape[::-1]), np.random.default_rng(0)
    grads = random.normal(size=(90, *shape)) + random.normal(size=shape)
    weight = layer.weight.detach().T if turned else layer.weight.detach()
    expected = naive_soap(weight.double().numpy(), grads.mT if turned else grads, 0.01, 0.5)
    optimizer = soap.Soap(OptimizerConfig("soap", lr=0.01, weight_decay=0.5), [layer])
    for step, grad in enumerate(grads):
        optimizer.schedule(step)
        layer.weight.grad.add_(torch.from_numpy(grad))
        optimizer.step([layer], [layer])
    np.testing.assert_allclose(weight, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["adam", "adamw", "soap"])
def test_the_cpu_engine_steps_as_the_optimizer_does(name):
    # So wide an input has the encoder's rows rotated, and every other matrix's columns.
    keys = ROBUST | {"optimizer.name": name, "game.i_val": 70, "channel.c_voc": 20}
    ours, theirs = trainer_with(keys), trainer_with(keys)
    descent = CompiledOptimizer(ours.optimizer, SMALL_PRODUCTS)
    for step in range(45):
        pairs = zip(ours.agents.parameters(), theirs.agents.parameters(), strict=True)
        for one, other in pairs:
            one.grad.add_(noise := torch.randn_like(one))
            other.grad.add_(noise)
        for trainer, rule in (ours, descent), (theirs, theirs.optimizer):
            trainer.optimizer.schedule(step, cold=step > 30)
            rule.step(trainer.agents.values(), trainer.agents.values())
        if step == 0:  # a covariance of low rank has many sets of axes: let both find the same
            ours.load_state_dict(*theirs.state_dict())
    torch.testing.assert_close(
        ours.agents.state_dict(), theirs.agents.state_dict(), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize(("cold", "kept"), [(False, 1 - 0.01 * 0.1), (True, 1)])
def test_weights_decay_in_hot_phases_only(cold, kept):
    trainer = trainer_with(ROBUST)
    expected = {name: kept * tensor for name, tensor in trainer.agents.state_dict().items()}
    trainer.optimizer.schedule(0, cold)
    trainer.optimizer.step(trainer.agents.values(), trainer.agents.values())
    torch.testing.assert_close(trainer.agents.state_dict(), expected)


@pytest.mark.parametrize(("units", "rate"), [(10, 0.01), (20, 0.01), (80, 0.0025)])
def test_the_rate_falls_beyond_its_width(units, rate):
    trainer = trainer_with(ROBUST | {"optimizer.lr_width": 20, "agent.receiver_hidden": units})
    assert trainer.optimizer.lr.item() == pytest.approx(rate)


def test_old_errors_are_revisited_less_and_less():
    keys = {"game.i_val": 10, "training.batch_size": 8000, "training.revisit": 1.0}
    batches = trainer_with(ROBUST | keys | {"training.revisit_memory": 0.5}).batches
    for wrong in ([3, 50], [7], [3, 9]):
        batches.note_errors(torch.isin(torch.arange(90), torch.tensor(wrong)))
    drawn = batches.draw(0).items
    shares = [(drawn == batches.train[i]).float().mean().item() for i in (3, 7, 9, 50)]
    assert shares == pytest.approx([1.25 / 3, 0.5 / 3, 1 / 3, 0.25 / 3], abs=0.02)


def test_the_input_gain_is_the_first_states_deviation():
    keys = {"agent.input_gain": 2.0, "agent.hidden": 200, "game.i_att": 3, "channel.c_len": 4}
    trainer = trainer_with(keys | REFERENCE)
    states = trainer.agents["sender"].encoder(trainer.task.inputs_of(torch.arange(64)))
    assert states.std().item() == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_memory_bias_makes_cells_keep_their_state(cell):
    def moved(bias):
        agents = trainer_with(REFERENCE | {"agent.cell": cell, "agent.memory_bias": bias}).agents
        state, symbol = torch.full((1, 12), 50.0), torch.zeros(1, 5)
        (layer,) = agents["sender"].cells
        layer.weight_hh.data.zero_()
        after = layer(symbol, state) if cell == "gru" else layer(symbol, (state, state))[1]
        return (after / state - 1).abs().max().item()

    assert moved(10.0) < 0.02 < 0.4 < moved(0.0)


@pytest.mark.parametrize("role", ["sender", "receiver"])
def test_a_memory_spread_gives_each_unit_its_own_memory(role):
    keys = {"agent.hidden": 3, "agent.memory_bias": -2.0, "agent.memory_spread": 6.0}
    (layer,) = trainer_with(REFERENCE | keys).agents[role].cells
    layer.weight_hh.data.zero_()
    kept = layer(torch.zeros(1, layer.input_size), torch.full((1, 3), 1e6))[0] / 1e6
    # PyTorch's own two biases add at most 1 / sqrt(3) each.
    assert kept.logit().tolist() == pytest.approx([-8, -2, 4], abs=1.2)


TRIALS = {"game.name": "discrimination", "game.candidates": 3, "estimator.trials_per_message": 4}


@pytest.mark.parametrize(("asked", "dealt"), [(4, 4), (32, 6)])  # 13 other inputs make 6 pairs
def test_each_of_several_trials_is_a_fair_one(asked, dealt):
    task = trainer_with(SMALL | TRIALS | {"estimator.trials_per_message": asked}).task
    train = task.splits["train"]
    deals = torch.stack([task.deal(train[:1]).candidates[0] for _ in range(1500)])
    assert deals.shape == (1500, dealt, 3)
    is_target = deals == train[0]
    assert (is_target.sum(dim=2) == 1).all()
    assert is_target.float().mean(dim=0).flatten().tolist() == pytest.approx(
        [1 / 3] * 3 * dealt, abs=0.05
    )
    assert all(len(deal.unique()) == 1 + 2 * dealt for deal in deals)
    for trial in deals.unbind(dim=1):
        shares = [(trial == other).any(dim=1).float().mean().item() for other in train[1:]]
        assert shares == pytest.approx([2 / 13] * 13, abs=0.04)
    assert task.deal(train, "train").candidates.shape == (14, 3)  # an evaluation has one


@pytest.mark.parametrize("impatient", [False, True])
def test_the_loss_of_several_trials_is_the_mean_of_each_played_alone(impatient):
    trainer = trainer_with(SMALL | REFERENCE | TRIALS | {"agent.impatient": impatient})
    batch, turn = trainer.batches.draw(0), trainer.agents.turn(0)
    together = trainer.step.play(turn, batch)
    alone = [
        trainer.step.play(turn, batch._replace(trial=batch.trial._replace(candidates=candidates)))
        for candidates in batch.trial.candidates.unbind(dim=1)
    ]
    assert len(alone) == 4
    torch.testing.assert_close(together.task_loss, sum(play.task_loss for play in alone) / 4)
    torch.testing.assert_close(together.output, alone[0].output)
    assert torch.equal(together.correct, alone[0].correct)


def test_soap_steps_an_agent_that_moves_its_weights_and_mixes_precisions():
    torch.manual_seed(0)
    still = torch.nn.ModuleList([torch.nn.Linear(3, 4), torch.nn.Linear(3, 4).double()])
    moving = deepcopy(still)
    optimizer = soap.Soap(OptimizerConfig("soap", lr=0.1), [still, moving])
    for step in range(3):
        optimizer.schedule(step)
        for one, other in zip(still.parameters(), moving.parameters(), strict=True):
            other.data = other.data.clone()
            other.grad.add_(one.grad.normal_())
        optimizer.step([still, moving], [still, moving])
    torch.testing.assert_close(moving.state_dict(), still.state_dict())


def test_a_renewed_agent_is_new_to_soap():
    trainer = trainer_with(ROBUST)
    fresh = {name: tensor.clone() for name, tensor in trainer.optimizer.state.items()}
    advance(trainer, 3)
    for agent in trainer.agents.values():
        trainer.optimizer.forget(agent)
    torch.testing.assert_close(trainer.optimizer.state, fresh)


def test_soap_lets_the_trainer_report_a_diverged_run():
    trainer = trainer_with(ROBUST | {"optimizer.lr": 1e30, "training.eval_every": 45})
    with pytest.raises(UserError, match="NaN"):
        advance(trainer, 45)


@pytest.mark.parametrize("path", ["shared", "static"])
def test_resuming_is_exact_in_either_phase(path):
    keys = ROBUST | {"training.path": path, "training.eval_every": 2, "training.phase_patience": 2}
    keys |= {"optimizer.lr": 1e-4, "training.give_up_below": 0.0}  # too slow to improve
    whole, saved = trainer_with(keys), {}
    for _ in islice(whole.train(), 39):
        tensors, progress = whole.state_dict()
        saved[whole.progress.cold] = {name: t.clone() for name, t in tensors.items()}, progress
    advance(whole, 5)  # past a turn of the axes
    expected = whole.state_dict()
    for cold in (False, True):
        resumed = trainer_with(keys)
        resumed.load_state_dict(*saved[cold])
        advance(resumed, 44 - resumed.progress.step)
        torch.testing.assert_close(resumed.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("phase", [0, 1, 2])
def test_the_cpu_engine_matches_the_reference(phase):
    shared, reference = (
        trainer_with(ROBUST | {"training.path": p}) for p in ("shared", "reference")
    )
    for trainer in shared, reference:
        trainer.estimator.schedule(0, phase)
    batch, loss, outcome = backward(shared)
    _, expected_loss, expected = backward(reference, batch)
    assert torch.equal(outcome.message, expected.message)
    torch.testing.assert_close(loss, expected_loss, rtol=1e-4, atol=1e-4, check_dtype=False)
    torch.testing.assert_close(gradients(shared), gradients(reference), rtol=1e-3, atol=1e-5)


def course(errors, **keys):
    """The steps at which the phase changed, and the progress, given an error every 100 steps."""
    config = config_with(SMALL | ROBUST | {"game.i_val": 10} | keys)
    progress, switches = Progress(), []
    for error in errors:
        progress.step += 100
        progress.record(config, 1 - error, cost=1.0)
        if progress.switched_at == progress.step:
            switches.append(progress.step)
        if progress.ending:
            break
    return switches, progress


def test_a_run_cools_when_it_is_nearly_right_and_warms_when_that_stalls():
    switches, progress = course([0.8, 0.2, 0.02, 0.01] + [0.005] * 11)
    assert switches == [300, 800, 1100, 1400]
    assert progress.ending is None


def test_a_run_that_goes_on_after_converging_stays_cold():
    switches, progress = course([0.5] + [0.0] * 20, **{"training.stop_acc": 1.0})
    assert (switches, progress.cold, progress.step) == ([200], True, 2100)


def test_a_run_gives_up_when_a_whole_cycle_gains_little():
    switches, progress = course([0.5] * 30)
    assert (switches, progress.ending) == ([400, 700, 1000, 1300], "stalled")
    assert course([0.5] * 30, **{"training.give_up_below": 0.0})[1].ending is None
    assert course([0.5] * 30, **{"game.i_val": 4})[1].ending is None  # seven inputs are wrong
    assert course([0.5] * 8 + [0.3] * 7)[1].ending is None


@pytest.mark.parametrize("failure", ["raises", "gives NaN"])
def test_soap_finds_its_axes_when_the_float32_solver_fails(monkeypatch, failure):
    eigh = torch.linalg.eigh

    def frail(matrix):
        if matrix.dtype == torch.float32 and failure == "raises":
            raise torch.linalg.LinAlgError("failed to converge")
        result = eigh(matrix)
        result.eigenvectors.mul_(torch.nan if matrix.dtype == torch.float32 else 1)
        return result

    monkeypatch.setattr(torch.linalg, "eigh", frail)
    test_soap_follows_its_formulas((4, 3), turned=False)
