"""A user's classes as people write them: each is played rightly, or refused by name."""

import random
from contextlib import suppress

import numpy as np
import pytest
import torch

import lewis_hydra
from lewis_hydra.config import Config, run_id
from lewis_hydra.config.keys import with_values
from lewis_hydra.game.objects import make_objects
from lewis_hydra.training.checkpoints import UnfitCheckpointError, load_state, save_state
from lewis_hydra.user_code.pins import Pins
from tests.support.commands import fingerprint
from tests.support.games import config_with
from tests.support.training import train, train_with_kills

SHORT = "training.max_steps=6 training.path=reference device=cpu"
SOURCE = """
import random

import numpy as np
import torch

import lewis_hydra

torch.manual_seed(0)
OFFSET = torch.rand(())


class Dice:
    def cost(self, play):
        return play.message[:, 0, 0] * (OFFSET + random.random() + np.random.rand())


class Forgetful:
    def loss(self):
        pass


class Shadowed:
    def __init__(self):
        self.cost = 0.1


class Idle:
    def after_step(self, play):
        pass


class Misspelt(lewis_hydra.Sender):
    def foward(self, inputs, say):
        pass


class Deaf(lewis_hydra.Sender):
    def __init__(self, n_features, c_voc, c_len):
        super().__init__(n_features, c_voc, c_len)


class Keeping(lewis_hydra.Sender):
    def forward(self, inputs, say):
        self.penalty = self.embedding.square().mean()
        super().forward(inputs, say)


class Clamp:
    def __call__(self, images):
        return images.clamp(0, 1)


class Sizes:
    def __init__(self, scale=1):
        self.scale = scale

    def measure(self, play):
        rows, width = play.receiver_state.shape
        return {"rows": rows, "width": width, "features": play.inputs.shape[1] * self.scale}


def rows(inputs, messages):
    return len(inputs)
"""
IMAGES = "game.data=images.npz +agent.encoder._target_=own_classes.Encoder"
PROBE = "+probes.sizes._target_=mine.Sizes"


@pytest.fixture(autouse=True)
def images(study):
    (study / "mine.py").write_text(SOURCE)
    pixels = np.random.default_rng(0).integers(256, size=(16, 1, 2, 2), dtype=np.uint8)
    np.savez("images.npz", features=pixels, attributes=np.indices((4, 4)).reshape(2, -1).T)
    return pixels


def test_a_class_may_draw_from_any_generator_and_seed_one_when_imported():
    words, before = f"{SHORT} +methods.dice._target_=mine.Dice", random.getstate()
    calm = train(f"{words} outputs=calm")
    assert fingerprint(train_with_kills(words, (3,)).path) == fingerprint(calm.path)
    assert random.getstate() == before


def test_a_learners_play_has_the_inputs():
    assert train(f"{SHORT} {PROBE} language=given.csv").result["extra"]["features"] == 8


@pytest.mark.parametrize(
    "words",
    ["game=discrimination agent.receiver_cell=ffn", "+agent.sender._target_=mine.Keeping"],
)
def test_a_probe_gets_receivers_state_whatever_the_agents(words):
    extra = train(f"{SHORT} {PROBE} {words}").result["extra"]
    assert (extra["rows"], extra["width"]) == (14, 12)


def test_a_probe_that_was_changed_before_resuming_keeps_its_new_keywords(monkeypatch):
    def stop(trainer, _columns=()):
        if trainer.progress.step == 6:
            raise KeyboardInterrupt
        return {}

    with monkeypatch.context() as patch:
        patch.setattr("lewis_hydra.training.trainer.Trainer.probe", stop)
        with pytest.raises(KeyboardInterrupt):
            train(f"{SHORT} {PROBE} training.checkpoint_seconds=0")
    assert train(f"{SHORT} {PROBE} +probes.sizes.scale=2").result["extra"]["features"] == 16


def test_a_module_that_resuming_cannot_make_again_starts_the_run_afresh():
    late = type("Late", (), {})
    (holder := late()).copy = torch.nn.Linear(1, 1)
    with pytest.raises(UnfitCheckpointError, match=r"Late has no `copy`.*__init__ or setup"):
        load_state(late(), save_state(holder), torch.device("cpu"))


def test_a_thin_sample_has_its_whole_test_split_or_is_refused():
    sizes = []
    for seed in range(8):
        keys = {"game.i_val": 200, "game.sample": 222, "game.split_seed": seed}
        with suppress(lewis_hydra.UserError):
            sizes.append(len(make_objects(config_with(keys).game, {}).splits["test"]))
    assert set(sizes) == {22} and len(sizes) < 8


def test_a_view_for_plain_pixels_works_without_standardizing(images):
    run = train(f"{SHORT} {IMAGES} +game.view._target_=mine.Clamp game.standardize=false")
    assert np.array_equal(run.speak(images), run.speak(images.astype(float)))
    with pytest.raises(lewis_hydra.UserError, match="bytes, from 0 to 255"):
        run.speak(images / 255)


def test_our_own_sender_as_a_target_follows_the_keys():
    run = train(f"{SHORT} +agent.sender._target_=lewis_hydra.Sender agent.sender_layers=2")
    assert len(run.sender.cells) == 2


def test_the_order_of_the_pairs_does_not_count():
    words = f"{SHORT} population.senders=2 population.receivers=2 population.pairs="
    run = train(f"{words}[[2,1],[1,2]]")
    assert run.id == train(f"{words}[[1,2],[2,1]]").id


def test_the_version_of_pytorch_does_not_name_a_run(study, monkeypatch):
    (module := study / "site-packages/torch/optim.py").parent.mkdir(parents=True)
    config, ids = with_values(Config(), {"optimizer.custom": {"_target_": "torch.optim.SGD"}}), []
    for version in ("1", "2"):
        module.write_text(version)
        ids.append(run_id(Pins([study / "site-packages"]).pin(config)))
    assert ids[0] == ids[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("+methods.a._target_=mine.Forgetful", r"methods.a.*Forgetful.loss\(\) takes 1"),
        ("+methods.a._target_=mine.Shadowed", "`cost` must be defined in the class"),
        ("+optimizer.custom._target_=torch.optim.LBFGS", "optimizer.custom.*closure"),
        ("+estimator.custom._target_=mine.Idle", "needs `choose` or `loss`"),
        ("+estimator.custom._target_=kl_to_average.LearntBaseline estimator=gumbel", "gumbel"),
        ("+agent.sender._target_=mine.Misspelt", r"foward, line \d+.*mean `forward`"),
        ("+agent.sender._target_=mine.Deaf", r"agent.sender.*\*\*keywords"),
        (f"{IMAGES} +game.view._target_=mine.Clamp", "game.standardize=false"),
        (f"{PROBE} +metrics.extra.rows._target_=mine.rows", "new names.*'rows'"),
        ("training.stages=[{steps:2,estimator.temperature:2}]", "stage 1.*no effect.*gumbel"),
        ("training.stages=[{steps:2,estimator.entropy_weight:1}] language=given.csv", "no stage"),
    ],
)
def test_what_would_be_ignored_or_go_wrong_is_refused(words, message, outputs):
    with pytest.raises(lewis_hydra.UserError, match=message):
        train(f"{SHORT} {words}")
    assert not list(outputs.glob("runs/*"))


def test_a_games_splits_are_refused_with_the_way_to_give_them(study):
    source = (study / "my_game.py").read_text()
    (study / "split_game.py").write_text(f"{source}\n    splits = ['train'] * 16\n")
    with pytest.raises(lewis_hydra.UserError, match=r"`splits` would not be used: give `split`"):
        train(f"{SHORT} game.task._target_=split_game.Sum")
