"""Each game's loss against a naive one, example by example, and the parts' own promises."""

from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.nn.functional import cross_entropy

from lewis_hydra.game.agents.sender_receiver import Sender
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Trial
from tests.support.games import (
    LEAVE_ONE_OUT,
    REFERENCE,
    advance,
    backward,
    gradients,
    relative_error,
    trainer_with,
)

VARIABLE = {"channel.variable": True, "channel.c_voc": 2, "channel.c_len": 4}
CHOOSING = {"game.name": "discrimination", "game.candidates": 4}


def one_hots(trainer, item):
    sizes = trainer.config.game.sizes
    return torch.eye(max(sizes))[trainer.task.attributes[item]].flatten()[None]


def naive_sender(trainer, sender, item, uniform):
    """Stops at the end symbol. Returns the symbols, their log-probability and mean entropy."""
    states, previous = (
        sender.cells.start(sender.encoder(one_hots(trainer, item))),
        sender.first_input,
    )
    said, log_prob, entropies = [], 0, []
    for number in uniform:
        chances = sender.head(sender.cells(previous[None], states))[0].softmax(dim=0)
        said.append(int((chances.cumsum(dim=0)[:-1] <= number).sum()))
        log_prob = log_prob + chances[said[-1]].log()
        entropies.append(-(chances * chances.log()).sum())
        if said[-1] == trainer.config.channel.c_voc:
            break
        previous = sender.embedding[said[-1]]
    return said, log_prob, sum(entropies) / len(entropies)


def naive_guess(trainer, receiver, hidden, item, candidates):
    """The cost, and whether it is right."""
    if len(candidates):
        shown = [int(other) for other in candidates if other >= 0]
        keys = [receiver.head.candidate(one_hots(trainer, other))[0].tanh() for other in shown]
        logits = torch.stack([key @ receiver.head.message(hidden)[0] for key in keys])
        target = shown.index(item)
        return cross_entropy(logits, torch.tensor(target)), logits.argmax() == target
    sizes, values = trainer.config.game.sizes, trainer.task.attributes[item]
    logits = [row[:size] for row, size in zip(receiver.head(hidden)[0], sizes, strict=True)]
    pairs = list(zip(logits, values, strict=True))
    cost = sum(cross_entropy(row, value) for row, value in pairs) / len(sizes)
    return cost, all(row.argmax() == value for row, value in pairs)


def naive_loss(trainer, batch):
    channel, (sender, receiver, _) = trainer.config.channel, trainer.agents.turn(0)
    rows = []
    for item, candidates, _, uniform, noise in zip(*batch.tensors(), strict=True):
        said, log_prob, entropy = naive_sender(trainer, sender, int(item), uniform)
        states, guesses = receiver.cells.start(), []
        for symbol, other in zip(said, noise, strict=False):
            heard = other if other >= 0 and symbol != channel.c_voc else symbol
            hidden = receiver.cells(receiver.embedding[heard][None], states)
            guesses.append(naive_guess(trainer, receiver, hidden, int(item), candidates))
        counted = guesses if trainer.config.agent.impatient else guesses[-1:]
        cost, length = (
            sum(c for c, _ in counted) / len(counted),
            len(said) - (channel.c_voc in said),
        )
        rows.append((cost, float(guesses[-1][1]), length, log_prob, entropy))
    weight = batch.weight
    accuracy = sum(w * row[1] for w, row in zip(weight, rows, strict=True)) / weight.sum()
    total = 0
    for share, (cost, _, length, log_prob, entropy) in zip(weight, rows, strict=True):
        charged = cost + channel.length_cost * accuracy**channel.laziness * length
        total = total + share * (charged + charged.detach() * log_prob - 0.5 * entropy)
    return total


@settings(max_examples=40)
@given(
    st.sampled_from([{}, CHOOSING, CHOOSING | {"game.distractors": "batch"}]),
    st.sampled_from(
        [
            {},
            VARIABLE,
            VARIABLE | {"channel.length_cost": 0.3},
            VARIABLE | {"channel.length_cost": 0.3, "channel.laziness": 0.5},
        ]
    ),
    st.fixed_dictionaries(
        {
            "seed": st.integers(0, 99),
            "game.values": st.sampled_from([[7], [2, 3], [4, 2, 3]]),
            "game.frequencies": st.sampled_from(["uniform", "zipf"]),
            "channel.noise": st.sampled_from([0.0, 0.4]),
            "agent.cell": st.sampled_from(["gru", "lstm", "rnn", "transformer"]),
            "agent.impatient": st.booleans(),
            "population.senders": st.integers(1, 2),
        }
    ),
)
def test_the_loss_and_its_gradients_equal_the_naive_ones(task, channel, keys):
    keys = task | channel | keys | REFERENCE | {"training.batch_size": 9}
    ours, naive = trainer_with(keys), trainer_with(keys)
    batch, loss, _ = backward(ours)
    (expected := naive_loss(naive, batch)).backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4, abs=1e-5)
    found = gradients(ours)
    for name, gradient in gradients(naive).items():
        torch.testing.assert_close(found[name], gradient, rtol=1e-3, atol=1e-5, msg=name)


def test_a_transformer_attends_as_pytorchs_causal_layer_does():
    cells = trainer_with({"agent.cell": "transformer"}).agents["receiver"].cells
    (block,) = cells.blocks
    stock = torch.nn.TransformerEncoderLayer(12, 4, 24, 0.0, "gelu", norm_first=True)
    stock.self_attn.in_proj_weight, stock.self_attn.in_proj_bias = block.ask[1].parameters()
    stock.self_attn.out_proj, stock.linear1, stock.linear2 = block.mix, *block.think[1::2]
    tokens, past = torch.randn(5, 2, 12), []
    ours = torch.stack([block(token, past) for token in tokens])
    mask = torch.nn.Transformer.generate_square_subsequent_mask(5)
    torch.testing.assert_close(ours, stock(tokens, mask))


@pytest.mark.parametrize("keys", [{}, {"estimator.name": "gumbel"}, {"agent.receiver_cell": "ffn"}])
def test_nothing_after_the_end_reaches_the_loss(keys):
    trainer = trainer_with(VARIABLE | REFERENCE | keys)
    batch, loss, outcome = backward(trainer)
    ends = outcome.message == 2
    after = (ends.cumsum(dim=1) - ends.int()) > 0
    assert after.any() and ends[after].all()
    batch.sampling[after] = torch.rand_like(batch.sampling[after])
    assert backward(trainer, batch)[1] == loss


@pytest.mark.parametrize("split", ["train", "test"])
def test_fresh_distractors_are_distinct_uniform_and_never_the_target(split):
    task = trainer_with(CHOOSING | {"game.i_val": 8, "game.test_candidates": 5}).task
    deck = task.splits[split]
    trials = [task.deal(deck[:1].expand(2), split).candidates[0] for _ in range(1500)]
    assert {len(row.unique()) for row in trials} == {5 if split == "test" else 4}
    assert all((row == deck[0]).sum() == 1 for row in trials)
    seen = Counter(torch.cat(trials).tolist())
    assert seen.keys() == set(deck.tolist())
    places = Counter(int((row == deck[0]).nonzero()) for row in trials)
    for counts in ([seen[item] for item in deck[1:].tolist()], list(places.values())):
        assert chisquare(counts).pvalue > 1e-4


def test_a_copy_of_the_target_in_the_batch_is_no_distractor():
    keys = CHOOSING | LEAVE_ONE_OUT | {"game.distractors": "batch", "game.candidates": 20}
    batch = trainer_with(keys).batches.draw(0)
    assert ((batch.trial.candidates == batch.items[:, None]).sum(dim=1) == 1).all()
    assert set(batch.trial.candidates.unique().tolist()) == {-1, *batch.items.tolist()}


def test_an_evaluation_can_be_repeated_and_leaves_trainings_numbers_alone():
    trainer = trainer_with(CHOOSING)
    state = torch.get_rng_state()
    assert trainer.evaluator.evaluate(5)[0] == trainer.evaluator.evaluate(5)[0]
    assert torch.equal(state, torch.get_rng_state())


def weights(agent):
    return torch.cat([p.detach().flatten() for p in agent.parameters()])


@pytest.mark.parametrize("path", ["reference", "shared", "static"])
def test_only_those_who_learn_at_a_step_move(path):
    keys = {"population.senders": 3, "population.receivers": 2, "training.path": path}
    keys |= {"population.receiver_speeds": [1.0, 0.4], "optimizer.weight_decay": 0.1}
    trainer = trainer_with(keys)
    for step in range(25):
        before = {agent: weights(agent) for agent in trainer.agents.values()}
        advance(trainer, 1)
        moved = {agent for agent, old in before.items() if not torch.equal(weights(agent), old)}
        assert moved == set(trainer.agents.turn(step).updated)
        assert not any(gradient.any() for gradient in gradients(trainer).values())


def test_pairs_are_uniform_follow_the_seed_and_learn_at_their_speeds():
    keys = {"population.senders": 3, "population.receivers": 2}
    keys |= {"population.receiver_speeds": [1.0, 0.25]}

    def turns(seed):
        agents = trainer_with(keys | {"seed": seed}).agents
        names = {agent: name for name, agent in agents.items()}
        return [
            (names[s], names[r], r in updated) for s, r, updated in map(agents.turn, range(6000))
        ]

    played = turns(0)
    assert played == turns(0) != turns(1)
    pairs = Counter(turn[:2] for turn in played)
    assert len(pairs) == 6 and chisquare(list(pairs.values())).pvalue > 1e-4
    slow = [learns for _, receiver, learns in played if receiver == "receiver2"]
    assert sum(slow) / len(slow) == pytest.approx(0.25, abs=0.03)


def test_accuracy_is_the_mean_over_all_pairs_plain_and_weighted():
    keys = {"population.senders": 2, "population.receivers": 3, "game.frequencies": "zipf"}
    trainer = trainer_with(keys | VARIABLE | {"optimizer.lr": 0.02, "training.eval_every": 60})
    (row,) = advance(trainer, 60)
    game, items = Round(trainer.config, trainer.task), trainer.task.splits["train"]
    right, lengths = torch.zeros(len(items)), torch.zeros(len(items))
    for sender in trainer.agents.senders:
        said = game.speak(sender, trainer.task.inputs_of(items))
        lengths += torch.tensor([[*message, 2].index(2) / 2 for message in said.tolist()])
        for receiver in trainer.agents.receivers:
            guesses = receiver(game.message_of(said)).argmax(dim=2)
            right += (guesses == trainer.task.attributes[items]).all(dim=1) / 6
    chances = 1 / (items + 1) / (1 / (items + 1)).sum()
    assert row["train_acc"] > 0
    for name, values in ("train_acc", right), ("mean_length", lengths):
        expected = [values.mean().item(), (chances @ values).item()]
        assert [row[name], row[f"{name}_weighted"]] == pytest.approx(expected, abs=1e-6)


def test_a_new_generation_starts_afresh_imitates_then_listens_then_plays():
    keys = {"population.generations": 2, "population.imitation_steps": 150, "optimizer.lr": 0.02}
    keys |= {"population.listening_steps": 5, "training.max_steps": 20, "training.eval_every": 10}
    trainer = trainer_with(keys | {"agent.hidden": 32})
    sender, receiver, items = *trainer.agents.values(), trainer.task.splits["train"]
    rows = advance(trainer, 20)
    old_language = trainer.evaluator.speak(sender, Trial.of(items))
    old = [weights(sender), weights(receiver)]

    rows += advance(trainer, 1)
    assert min(map(relative_error, [weights(sender), weights(receiver)], old)) > 0.5
    newborn = weights(receiver)
    rows += advance(trainer, 149)
    assert torch.equal(trainer.evaluator.speak(sender, Trial.of(items)), old_language)
    assert torch.equal(weights(receiver), newborn)
    taught = weights(sender)
    rows += advance(trainer, 5)
    assert torch.equal(weights(sender), taught) and not torch.equal(weights(receiver), newborn)
    rows += advance(trainer, 100)
    assert not torch.equal(weights(sender), taught)
    assert [(r["step"], r["generation"], r["stage"]) for r in rows] == [
        (10, 1, "play"),
        (20, 1, "play"),
        (175, 2, "listen"),
        (185, 2, "play"),
        (195, 2, "play"),
    ]


def test_evaluations_memory_follows_the_batch():
    sizes = []

    class Watched(Sender):
        def forward(self, inputs, say):
            sizes.append(len(inputs))
            super().forward(inputs, say)

    keys = {"game.i_val": 5, "channel.c_voc": 20_000, "channel.c_len": 64, "agent.hidden": 2}
    keys |= {"training.batch_size": 2, "estimator.name": "gumbel"}
    trainer = trainer_with(keys, Watched)
    trainer.evaluator.speak(trainer.agents["sender"], Trial.of(trainer.task.splits["train"]))
    assert sum(sizes) == 23 and 4 * max(sizes) * 64 * 20_000 < 40e6
