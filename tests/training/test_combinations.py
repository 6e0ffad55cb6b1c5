"""Any mix of the game's features trains, resumes exactly and loads, or is refused by name."""

import os
import random
import re

import numpy as np
import pytest

import lewis_hydra
from tests.support.commands import fingerprint
from tests.support.training import train, train_with_kills

DRAWS = int(os.environ.get("LEWIS_HYDRA_DRAWS", "40"))  # raise it after adding a feature
# Of each row, a run takes one option or, more often, none.
FEATURES = [
    ["game=discrimination", "game=discrimination game.shared_attributes=1 game.candidates=3"] * 2
    + ["game=discrimination game.distractors=batch", "game.task._target_=my_game.Sum"],
    ["game.data=objects.csv", "game.data=images.npz", "game.frequencies=zipf"],
    ["channel.variable=true", "channel.variable=true channel.length_cost=0.1 channel.laziness=2"],
    ["channel.noise=0.2", "+channel.custom._target_=own_classes.Erase"],
    [
        "agent.cell=lstm",
        "agent.cell=transformer",
        "agent.receiver_cell=ffn",
        "agent.impatient=true",
    ],
    [
        "+agent.sender._target_=own_classes.SameSender",
        "+agent.sender._target_=own_classes.Wrapped",
        "+agent.receiver._target_=own_classes.SameReceiver",
    ],
    ["+agent.encoder._target_=own_classes.Encoder"],
    ["+game.view._target_=own_classes.Jitter"],
    [
        "population.senders=2 population.sender_speeds=[1,0.5]",
        "population.senders=3 population.receivers=3 population.pairs=ring",
    ],
    [
        "population.generations=2 population.imitation_steps=2 population.listening_steps=1",
        "training.stages=[{steps:2,imitate:given.csv},{steps:4,optimizer.lr:0.01}]",
        "training.stages=[{steps:3},{steps:3,renew:[receiver],channel.noise:0.1}]",
    ],
    ["agent.reset_receiver_every=2", "training.frozen=[sender]", "training.frozen=[receiver]"],
    ["language=given.csv", "agent.receiver_from=FIRST", "agent.sender_from=FIRST"],
    [
        "estimator=gumbel",
        "estimator=gumbel estimator.hard=false",
        "estimator=reinforce",
        "estimator.reward=accuracy",
        "+estimator.custom._target_=kl_to_average.LearntBaseline",
    ],
    [
        "optimizer=sgd",
        "optimizer.sender_lr=0.01 optimizer.clip_norm=0.1",
        "+optimizer.custom._target_=torch.optim.Adagrad",
    ],
    ["+methods.kl._target_=kl_to_average.KL", "+methods.prior._target_=learnt_prior.Prior"],
    ["+probes.linear._target_=linear_probe.LinearProbe", "training.snapshot_every=2"],
    ["recipe=faithful"],
]


@pytest.mark.slow
@pytest.mark.parametrize("draw", range(DRAWS))
def test_a_drawn_combination_works_or_is_refused(draw, study, outputs):
    inputs = np.array([(a, b) for a in range(4) for b in range(4)])
    images = np.random.default_rng(0).random((16, 1, 2, 2))
    np.savez("images.npz", features=images, attributes=inputs)
    splits = ["train"] * 11 + ["test", "far", "train", "test", "train"]
    rows = (f"{a},{b},{split}\n" for (a, b), split in zip(inputs, splits, strict=True))
    (study / "objects.csv").write_text("a1,a2,split\n" + "".join(rows))
    chance = random.Random(draw)
    chosen = [chance.choice(options) for options in FEATURES if chance.random() < 0.3]
    if "game.data=images.npz" in chosen and FEATURES[6][0] not in chosen:
        chosen += FEATURES[6]
    words = " ".join(["training.max_steps=6", *chosen])
    if "FIRST" in words:
        words = words.replace("FIRST", str(train("training.max_steps=1 outputs=first").path))
    try:
        calm, refusal = train(f"{words} outputs=calm"), None
    except lewis_hydra.UserError as error:
        refusal = f"{words}: {error}"
    if refusal:
        assert not list(study.glob("calm/runs/*")) and " raised " not in refusal, refusal
        assert re.search(r": .*(game|agent|training|population|estimator|language)[.= ]", refusal)
        return
    assert fingerprint(train_with_kills(words, (2, 4)).path) == fingerprint(calm.path), words
    loaded = lewis_hydra.load_run(calm.id, outputs, trust_code=True)
    shown = images if "images" in words else inputs
    assert np.array_equal(loaded.speak(shown), calm.speak(shown))
    assert len(lewis_hydra.load_results()) == 1
