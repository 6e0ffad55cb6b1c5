"""The features from which the invariants' tests draw their runs. A new feature adds one row.

A run takes at most one option of each row, and a later row's key replaces an earlier one's. The
options need not go together, since a launch may refuse a draw by naming a key. The classes are in
`users.py`, and `files.py` writes the files. FIRST stands for a finished run of the same draw.
"""

from typing import NamedTuple


class Feature(NamedTuple):
    chance: float  # that a run has it
    options: list[str]


def feature(*options, chance=0.15):
    return Feature(chance, list(options))


TINY = (
    "recipe=robust channel.c_voc=5 channel.c_len=3 agent.hidden=12 training.batch_size=16 "
    "training.eval_every=3 training.max_steps=6 wandb.mode=disabled device=cpu"
)

FEATURES = {
    "recipe": feature(
        "recipe=faithful", "recipe=faithful", "recipe=fast", "recipe=paper", chance=0.7
    ),
    "task": feature(
        "game=discrimination game.candidates=3",
        "game=discrimination game.candidates=2 game.test_candidates=4",
        "game=discrimination game.candidates=3 game.shared_attributes=1",
        "game=discrimination game.candidates=3 game.distractors=batch",
        "game=discrimination game.candidates=3 game.sender_sees=candidates",
        "+game.task._target_=users.Scenes",
        "+game.task._target_=users.RandomSums",
        "+game.task._target_=users.NearEnough",
        "+game.task._target_=users.WhichIsLarger",
        chance=0.55,
    ),
    "objects": feature(
        "game.values=[3,4]",
        "game.sample=13",
        "game.split=released game.test_fraction=0.25",
        "game.data=objects.csv",
        "game.data=repeats.csv",
        "game.data=features.npz",
        "game.data=images.npz +agent.encoder._target_=users.Encoder",
        chance=0.4,
    ),
    "split": feature(
        "game.split_seed=3", "game.validation_fraction=0.15", "game.test_fraction=0.25"
    ),
    "frequencies": feature("game.frequencies=zipf"),
    "length": feature("channel.variable=true", "channel.variable=true channel.length_cost=0.1"),
    "noise": feature("channel.noise=0.2", "+channel.custom._target_=users.Erasures"),
    "cell": feature(
        "agent.cell=lstm",
        "agent.cell=rnn",
        "agent.cell=transformer",
        "agent.layers=2",
        "agent.receiver_cell=ffn",
        "agent.impatient=true",
        chance=0.25,
    ),
    "sender": feature(
        "+agent.sender._target_=users.WarmingSender",
        "+agent.sender._target_=users.ParallelSender",
    ),
    "receiver": feature("+agent.receiver._target_=users.NoisyReceiver"),
    "dialogue": feature("+agent.dialogue._target_=users.Interview", chance=0.1),
    "signalling": feature("estimator.signalling=1", chance=0.1),
    "encoder": feature("+agent.encoder._target_=users.Encoder", chance=0.1),
    "view": feature("+game.view._target_=users.Jitter"),
    "population": feature(
        "population.senders=2 population.sender_speeds=[1,0.5]",
        "population.senders=3 population.receivers=3 population.pairs=ring",
    ),
    "stages": feature(
        "population.generations=2 population.imitation_steps=2 population.listening_steps=1",
        "training.stages=[{steps:2,imitate:language.csv},{steps:null,optimizer.lr:0.01}]",
        "training.stages=[{name:calm,steps:3},{steps:3,renew:[receiver],channel.noise:0.1}]",
        chance=0.25,
    ),
    "learning": feature(
        "agent.reset_receiver_every=2", "training.frozen=[sender]", "training.frozen=[receiver]"
    ),
    "origin": feature(
        "language=language.csv",
        "parent=FIRST",
        "agent.sender_from=FIRST",
        "agent.receiver_from=FIRST",
        chance=0.2,
    ),
    "estimator": feature(
        "estimator=gumbel",
        "estimator=gumbel estimator.hard=false estimator.final_temperature=0.5",
        "estimator=reinforce",
        "estimator.reward=accuracy",
        "+estimator.custom._target_=users.MedianBaseline",
        chance=0.25,
    ),
    "optimizer": feature(
        "optimizer=sgd",
        "optimizer.sender_lr=0.01",
        "optimizer.clip_norm=0.01",
        "+optimizer.custom._target_=torch.optim.Adagrad",
    ),
    "method": feature(
        "+methods.own._target_=users.RareSymbols",
        "+methods.own._target_=users.Prices",
        "+methods.own._target_=users.PricesFrom +methods.own.path=prices.json",
        "+methods.own._target_=users.Replay",
        "+methods.own._target_=users.NearAverage",
        chance=0.3,
    ),
    "measure": feature(
        "+probes.own._target_=users.Certainty",
        "+metrics.extra.own._target_=users.sampled_length",
        "metrics.more=[ami]",
        "training.snapshot_every=2",
    ),
    "engine": feature("training.path=reference"),
}
