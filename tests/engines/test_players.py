"""What a method sees on each engine, and which player the CPU engine chooses for an agent."""

import pytest
import torch

from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import Sender
from tests.support.engines import stored_trainer
from tests.support.games import LEAVE_ONE_OUT, advance, trainer_with

CHOOSING = {"game.name": "discrimination", "game.candidates": 3}
ENGINES = pytest.mark.parametrize("path", ["reference", "shared"])


def first_play(trainer):
    """Return the `play` of a trainer's next step, which a method keeps."""
    kept = []
    trainer.methods.after_step = kept.append
    advance(trainer, 1)
    return kept[0]


class Idle:
    def after_step(self, play):
        pass


def played(keys):
    return first_play(trainer_with(keys, own={"methods.idle": Idle}))


@ENGINES
@pytest.mark.parametrize("more", [{}, {"estimator.trials_per_message": 4}])
def test_the_target_is_senders_input_among_the_candidates(path, more):
    play = played(CHOOSING | LEAVE_ONE_OUT | more | {"training.path": path})
    assert play.candidates.shape == (256, 3, 8)
    assert torch.equal(play.candidates[torch.arange(256), play.targets], play.inputs)
    assert torch.equal(play.correct, play.output.argmax(dim=1) == play.targets)
    with pytest.raises(UserError, match="no context in this game"):
        _ = play.context


@ENGINES
def test_a_users_task_shows_its_context_and_targets(path, tmp_path):
    keys = {"game.task": {"_target_": "own_games.Nearer"}, "game.standardize": False}
    keys |= {"methods": {"own": {"_target_": "own_games.CostOfEverything"}}, "training.path": path}
    play = first_play(stored_trainer(keys, tmp_path))
    torch.testing.assert_close(play.targets, play.inputs - play.context)
    with pytest.raises(UserError, match="no candidates in this game"):
        _ = play.candidates


@ENGINES
@pytest.mark.parametrize("variable", [False, True])
def test_a_state_is_what_the_head_turned_into_the_agents_last_answer(path, variable):
    keys = {"training.path": path, "channel.variable": variable, "optimizer.lr": 1e-12}
    play = played(keys)
    last = play.log_probs[torch.arange(64), play.spoken.sum(dim=1) - 1]
    torch.testing.assert_close(play.sender.head(play.sender_state).log_softmax(dim=1), last)
    torch.testing.assert_close(play.receiver.head(play.receiver_state), play.output)
    assert torch.equal(play.targets, play.attributes)


def own(key, name):
    value = {"_target_": f"own_games.{name}"}
    return {key: {"own": value} if key == "methods" else value}


@pytest.mark.parametrize(
    ("keys", "sender", "receiver"),
    [
        (own("methods", "LossOfEverything"), "SharedSender", "ClassifyingReceiver"),
        (own("methods", "Hooks"), "AutogradSender", "AutogradReceiver"),
        (own("agent.sender", "SameSender"), "SharedSender", "ClassifyingReceiver"),
        (own("agent.sender", "MaskedSender"), "WrappedSender", "ClassifyingReceiver"),
        (own("agent.sender", "WrappingSender"), "WrappedSender", "ClassifyingReceiver"),
        (own("agent.sender", "OwnSender"), "AutogradSender", "ClassifyingReceiver"),
        (own("agent.receiver", "DeepHeadReceiver"), "SharedSender", "SharedReceiver"),
        (own("agent.receiver", "ScaledReceiver"), "SharedSender", "AutogradReceiver"),
        ({"estimator.name": "gumbel"}, "GumbelSender", "ClassifyingReceiver"),
    ],
)
def test_each_agent_gets_the_quickest_player_that_computes_it(tmp_path, keys, sender, receiver):
    trainer = stored_trainer(keys, tmp_path)
    pair = trainer.engine._pair_of(trainer.step, trainer.agents.turn(0))
    assert [type(player).__name__ for player in pair[:2]] == [sender, receiver]


def test_a_hook_that_a_method_adds_later_is_called():
    calls = []

    class Late:
        def after_step(self, play):
            if play.step == 1:
                play.sender.cells[0].register_forward_hook(lambda *_: calls.append(1))

    advance(trainer_with({}, own={"methods.late": Late}), 3)
    assert len(calls) == 3  # the symbols of the third step


@pytest.mark.parametrize("keys", [own("methods", "Zero"), own("agent.sender", "SameSender")])
@pytest.mark.parametrize("game", [{}, {"channel.variable": True}, {"estimator.name": "gumbel"}])
def test_a_class_that_does_nothing_keeps_the_bits(tmp_path, keys, game):
    game = game | LEAVE_ONE_OUT | {"optimizer.name": "soap"}
    control, treated = (stored_trainer(game | more, tmp_path) for more in ({}, keys))
    for trainer in (control, treated):
        torch.manual_seed(0)
        advance(trainer, 5)
    weights = (trainer.agents.state_dict() for trainer in (control, treated))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_pytorchs_own_classes_are_as_they_were_after_a_step_that_failed():
    class Failing(Sender):
        def forward(self, inputs, say):
            say(inputs)

    before = torch.nn.GRUCell.forward, Sender.forward
    with pytest.raises(UserError, match=r"`say` takes logits \[64, 5\]"):
        advance(trainer_with({}, Failing), 1)
    assert (torch.nn.GRUCell.forward, Sender.forward) == before
