"""Methods, probes and the other places for a user's class in a step."""

from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

from examples.kl_to_average import KL, LearntBaseline
from examples.learnt_prior import Prior
from examples.linear_probe import LinearProbe
from lewis_hydra.errors import UserError
from tests.support.games import (
    LEAVE_ONE_OUT,
    REFERENCE,
    advance,
    backward,
    gradients,
    relative_error,
    trainer_with,
)

GUMBEL = {"estimator.name": "gumbel"}
VARIABLE = {"channel.variable": True}
ENUMERABLE = REFERENCE | {
    "game.i_val": 2,
    "channel.c_voc": 3,
    "channel.c_len": 2,
    "agent.hidden": 4,
    "estimator.entropy_weight": 0.0,
    "training.epoch_repeats": 50_000,
}
PRICES = torch.tensor([[0.0, 3.0, -1.0], [2.0, 0.0, 1.0]])  # of each symbol at each position


class Pricing:
    def cost(self, play):
        return (play.message * PRICES).sum(dim=(1, 2))

    def loss(self, play):
        return play.log_probs[:, 0, 1].square()  # the first position's, which nothing sampled sets


def exact_gradient(trainer, objective):
    """Of the expected `objective(symbols, log_probs, task_loss, right)`, over every message."""
    sender, receiver = trainer.agents.values()
    inputs, total = trainer.task.attributes[trainer.task.splits["train"]], 0
    for symbols in product(range(3), repeat=2):
        said, log_probs = torch.eye(3)[list(symbols)].expand(len(inputs), -1, -1), []

        def say(logits, said=said, log_probs=log_probs):
            log_probs.append(logits.log_softmax(dim=1))
            return said[:, len(log_probs) - 1]

        sender(torch.eye(2)[inputs].flatten(1), say)
        log_probs, logits = torch.stack(log_probs, dim=1), receiver(said).transpose(1, 2)
        task_loss = nn.functional.cross_entropy(logits, inputs, reduction="none").mean(dim=1)
        right = (logits.argmax(dim=1) == inputs).all(dim=1)
        chance = (said * log_probs).sum(dim=(1, 2)).exp()
        total = total + (chance * objective(symbols, log_probs, task_loss, right)).mean()
    total.backward()
    return gradients(trainer)


def check_mean_gradient(keys, own, objective, roles=("sender", "receiver")):
    keys = ENUMERABLE | keys
    keys["training.batch_size"] = 120_000 // keys.get("estimator.messages_per_input", 1)
    sampled, enumerated = trainer_with(keys, own=own), trainer_with(keys)
    for trainer in (sampled, enumerated):  # so that messages differ in cost, and in likelihood
        for agent in trainer.agents.values():
            agent.head.weight.data *= 6
    backward(sampled)
    ours, exact = gradients(sampled), exact_gradient(enumerated, objective)
    for role in roles:
        names = [name for name in exact if name.startswith(role)]
        flat = [torch.cat([each[name].flatten() for name in names]) for each in (ours, exact)]
        assert relative_error(*flat) < 0.05, role


@pytest.mark.parametrize("baseline", [{}, LEAVE_ONE_OUT])
def test_a_cost_and_a_loss_give_the_exact_gradient_on_average(baseline):
    def objective(symbols, log_probs, task_loss, _):
        price = PRICES[0, symbols[0]] + PRICES[1, symbols[1]]
        return task_loss + price + log_probs[:, 0, 1].square()

    check_mean_gradient(baseline, {"methods.prices": Pricing}, objective)


def test_a_uniform_prior_is_a_bonus_on_the_entropy_of_the_whole_message():
    def uniform_prior():
        prior = Prior(c_voc=3, beta=2.0)
        nn.init.zeros_(prior.head.weight), nn.init.zeros_(prior.head.bias)
        return prior

    def objective(symbols, log_probs, task_loss, _):  # the mean of -log p is the entropy
        return task_loss + 2.0 * (log_probs[:, 0, symbols[0]] + log_probs[:, 1, symbols[1]])

    check_mean_gradient(LEAVE_ONE_OUT, {"methods.prior": uniform_prior}, objective)


def test_a_reward_of_0_or_1_has_sender_follow_the_accuracy():
    keys = LEAVE_ONE_OUT | {"estimator.reward": "accuracy"}
    check_mean_gradient(keys, {}, lambda *given: -given[3].float(), ["sender"])
    check_mean_gradient(keys, {}, lambda *given: given[2], ["receiver"])


def test_a_users_estimator_with_a_learnt_baseline_is_unbiased():
    def estimator():
        own = LearntBaseline(4)
        own.predict[-1].bias.data += 1  # near the mean cost, or the mean would need more rows
        return own

    check_mean_gradient({}, {"estimator.custom": estimator}, lambda *given: given[2])


class StraightThrough:
    def choose(self, log_probs):
        probs = log_probs.exp()
        return torch.distributions.OneHotCategorical(probs).sample() + probs - probs.detach()


class AgainstZero:
    def cost(self, play):
        return 3 * play.message[:, :, 0].sum(dim=1)


@pytest.mark.parametrize(
    ("keys", "own"),
    [
        ({}, {}),
        (LEAVE_ONE_OUT | {"estimator.heat": 0.7, "optimizer.name": "soap"}, {}),
        (GUMBEL, {}),
        (GUMBEL | {"estimator.hard": False}, {}),
        ({}, {"estimator.custom": StraightThrough}),
        ({"population.senders": 2}, {}),
    ],
)
def test_a_cost_changes_the_language_under_every_estimator(keys, own):
    keys = keys | {"optimizer.lr": 0.02, "training.eval_every": 15, "channel.c_len": 2}
    trainer = trainer_with(keys, own=own | {"methods.zero": AgainstZero})
    first, _, last = (row["cost_zero"] for row in advance(trainer, 45))
    assert last < 0.3 * first


def test_a_method_that_does_nothing_changes_nothing():
    class Idle:
        def loss(self, play):
            return None

        def cost(self, play):
            return torch.zeros_like(play.weight)

    keys = REFERENCE | {"training.eval_every": 2}
    idle = advance(trainer_with(keys, own={"methods.a": Idle}), 4)
    assert idle == [row | {"loss_a": 0, "cost_a": 0} for row in advance(trainer_with(keys), 4)]


def test_a_method_sees_the_round_as_documented():
    seen = []

    class Watcher:
        def setup(self, sender, receiver):
            seen.append(("setup", sender, receiver))

        def after_step(self, play):
            seen.append(play)

        def cost(self, play):
            torch.testing.assert_close(play.replay(play.sender), play.log_probs)

    keys = VARIABLE | LEAVE_ONE_OUT | {"channel.noise": 0.5, "agent.reset_receiver_every": 2}
    trainer = trainer_with(keys, own={"methods.watcher": Watcher})
    advance(trainer, 3)
    setup, first, second, again, play = seen
    assert setup == again == ("setup", *trainer.agents.values())
    assert [each.step for each in (first, second, play)] == [0, 1, 2]
    assert play.message.shape == play.log_probs.shape == play.heard.shape == (256, 3, 6)
    assert play.inputs.shape == (256, 8) and play.task_loss.shape == play.weight.shape == (256,)
    ends = [[*row, 5].index(5) for row in play.symbols.tolist()]
    assert play.spoken.tolist() == [[p <= end for p in range(3)] for end in ends]
    assert not play.message[~play.spoken].any() and not torch.equal(play.heard, play.message)


def test_a_methods_parameters_are_trained_and_its_copies_do_not_decay():
    class Holder(nn.Module):
        def setup(self, sender, receiver):
            self.sender, self.copy = sender, deepcopy(sender)
            self.guess = nn.Parameter(torch.zeros(()))

        def loss(self, play):
            return (self.guess - 1).square()

    keys = REFERENCE | {"optimizer.name": "soap", "optimizer.weight_decay": 1.0}
    plain = trainer_with(keys)
    start = deepcopy(plain.agents["sender"].state_dict())
    advance(plain, 5)
    advance(trainer := trainer_with(keys, own={"methods.holder": Holder}), 5)
    holder = trainer.user_objects["methods.holder"]
    assert holder.guess.item() == pytest.approx(5 * 0.001, rel=0.01)  # five steps of Adam
    torch.testing.assert_close(holder.copy.state_dict(), start, rtol=0, atol=1e-7)
    torch.testing.assert_close(trainer.agents.state_dict(), plain.agents.state_dict())


class Counting:
    """State in plain attributes, of a class that is no module."""

    def __init__(self):
        self.steps, self.recent = 0, []

    def setup(self, sender, receiver):
        self.old = deepcopy(sender).requires_grad_(False)

    def cost(self, play):
        surprise = (play.message * play.replay(self.old)).sum(dim=(1, 2))
        return 0.1 * self.steps * surprise + sum(self.recent, 0) * play.message[:, 0, 0]

    def after_step(self, play):
        self.steps, self.recent = self.steps + 1, [*self.recent[-1:], play.task_loss.mean()]
        if self.steps % 3 == 0:
            self.old.load_state_dict(play.sender.state_dict())


@pytest.mark.parametrize("optimizer", ["soap", torch.optim.RMSprop])
def test_all_that_a_users_objects_hold_resumes_exactly(optimizer):
    own = {"methods.kl": KL, "methods.prior": lambda: Prior(5), "methods.counting": Counting}
    own |= {
        "estimator.custom": lambda: LearntBaseline(8),
        "channel.custom": lambda: nn.Dropout(0.2),
    }
    keys = REFERENCE | {"training.eval_every": 3, "agent.reset_receiver_every": 8}
    if optimizer == "soap":
        keys["optimizer.name"] = "soap"
    else:
        own["optimizer.custom"] = optimizer
    expected = advance(whole := trainer_with(keys, own=own), 12)
    rows = advance(first := trainer_with(keys, own=own), 5)
    state = deepcopy(first.state_dict())
    (second := trainer_with(keys, own=own)).load_state_dict(*state)
    assert rows + advance(second, 7) == expected
    torch.testing.assert_close(
        second.agents.state_dict(), whole.agents.state_dict(), rtol=0, atol=0
    )


def test_the_kl_examples_copy_is_the_moving_average():
    trainer = trainer_with(REFERENCE, own={"methods.kl": lambda: KL(decay=0.7)})
    average = trainer.agents["sender"].embedding.detach().clone()
    for _ in range(4):
        advance(trainer, 1)
        average = 0.7 * average + 0.3 * trainer.agents["sender"].embedding.detach()
    torch.testing.assert_close(trainer.user_objects["methods.kl"].average.embedding, average)


def test_a_method_with_a_setup_is_refused_in_a_population():
    with pytest.raises(UserError, match=r"methods.kl .*KL.setup, line \d+.*population.senders"):
        trainer_with({"population.senders": 2}, own={"methods.kl": KL})


def test_a_probe_that_meddles_changes_nothing():
    class Meddler:
        def __init__(self):
            self.start = torch.rand(3)

        def measure(self, play):
            play.sender.embedding.data.zero_(), np.random.rand()
            play.receiver(play.message).sum().backward()
            return {"chance": torch.rand(())}

    keys = {"training.eval_every": 2, "training.order": "random"}
    expected = advance(plain := trainer_with(keys), 6)
    rows = advance(probed := trainer_with(keys, own={"probes.meddler": Meddler}), 6)
    assert len({row.pop("metric_chance") for row in rows}) == 3 and rows == expected
    torch.testing.assert_close(
        probed.agents.state_dict(), plain.agents.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize(
    "keys", [{}, VARIABLE, {"game.name": "discrimination", "game.candidates": 2}]
)
def test_a_probe_gets_the_greedy_language_and_the_states_behind_it(keys):
    seen = []

    class Keeper:
        def measure(self, play):
            seen.extend([play, play.on("test")])
            return {}

    keys = keys | {"training.eval_every": 1, "channel.noise": 0.5, "seed": 3}
    advance(trainer := trainer_with(keys, own={"probes.keeper": Keeper}), 1)
    sender, receiver = trainer.agents.values()
    for play, split in zip(seen, ("train", "test"), strict=True):
        items = trainer.task.splits[split]
        assert torch.equal(
            play.symbols, trainer.evaluator.speak(sender, trainer.task.deal(items, split))
        )
        assert torch.equal(play.heard, play.message)
        assert torch.equal(play.attributes, trainer.task.attributes[items])
        last = play.log_probs[torch.arange(len(items)), play.spoken.sum(dim=1) - 1]
        torch.testing.assert_close(sender.head(play.sender_state).log_softmax(dim=1), last)
        torch.testing.assert_close(receiver.read(play.message)[-1], play.receiver_state)


def test_the_linear_probe_reads_what_receiver_has_learnt():
    keys = LEAVE_ONE_OUT | {"optimizer.lr": 0.02, "training.eval_every": 150, "agent.hidden": 32}
    (row,) = advance(trainer_with(keys, own={"probes.linear": lambda: LinearProbe(4)}), 150)
    assert row["metric_probe_acc"] >= row["train_acc"] > 0.5


def test_a_users_optimizer_is_pytorchs_own_at_each_agents_rate():
    keys = REFERENCE | {"optimizer.sender_lr": 0.05, "optimizer.weight_decay": 0.5}
    ours = trainer_with(keys, own={"optimizer.custom": torch.optim.RMSprop})
    theirs = trainer_with(keys)
    sender, receiver = theirs.agents.values()
    groups = [{"params": sender.parameters(), "lr": 0.05}, {"params": receiver.parameters()}]
    optimizer = torch.optim.RMSprop(groups, lr=0.001)
    for step in range(3):
        batch, _, outcome = backward(theirs, step=step)
        ours.learn(ours.agents.turn(step), batch)
        optimizer.step(), optimizer.zero_grad(set_to_none=False)
        theirs.estimator.observe(batch.weight @ outcome.cost)
    torch.testing.assert_close(ours.agents.state_dict(), theirs.agents.state_dict())


@pytest.mark.parametrize("keys", [{}, {"optimizer.clip_norm": 0.01}])
def test_each_agent_moves_by_its_rate_times_the_clipped_gradient(keys):
    keys = keys | {"optimizer.name": "sgd", "optimizer.lr": 1.0, "optimizer.receiver_lr": 3.0}
    ours, theirs = trainer_with(keys), trainer_with(keys)
    batch, _, _ = backward(theirs)
    ours.learn(ours.agents.turn(0), batch)
    norm = torch.cat([gradient.flatten() for gradient in gradients(theirs).values()]).norm()
    scale = keys.get("optimizer.clip_norm", norm) / norm
    for name, p in theirs.agents.named_parameters():
        rate = 3.0 if name.startswith("receiver") else 1.0
        torch.testing.assert_close(ours.agents.get_parameter(name), p - rate * scale * p.grad)


def test_relaxed_symbols_are_sent_as_they_are():
    trainer = trainer_with(GUMBEL | {"estimator.hard": False})
    message = trainer.step.play(trainer.agents.turn(0), trainer.batches.draw(0)).message
    assert 0 < message.min() < message.max() < 1
    torch.testing.assert_close(message.sum(dim=2), torch.ones(64, 3))
