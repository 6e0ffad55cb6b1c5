"""What a method leaves behind: the parts of its loss, and the method itself."""

import pytest
import torch

import lewis_hydra
from tests.support.commands import fingerprint
from tests.support.training import train, train_with_kills

CLASSES = """
import torch

class Parts:
    def __init__(self, second="size"):
        self.second = second

    def loss(self, play):
        late = 2 + 0 * play.entropy if play.step >= 2 else None
        return {"sure": play.entropy.mean(), self.second: late}

class Whole:
    def loss(self, play):
        return play.entropy.mean() + 2 * (play.step >= 2)

class Critic(torch.nn.Module):
    def __init__(self, n_features):
        super().__init__()
        self.predict = torch.nn.Linear(n_features, 1)

    def setup(self, sender, receiver):
        self.first_head = sender.head.weight.detach().clone()

    def loss(self, play):
        return (self.predict(play.inputs)[:, 0] - play.task_loss.detach()).square()

    def after_step(self, play):
        self.steps = play.step + 1

    def measure(self, play):
        return {"bias": self.predict.bias, "first_head": self.first_head.sum()}
"""
SHORT = "training.max_steps=6 optimizer=adamw"


@pytest.fixture(autouse=True)
def _classes(study):
    (study / "mine.py").write_text(CLASSES)


def test_the_parts_of_a_loss_are_added_up_and_each_is_logged():
    words = f"{SHORT} +methods.m._target_=mine.Parts"
    parts = train(f"{words} outputs=calm")
    whole = train(f"{SHORT} +methods.m._target_=mine.Whole")
    assert [row["loss_m_size"] for row in parts.history] == pytest.approx([2 / 3, 2])
    for row, expected in zip(parts.history, whole.history, strict=True):
        assert row["loss"] == pytest.approx(expected["loss"], rel=1e-5)
        assert row["loss_m"] == pytest.approx(row["loss_m_sure"] + row["loss_m_size"])
    assert fingerprint(train_with_kills(words, (1, 5)).path) == fingerprint(parts.path)


def test_a_part_needs_a_name_that_fits_a_column():
    with pytest.raises(lewis_hydra.UserError, match="for its parts, unlike 'a-b'"):
        train(f"{SHORT} +methods.m._target_=mine.Parts +methods.m.second=a-b")


def test_a_method_is_kept_as_it_was_when_its_run_ended():
    words = "+methods.critic._target_=mine.Critic"
    words += " +estimator.custom._target_=kl_to_average.LearntBaseline"
    run = train(f"{SHORT} {words} training.snapshot_every=3")
    with pytest.raises(lewis_hydra.UserError, match="trust_code=True"):
        _ = lewis_hydra.load_run(run.id).methods
    with pytest.raises(lewis_hydra.UserError, match="snapshot"):
        _ = lewis_hydra.load_run(run.id, step=3, trust_code=True).methods

    before = torch.get_rng_state()
    methods = lewis_hydra.load_run(run.id, trust_code=True).methods
    assert torch.equal(before, torch.get_rng_state())
    assert sorted(methods) == ["critic", "estimator"]
    critic = methods["critic"]
    assert critic.steps == 6 and not critic.training
    assert critic.predict.bias.item() == run.history[-1]["metric_bias"]
    assert critic.first_head.sum().item() == run.history[0]["metric_first_head"]
    assert train(SHORT).methods == {}
