"""A run does not end before its treatment has acted, nor on a lucky deal."""

import numpy as np
import pytest
import torch

from lewis_hydra.config import run_id
from lewis_hydra.training.evaluation import Evaluator
from lewis_hydra.training.stopping import Progress
from tests.support.games import LEAVE_ONE_OUT, advance, config_with, trainer_with
from tests.support.training import train

CHOOSING = {"game.name": "discrimination", "game.candidates": 5, "game.i_val": 40}
STOPPING = {"training.eval_every": 50, "training.stop_acc": 0.999, "training.max_steps": 9000}


def end_of(keys, length=lambda step: 3.0):
    """Of a run that is right from the start."""
    config, progress = config_with(STOPPING | keys), Progress()
    while progress.ending is None:
        progress.step += 50
        progress.record(config, 1.0, 1.0, length(progress.step))
    return progress.step


def test_a_run_with_resets_ends_just_before_its_fourth():
    assert end_of({}) == 50
    assert end_of({"agent.reset_receiver_every": 500}) == 2000
    assert end_of({"agent.reset_receiver_every": 120}) == 450


def test_a_run_with_a_length_cost_ends_once_the_length_has_settled():
    keys = {"channel.variable": True, "channel.length_cost": 0.1}
    assert end_of(keys) == 2550
    assert end_of(keys, lambda step: max(3, 6 - step / 400)) == 1200 + 2500


@pytest.mark.usefixtures("study")
def test_resets_and_listening_have_acted_under_default_stopping():
    base = "recipe=robust channel.c_voc=10 channel.c_len=3 agent.hidden=32"
    plain, reset = (train(words, base) for words in ("", "agent.reset_receiver_every=100"))
    assert plain.result["steps"] < 400 <= reset.result["steps"]
    assert reset.result["converged"] and reset.result["steps"] % 100 == 0
    run = train("population.generations=2 population.listening_steps=300", base)
    listening = [row["step"] for row in run.history if row["stage"] == "listen"]
    assert len(listening) == 6 and run.history[-1]["stage"] == "play"


@pytest.mark.slow
@pytest.mark.usefixtures("study")
def test_a_length_cost_has_acted_under_default_stopping():
    base = "recipe=robust channel=variable channel.c_voc=10 channel.c_len=6 game.frequencies=zipf"
    run = train("game.i_val=10 channel.length_cost=0.1 channel.laziness=45", base)
    # The cost is paid by frequency. At convergence, that length is still near the limit of 6.
    assert run.result["stop_reason"] == "reached" and run.result["mean_length_weighted"] < 4.5


@pytest.mark.parametrize(
    ("keys", "corrections"),
    [
        ({}, None),
        ({"agent.reset_receiver_every": 9}, ["resets"]),
        ({"agent.reset_receiver_every": 9, "training.stop_acc": 1.0}, None),
        ({"channel.variable": True, "channel.length_cost": 0.1}, ["length"]),
        ({"population.generations": 2}, None),
        ({"population.generations": 2, "population.listening_steps": 1}, ["listening"]),
        ({"channel.noise": 0.1}, None),
        (LEAVE_ONE_OUT | {"channel.noise": 0.1, "training.phase_patience": 9}, ["noise"]),
        (CHOOSING, ["trials"]),
    ],
)
def test_only_the_runs_that_a_correction_touches_get_new_ids(keys, corrections):
    config = config_with(keys)
    corrected, config.corrections = (run_id(config), config.corrections), None
    assert corrected[1] == corrections and (corrected[0] == run_id(config)) == (not corrections)


def test_the_trials_of_an_evaluation_depend_on_the_game_alone():
    def dealt(keys):
        trainer, trials = trainer_with(CHOOSING | keys), []
        deal = trainer.task.deal
        trainer.task.deal = lambda *given: trials.append(deal(*given)) or trials[-1]
        trainer.evaluator.report()
        return torch.cat([trial.candidates for trial in trials])

    usual = dealt({})
    assert torch.equal(dealt({"training.batch_size": 3000, "agent.hidden": 5, "seed": 1}), usual)
    assert not torch.equal(dealt({"game.split_seed": 1})[:100], usual[:100])


@pytest.mark.usefixtures("study")
def test_discrimination_reports_the_accuracy_of_fresh_deals():
    words = "game=discrimination game.i_val=6 channel.c_len=2 training.max_steps=300"
    run = train(f"{words} training.eval_every=50 agent.hidden=32")
    inputs = np.loadtxt(run.path / "language.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    random = np.random.default_rng(0)
    shown = inputs.astype(int)[random.random((20_000, len(inputs))).argsort(axis=1)[:, :5]]
    expected = (run.listen(run.speak(shown[:, 0]), shown) == 0).mean()
    assert 0.5 < expected < 0.995  # 25 messages cannot tell 32 objects apart
    assert run.result["train_acc"] == pytest.approx(expected, abs=0.012)


def test_a_lucky_deal_does_not_end_a_run():
    trainer = trainer_with(CHOOSING | {"training.eval_every": 1, "training.stop_acc": 0.9})
    wrong = torch.zeros(1440, dtype=torch.bool)
    trainer.evaluator.evaluate = lambda step: ({"train_acc": 1.0}, wrong)
    advance(trainer, 1)
    assert trainer.stop_reason is None and trainer.progress.converged_at is None


@pytest.mark.parametrize(("error_rate", "least", "most"), [(0.0008, 0, 0), (0.0001, 180, 200)])
def test_only_an_accuracy_that_the_report_will_bear_out_is_confirmed(error_rate, least, most):
    evaluator, dealer = trainer_with(CHOOSING).evaluator, torch.Generator().manual_seed(0)
    evaluator._play = lambda _, trials, purpose: {
        "right": (torch.rand(trials, generator=dealer) > error_rate).double()
    }
    # With 0.0008, one report in five would count too many errors for convergence.
    assert least <= sum(evaluator.confirm(step, 0.999)[0] > 0.999 for step in range(200)) <= most


def test_revisiting_takes_its_share_and_fades_once_nothing_is_wrong():
    keys = {"game.i_val": 10, "training.order": "random", "training.batch_size": 20_000}
    batches = trainer_with(keys | {"training.revisit": 0.4, "training.revisit_memory": 0.8}).batches

    def share(converged):
        return (batches.draw(0, converged).items == batches.train[7]).float().mean().item()

    batches.note_errors(torch.arange(90) == 7)
    assert [share(False), share(True)] == pytest.approx([0.4 + 0.6 / 90] * 2, abs=0.005)
    for _ in range(40):
        batches.note_errors(torch.zeros(90, dtype=torch.bool))
    assert share(True) == pytest.approx(1 / 90, abs=0.003)


def test_in_a_cold_phase_an_inputs_messages_meet_the_same_noise():
    batches = trainer_with(LEAVE_ONE_OUT | {"channel.noise": 0.25}).batches
    hot, cold = (batches.draw(0, cold=cold).corruption.view(64, 4, 3) for cold in (False, True))
    assert (cold == cold[:, :1]).all() and not (hot == hot[:, :1]).all()
    assert (cold >= 0).float().mean().item() == pytest.approx(0.25, abs=0.08)


def test_an_evaluation_sets_each_agents_mode_once_for_each_pair_and_split():
    trainer, calls = trainer_with({"population.senders": 5, "population.receivers": 5}), []
    receiver = trainer.agents["receiver"]
    receiver.train = lambda mode=True: calls.append(mode)
    trainer.evaluator.evaluate(0)
    assert len(calls) == 2 * 5


def test_the_history_says_which_steps_were_hot():
    keys = {"training.phase_patience": 2, "training.eval_every": 1, "optimizer.lr": 1e-9}
    rows = advance(trainer_with(keys), 7)
    assert [row["phase"] for row in rows] == ["hot"] * 3 + ["cold"] * 2 + ["hot"] * 2


def test_an_unconfirmed_run_converged_when_its_report_first_showed_it(study, monkeypatch):
    original = Evaluator._play

    def close_to_the_bar(evaluator, split, trials, purpose, noisy=False):
        values = original(evaluator, split, 1, purpose, noisy)
        steps.append(purpose[1] or steps[-1])
        values["right"].fill_(0.9992 if steps[-1] >= 6 else 0.9)
        return values

    steps = []
    monkeypatch.setattr(Evaluator, "_play", close_to_the_bar)
    result = train("game=discrimination game.candidates=2 training.max_steps=12").result
    assert (result["converged"], result["stop_reason"]) == (True, "capped")
    assert result["steps_to_converge"] == 6


def test_a_short_run_has_its_metrics_at_enough_points_and_a_long_one_at_few(study):
    def scored(words):
        return [row["step"] for row in train(words).history if "topsim" in row]

    assert scored("training.max_steps=12") == [3, 6, 9, 12]
    assert len(scored("training.max_steps=200 training.eval_every=1 training.stop_acc=1")) < 25
