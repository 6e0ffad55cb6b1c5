from dataclasses import replace
from itertools import product
from math import prod
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lewis_hydra.config.game import GameConfig
from lewis_hydra.game.objects import make_objects
from tests.support.games import trainer_with


def split_inputs(game):
    objects = make_objects(game, {})
    parts = objects.splits | {"holdout": objects.holdout}
    return SimpleNamespace(**{name: objects.attributes[items] for name, items in parts.items()})


def as_set(inputs):
    return set(map(tuple, inputs.tolist()))


def check_split(game):
    split = split_inputs(game)
    assert len(as_set(split.train) | as_set(split.test)) == game.n_inputs
    assert len(split.train) + len(split.test) == game.n_inputs
    assert len(split.test) == max(1, round(game.n_inputs / 10))
    for column in split.train.T:
        assert set(column) == set(range(game.i_val))


@given(st.integers(2, 4), st.integers(2, 7), st.integers(0, 1000))
def test_the_texts_split_tests_only_new_combinations_of_seen_values(i_att, i_val, seed):
    check_split(GameConfig(i_att, i_val, split_seed=seed))


@given(st.integers(2, 5), st.integers(20, 200), st.integers(0, 1000), st.floats(1.2, 10))
def test_a_sample_keeps_every_value_in_training(i_att, i_val, seed, factor):
    check_split(GameConfig(i_att, i_val, split_seed=seed, sample=int(factor * i_val)))


@given(st.lists(st.integers(3, 7), min_size=2, max_size=3), st.floats(0, 0.2), st.floats(0, 0.2))
def test_chosen_fractions_split_unequal_attributes_and_keep_every_value(values, test, validation):
    game = GameConfig(values=values, test_fraction=test, validation_fraction=validation)
    split = split_inputs(game)
    parts = [as_set(part) for part in (split.train, split.validation, split.test)]
    assert set.union(*parts) == set(product(*map(range, values)))
    assert sum(map(len, parts)) == prod(values)
    for part, fraction in (split.test, test), (split.validation, validation):
        assert len(part) == (max(1, round(fraction * prod(values))) if fraction else 0)
    assert [len(set(column)) for column in split.train.T] == values
    assert parts[2] == as_set(split_inputs(replace(game, validation_fraction=0)).test)


@pytest.mark.parametrize("order", ["fixed", "random"])
@pytest.mark.parametrize("frequencies", ["zipf", [12, 6, 4, 3]])
def test_an_inputs_share_of_the_loss_is_its_frequency(order, frequencies):
    keys = {"game.i_att": 1, "game.frequencies": frequencies, "training.order": order}
    keys |= {"training.batch_size": 40_000, "training.epoch_repeats": 10_000}
    batch = trainer_with(keys).batches.draw(0)
    shares = batch.items.bincount(batch.weight).tolist()
    assert shares == pytest.approx([0.48, 0.24, 0.16, 0.12], abs=0.01)


@pytest.mark.parametrize(("i_val", "train", "test"), [(100, 8821, 980), (10, 73, 8)])
def test_the_released_split_has_the_published_sizes(i_val, train, test):
    split = split_inputs(GameConfig(2, i_val, "released"))
    assert (len(split.train), len(split.test), len(split.holdout)) == (train, test, 2 * (i_val - 1))
    assert split.train.min() == split.test.min() == 1


def test_the_runs_seed_leaves_the_split_alone():
    assert torch.equal(*(trainer_with({"seed": seed}).task.splits["test"] for seed in (0, 1)))


def test_an_epoch_is_the_training_list_sixty_times_with_a_short_last_batch():
    trainer = trainer_with({"training.batch_size": 100})  # 14 inputs: 840 rows
    batches = [trainer.batches.draw(step).items for step in range(10)]
    assert [len(batch) for batch in batches] == [100] * 8 + [40, 100]
    assert torch.equal(torch.cat(batches[:9]), trainer.task.splits["train"].repeat(60))
    assert torch.equal(batches[9], batches[0])


def test_revisiting_draws_its_share_from_the_inputs_that_are_wrong():
    trainer = trainer_with({"training.order": "random", "training.revisit": 0.5})
    trainer.batches.note_errors(torch.arange(14) == 3)
    inputs = trainer.batches.draw(0).items
    assert (inputs[:32] == trainer.task.splits["train"][3]).all()
    assert len(inputs[32:].unique()) > 5


def test_noise_replaces_symbols_at_its_rate():
    keys = {"channel.noise": 0.2, "training.order": "random", "training.batch_size": 10_000}
    corruption = trainer_with(keys).batches.draw(0).corruption
    assert (corruption >= 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert set(corruption.unique().tolist()) == {-1, 0, 1, 2, 3, 4}
