"""A user's Receiver, encoder or view may change the speed, but never the training rule."""

import pytest

from lewis_hydra.config import from_dict
from tests.support.training import train

CLASSES = """
import lewis_hydra

class View:
    def __call__(self, inputs):
        return inputs

class Subclass(lewis_hydra.Receiver):
    pass

class Overriding(lewis_hydra.Receiver):
    def forward(self, message, candidates, lengths):
        assert candidates.shape == (len(message), 3, 12) and lengths.shape == (len(message),)
        return super().forward(message, candidates=candidates)
"""
GAME = (
    "recipe=faithful optimizer=adamw game=discrimination game.candidates=3 game.i_val=6 "
    "channel.variable=true training.max_steps=6 training.path=reference"
)


@pytest.mark.parametrize(
    ("words", "tolerance"),
    [
        ("+game.view._target_=same.View", 0),
        ("+agent.receiver._target_=same.Subclass", 0),
        ("+agent.receiver._target_=same.Overriding", 1e-4),
        ("+agent.encoder._target_=torch.nn.Identity", 1e-4),
    ],
)
def test_a_class_that_does_nothing_keeps_the_trials_and_the_losses(words, tolerance, study):
    (study / "same.py").write_text(CLASSES)
    plain = train(GAME)
    treated = train(f"{GAME} {words}")
    assert from_dict(treated.config).trials_per_message == 15
    for ours, theirs in zip(plain.history, treated.history, strict=True):
        assert theirs["loss"] == pytest.approx(ours["loss"], rel=tolerance, abs=0)

    uncorrected = from_dict(treated.config | {"corrections": ["trials"]})
    assert uncorrected.trials_per_message == 1
