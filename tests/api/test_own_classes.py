"""A user's methods, probes, agents and noise in whole runs, and the mistakes that are named."""

import numpy as np
import pytest
import torch

import lewis_hydra
from tests.support.commands import fingerprint
from tests.support.training import train, train_with_kills

pytestmark = pytest.mark.usefixtures("study")

SHORT = "training.max_steps=6"
KL = "+methods.kl._target_=kl_to_average.KL"
PROBE = "+probes.linear._target_=linear_probe.LinearProbe"
FAULTY = "+methods.mine._target_=own_classes.Faulty +methods.mine.fault="
IN_LOSS = r"methods.mine \(own_classes.Faulty.loss, line 16\) "


def test_the_examples_work_together_and_resume_bit_for_bit():
    words = (
        f"training.max_steps=9 {KL} {PROBE} +methods.prior._target_=learnt_prior.Prior "
        "+estimator.custom._target_=kl_to_average.LearntBaseline estimator.reward=accuracy "
        "+optimizer.custom._target_=torch.optim.RMSprop +optimizer.custom.momentum=0.5"
    )
    calm = train(f"{words} outputs=calm")
    assert fingerprint(train_with_kills(words, (4, 7)).path) == fingerprint(calm.path)
    columns = {"loss_kl", "loss_prior", "cost_prior", "loss_estimator", "metric_probe_acc_test"}
    assert all(columns <= row.keys() for row in calm.history)
    assert columns <= set(lewis_hydra.load_results("calm").columns)


@pytest.mark.parametrize("recipe", ["paper training.batch_size=32", "fast"])
def test_a_method_acts_under_the_other_recipes(recipe):
    plain, changed = (train(f"recipe={recipe} {SHORT} {more}") for more in ("", KL))
    assert changed.history[-1]["loss_kl"] > 0 and changed.id != plain.id
    assert not torch.allclose(changed.sender.embedding, plain.sender.embedding)


def test_a_run_with_a_probe_and_snapshots_has_the_id_and_the_bits_of_one_without():
    plain = train(f"{SHORT} outputs=plain")
    probed = train(f"{SHORT} {PROBE} training.snapshot_every=2")
    assert probed.id == plain.id and fingerprint(probed.path)[2:] == fingerprint(plain.path)[2:]
    assert probed.result["provenance"]["path"] == "shared"
    assert 0 < probed.result["extra"]["probe_acc"] <= 1


def test_no_method_and_a_method_set_to_null_are_one_run():
    assert train(f"{SHORT} +methods.kl=null").id == train(SHORT).id


def test_a_snapshot_is_the_run_that_stopped_there():
    run = train_with_kills("training.max_steps=7 training.snapshot_every=2", (3,))
    short = train("training.max_steps=4 outputs=short")
    kept = lewis_hydra.load_run(run.id, step=4)
    torch.testing.assert_close(kept.sender.state_dict(), short.sender.state_dict(), rtol=0, atol=0)
    assert lewis_hydra.load_run(run.id, step=0).step == 0
    with pytest.raises(lewis_hydra.UserError, match=r"no snapshot at step 3\. It has 0, 2, 4, 6"):
        lewis_hydra.load_run(run.id, step=3)
    (run.path / "snapshots/4.safetensors").replace(run.path / "snapshots/2.safetensors")
    with pytest.raises(lewis_hydra.UserError, match="is damaged"):
        lewis_hydra.load_run(run.id, step=2)


@pytest.mark.parametrize("words", ["", "channel=variable channel.c_voc=2 channel.c_len=5 seed=1"])
def test_the_probabilities_are_senders_along_its_greedy_message(words):
    run, inputs = train(f"{SHORT} {words}"), np.array([[0, 1], [3, 2], [2, 2]])
    chances, said = run.probabilities(inputs), run.speak(inputs)
    symbols = chances.shape[2]
    assert chances.shape[:2] == said.shape and np.allclose(chances.sum(axis=2), 1)
    assert np.array_equal(chances.argmax(axis=2), said % symbols)
    first = []

    def say(logits):
        first.append(logits.softmax(dim=1).detach())
        return torch.eye(symbols)[logits.argmax(dim=1)]

    run.sender(torch.eye(4)[inputs].flatten(1), say)
    assert np.allclose(chances[:, 0], first[0]) and not run.receiver.training


@pytest.mark.parametrize("game", ["", "game=discrimination channel=variable"])
def test_a_subclass_of_our_agents_gets_the_keys_of_ours(game):
    words = f"{SHORT} {game} optimizer=adamw training.path=reference agent.sender_hidden=7"
    own = "+agent.sender._target_=own_classes.SameSender"
    own += " +agent.receiver._target_=own_classes.SameReceiver"
    ours, theirs = train(words), train(f"{words} {own}")
    assert [row["loss"] for row in theirs.history] == pytest.approx(
        [row["loss"] for row in ours.history], rel=1e-4
    )
    assert theirs.sender.head.in_features == 7


def test_a_module_in_evaluation_mode_stays_in_it():
    run = train(f"{SHORT} +agent.sender._target_=own_classes.Wrapped")
    assert run.sender.norm.num_batches_tracked == 0


def test_accuracy_is_reported_through_the_noise_too():
    run = train("channel.noise=0.3 training.max_steps=150 training.eval_every=50")
    inputs = np.loadtxt(run.path / "language.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    inputs = np.repeat(inputs.astype(int), 500, axis=0)
    said, random = run.speak(inputs), np.random.default_rng(0)
    heard = np.where(random.random(said.shape) < 0.3, random.integers(5, size=said.shape), said)
    expected = (run.listen(heard) == inputs).all(axis=1).mean()
    assert run.result["train_acc_noisy"] == pytest.approx(expected, abs=0.03)
    assert run.result["train_acc_noisy"] < run.result["train_acc"] - 0.1


def test_a_users_noise_reaches_receiver_in_training_and_in_the_noisy_accuracy():
    words = "+channel.custom._target_=own_classes.Erase +channel.custom.chance=1"
    run = train(f"training.max_steps=60 training.eval_every=30 {words}")
    assert run.history[-1]["cost"] > 1.3  # log 4 is 1.39
    assert run.result["train_acc_noisy"] <= 1 / 14 + 1e-9  # it gives one answer to everything


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            FAULTY + "shape",
            IN_LOSS + r"must return a number or \[batch\], here \[128\], not \[128, 3, 5\]",
        ),
        (FAULTY + "detached", IN_LOSS + "returned a Tensor with no gradient"),
        (FAULTY + "undefined", IN_LOSS + "returned NaN or infinity at step 0"),
        (FAULTY + "cost", r"Faulty.cost, line \d+\) must return \[batch\], here \[128\], not \[\]"),
        (
            FAULTY + "attribute",
            r"own_classes.Faulty\) raised AttributeError at line 19.*logprobs.*help play",
        ),
        (FAULTY + "stream", "`recent`, a StringIO, changes but cannot be saved"),
        (FAULTY + "untrained", "`layer` gets a gradient, but would never be trained"),
        (FAULTY + "none +methods.mine.size=3", "unexpected keyword argument 'size'"),
        ("+methods.a._target_=own_classes.Misspelt", r"after_steps, line \d+.*mean `after_step`"),
        ("+methods.a._target_=own_classes.Encoder", "has none of setup, loss"),
        ("+methods._target_=own_classes.Misspelt", "needs a name"),
        ("+probes.a._target_=own_classes.ProbeWithLoss", "loss, line .* is never called"),
        ("+probes.a._target_=own_classes.Wordy", r"one number for 'states', not \[14, 12\]"),
        ("+channel.custom._target_=own_classes.Shorten", r"given \[7, 3, 5\].*not \[7, 2, 5\]"),
        ("+agent.encoder._target_=own_classes.Jitter", "must be a torch.nn.Module"),
        ("+optimizer.custom._target_=torch.optim.SGD +optimizer.custom.lr=1", "set optimizer.lr"),
        ("estimator=gumbel estimator.reward=accuracy", "needs REINFORCE"),
        (
            "agent.receiver_cell=ffn +agent.receiver._target_=own_classes.SameReceiver",
            "receiver_cell=ffn cannot be combined with an agent.receiver",
        ),
        ("estimator.hard=false", "needs estimator=gumbel"),
        (f"{KL} training.path=static", "cannot play methods"),
        (
            "+agent.sender._target_=own_classes.Wrapped +agent.sender.returns_loss=true",
            "returns a loss.*methods.NAME",
        ),
    ],
)
def test_a_mistake_is_named_when_the_launch_is_planned(words, message, outputs):
    with pytest.raises(lewis_hydra.UserError, match=message):
        train(f"{SHORT} {words}")
    assert not list(outputs.glob("runs/*"))


def test_a_later_mistake_fails_the_run_with_the_class_and_its_line():
    with pytest.raises(lewis_hydra.UserError, match=IN_LOSS + "returned NaN or infinity at step 3"):
        train(f"{SHORT} {FAULTY}late")
