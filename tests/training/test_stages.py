"""Stages, given languages and starting weights, in whole runs."""

import shutil

import numpy as np
import pytest
import torch

import lewis_hydra
from tests.support.commands import fingerprint
from tests.support.training import train, train_with_kills

pytestmark = pytest.mark.usefixtures("study")

INPUTS = np.array([(a, b) for a in range(4) for b in range(4)])
GIVEN = np.stack([INPUTS[:, 1], INPUTS[:, 0], INPUTS.sum(axis=1) % 4], axis=1)
SHORT = "training.max_steps=6"


def same(one, other):
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def test_imitation_teaches_both_agents_and_the_history_names_the_stages():
    stages = "[{name:learn,steps:120,imitate:given.csv},{steps:5}]"
    run = train(
        f"training.stages={stages} training.eval_every=50 training.snapshot_every=120 "
        "game.test_fraction=0 agent.hidden=32"
    )
    assert [(row["stage"], row["step"]) for row in run.history] == [
        ("learn", 50),
        ("learn", 100),
        ("learn", 120),
        ("stage2", 125),
    ]
    taught = lewis_hydra.load_run(run.id, step=120)
    assert np.array_equal(taught.speak(INPUTS), GIVEN)
    assert np.array_equal(taught.listen(GIVEN), INPUTS)
    assert run.history[2]["topsim"] is not None and not same(taught.sender, run.sender)


def test_a_stage_freezes_renews_and_changes_keys_for_its_own_steps_only():
    stages = (
        "[{steps:3,frozen:[sender]},{steps:3,frozen:[sender,receiver],renew:[receiver]},"
        "{steps:3,optimizer:{lr:1e-12}},{steps:3,optimizer.receiver_lr:1e-12}]"
    )
    run = train(f"training.stages={stages} training.snapshot_every=3")
    start, first, second, third = (lewis_hydra.load_run(run.id, step=s) for s in (0, 3, 6, 9))

    def moved(role, one, other):
        return (getattr(one, role).embedding - getattr(other, role).embedding).abs().max().item()

    assert same(start.sender, second.sender) and 0 < moved("receiver", start, first) < 0.5
    assert moved("receiver", first, second) > 1
    assert max(moved("sender", second, third), moved("receiver", second, run)) < 1e-6
    assert moved("sender", third, run) > 1e-3


def test_one_stage_without_a_length_is_the_plain_run():
    plain, staged = train(SHORT), train(f"{SHORT} training.stages=[{{steps:null}}]")
    assert fingerprint(plain.path)[2:] == fingerprint(staged.path)[2:]


def test_a_stage_ends_early_only_by_a_rule_of_its_own():
    stages = "[{steps:300,training.stop_acc:0.3},{steps:30}]"
    run = train(f"training.stages={stages} training.eval_every=10")
    first = [row for row in run.history if row["stage"] == "stage1"]
    assert [row["train_acc"] > 0.3 for row in first] == [False] * (len(first) - 1) + [True]
    assert run.result["steps"] == first[-1]["step"] + 30 < 330


@pytest.mark.parametrize("more", ["", "+methods.kl._target_=kl_to_average.KL"])
def test_a_run_killed_at_and_between_boundaries_resumes_exactly(more):
    stages = (
        "[{steps:3,imitate:given.csv},{steps:4,channel.noise:0.3,frozen:[receiver]},"
        "{steps:4,renew:[sender],training.batch_size:8}]"
    )
    words = f"training.stages={stages} {more}"
    calm = train(f"{words} outputs=calm")
    assert fingerprint(train_with_kills(words, (2, 4, 6, 10, 12)).path) == fingerprint(calm.path)


def test_a_method_is_set_up_with_the_agents_that_imitation_has_left():
    stages = "[{steps:30,imitate:given.csv},{steps:1}]"
    run = train(f"training.stages={stages} +methods.kl._target_=kl_to_average.KL")
    assert run.history[-2]["loss_kl"] is None
    assert abs(run.history[-1]["loss_kl"]) < 1e-6  # the copy is not computed by the same kernels


def test_a_language_enters_the_id_by_its_content_and_outlives_its_file(study):
    run = train(f"{SHORT} language=given.csv")
    text = (study / "given.csv").read_text()
    (study / "same.tsv").write_text(text.replace(",", "\t"))
    (study / "other.csv").write_text(text.replace("0,0,0 0 0", "0,0,4 0 0"))
    ids = [train(f"{SHORT} language={name}").id for name in ("same.tsv", "other.csv")]
    assert ids[0] == run.id != ids[1]
    for name in ("given.csv", "same.tsv"):
        (study / name).unlink()
    loaded = lewis_hydra.load_run(run.id)
    assert np.array_equal(loaded.speak(INPUTS), GIVEN) and loaded.result["learning_speed"] >= 0


def test_a_language_from_a_file_is_learnt_as_its_parents_would_be(study):
    parent = train(f"{SHORT} game.test_fraction=0")
    shutil.copy(parent.path / "language.csv", study / "parents.csv")
    learner = train(f"{SHORT} parent='{parent.id}'")
    from_file = train(f"{SHORT} game.test_fraction=0 language=parents.csv")
    assert fingerprint(from_file.path)[1:] == fingerprint(learner.path)[1:]


def test_starting_weights_enter_the_id_by_their_content_and_outlive_their_run():
    first, second = train(SHORT), train(f"{SHORT} seed=1")
    words = f"{SHORT} training.frozen=[sender] training.snapshot_every=9 agent.sender_from="
    run = train(f"{words}'{first.id}' agent.receiver_from='{second.id}'")
    by_path = train(f"{words}{first.path} agent.receiver_from='{second.id[:8]}'")
    assert by_path.id == run.id != train(f"{words}'{second.id}'").id
    sender, receiver = first.sender, second.receiver
    shutil.rmtree(first.path), shutil.rmtree(second.path)
    assert same(lewis_hydra.load_run(run.id).sender, sender)
    assert same(lewis_hydra.load_run(run.id, step=0).receiver, receiver)
    assert not same(run.receiver, receiver)


def test_weights_that_do_not_fit_are_refused():
    words = f"{SHORT} agent.sender_from='{train(SHORT).id}'"
    with pytest.raises(lewis_hydra.UserError, match=r"does not fit.*\[12, 8\].*\[9, 8\]"):
        train(f"{words} agent.hidden=9")


def test_a_frozen_agents_batch_norm_is_frozen_too():
    words = f"{SHORT} training.frozen=[sender] training.snapshot_every=9"
    run = train(f"{words} +agent.encoder._target_=own_classes.Encoder")
    assert same(run.sender, lewis_hydra.load_run(run.id, step=0, trust_code=True).sender)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("training.stages=[{name:a}]", "stage 1 of training.stages needs `steps`"),
        ("training.stages=[{steps:0}]", "steps must be at least 1"),
        ("training.stages=[{steps:many}]", "steps cannot be 'many'"),
        ("training.stages=[{steps:1},{steps:1,frozn:[sender]}]", "stage 2.*mean frozen"),
        ("training.stages=[{steps:1,agent.hidden:3}]", "cannot set agent.hidden"),
        ("training.stages=[{steps:1,channel.noise:2}]", "stage 1.*noise must be at most 1"),
        ("training.stages=[{steps:1,renew:[speaker]}]", r"renew takes \[sender\]"),
        ("training.stages=[{steps:1,imitate:absent.csv}]", "imitate=absent.csv"),
        ("training.stages=[{steps:1}] population.generations=2", "population.generations"),
        ("training.stages=[{steps:1,renew:[sender]}] language=given.csv", "no stage can"),
        ("training.frozen=[both]", r"training.frozen takes \[sender\]"),
        ("language=given.csv game.i_val=5", "no message for 9 of the game's 25 inputs"),
        ("language=given.csv channel.c_voc=3", "symbols"),
        ("language=given.csv channel.c_len=2", "c_len"),
        ("agent.sender_from=abc", "agent.sender_from=abc: no run matches"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name(words, message, outputs):
    with pytest.raises(lewis_hydra.UserError, match=message):
        train(words)
    assert not list(outputs.glob("runs/*"))
