"""What a method sees on each engine, and which player the CPU engine chooses for an agent."""

import pytest
import torch

from lewis_hydra.errors import UserError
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
