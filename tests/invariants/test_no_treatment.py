"""A treatment that does nothing changes nothing."""

from tests.invariants.draws import assert_same, drawn, numbers, weights

# Each with the features whose place it would take.
TREATMENTS = {
    "view": ("+game.view._target_=users.Unchanged", ["view"]),
    "channel": ("+channel.custom._target_=users.Unchanged", ["noise"]),
    "sender": ("+agent.sender._target_=users.SameSender", ["sender"]),
    "receiver": ("+agent.receiver._target_=users.SameReceiver", ["receiver"]),
    "loss": ("+methods.idle._target_=users.NoLoss", []),
    "cost": ("+methods.idle._target_=users.NoCost", []),
    "after_step": ("+methods.idle._target_=users.Onlooker", []),
    "probe": ("+probes.idle._target_=users.Certainty", ["measure"]),
    "metric": ("+metrics.extra.idle._target_=users.sampled_length metrics.every=1", ["measure"]),
    "snapshots": ("training.snapshot_every=1 training.checkpoint_seconds=0", ["measure"]),
    "one stage": ("training.stages=[{steps:null}]", ["stages"]),
}
# The CPU engine computes an agent in another way for these, as tests/engines checks.
ROUNDED_OTHERWISE = ("+game.view", "+channel.custom")


def assert_no_effect(control, treated):
    """The treated run may report more, but nothing else."""
    assert_same(weights(control), {name: weights(treated)[name] for name in weights(control)})
    reported = {name: value for name, value in numbers(control).items() if name != "result: extra"}
    assert_same(reported, {name: numbers(treated).get(name) for name in reported})


def engine(run):
    return run.result["provenance"]["path"]


@drawn(1, each=TREATMENTS, usually=["view", "sender", "loss", "probe"])
def test_it_keeps_the_bits_on_one_engine(draw, treatment):
    words, replaced = treatment
    draw.exclude(*replaced)
    if words.startswith(ROUNDED_OTHERWISE):
        draw.include("engine", "reference")
    treated = draw.train(words, outputs="treated")
    control = draw.train()
    if engine(control) != engine(treated):
        treated = draw.train(f"{words} training.path=reference", outputs="treated")
        control = draw.train("training.path=reference")
    assert_no_effect(control, treated)


@drawn(1, each={name: TREATMENTS[name] for name in ("view", "receiver")})
def test_it_keeps_the_number_of_trials(draw, treatment):
    words, replaced = treatment
    draw.exclude(*replaced, "receiver", "view", "encoder", "objects", "origin")
    draw.include("recipe", "faithful")
    draw.include("task", "candidates=3$")
    reference = "training.path=reference"
    assert_no_effect(draw.train(reference), draw.train(f"{reference} {words}"))


@drawn(1, each={name: TREATMENTS[name] for name in ("channel", "sender", "loss")}, usually=["loss"])
def test_it_keeps_the_precision_of_wide_agents(draw, treatment):
    words, replaced = treatment
    draw.exclude(*replaced, "cell", "population", "engine", "sender", "receiver", "estimator")
    wide = "agent.hidden=256 optimizer.name=adam training.max_steps=1"
    treated = draw.train(f"{wide} {words}")
    assert treated.result["precision"] == draw.train(wide).result["precision"]
