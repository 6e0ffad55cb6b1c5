"""A language file, fitted to a game's objects and channel."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

import lewis_hydra
from lewis_hydra.config.channel import ChannelConfig
from lewis_hydra.config.game import GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.readers.given import read_given_language
from lewis_hydra.readers.objects import read_objects
from tests.support.commands import QUIET

GRID = np.array(list(product(range(2), range(3))))
SAID = [[a, 2 + b] for a, b in GRID.tolist()]
CHANNEL = ChannelConfig(c_voc=5, c_len=2)
COLOURS, SHAPES = ("blue", "red"), ("ball", "box", "cone")


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(header, line, rows=GRID[::-1], name="language.csv"):
    with open(name, "w") as file:
        file.write("\n".join([header, *(line(a, b) for a, b in rows)]))
    return name


def plain(a, b):
    return f"{a},{b},{a} {2 + b}"


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("a1,a2,message", plain),
        ("a2,a1,m1,m2", lambda a, b: f"{b},{a},{a},{2 + b}"),
        ("x;y;message", lambda a, b: f"{a + 1};{b + 1};[{a}, {2 + b}]"),
        ("colour,shape,word", lambda a, b: f"{COLOURS[a]},{SHAPES[b]},{'ab'[a]}{'xyz'[b]}"),
    ],
)
def test_a_file_is_fitted_to_a_grid(header, line):
    assert read_given_language(saved(header, line), GRID, CHANNEL).tolist() == SAID


def test_messages_alone_go_in_the_order_of_the_objects():
    np.save("said.npy", SAID)
    assert read_given_language("said.npy", GRID, CHANNEL).tolist() == SAID


def test_a_users_objects_go_by_their_own_words_or_names():
    saved("name,colour,shape", lambda a, b: f"n{a}{b},{COLOURS[a]},{SHAPES[b]}", GRID, "mine.csv")
    data = read_objects(GameConfig(data="mine.csv", names="name"))
    for header, line in (
        ("Shape,Colour,message", lambda a, b: f"{SHAPES[b].upper()},{COLOURS[a]},{a} {2 + b}"),
        ("concept,message", lambda a, b: f"N{a}{b},{a} {2 + b}"),
    ):
        file, attributes = saved(header, line), data.arrays["attributes"]
        assert read_given_language(file, attributes, CHANNEL, names=data.names).tolist() == SAID


def test_objects_with_the_same_attributes_are_matched_by_those_in_any_order():
    twice = np.concatenate([GRID, GRID])
    file = saved("a1,a2,message", plain, sorted(twice.tolist()))
    assert read_given_language(file, twice, CHANNEL).tolist() == SAID + SAID


def test_a_match_by_position_or_by_number_agrees_with_every_column():
    twice = np.concatenate([GRID, GRID])
    said = [[row // 5, row % 5] for row in range(12)]
    rows = [f"{a},{b},{row},{row // 5} {row % 5}" for row, (a, b) in enumerate(twice)]
    plain_rows = [f"{a},{b},{row // 5} {row % 5}" for row, (a, b) in enumerate(twice)]

    def fitted(header, lines):
        Path("language.csv").write_text("\n".join([header, *lines]))
        return read_given_language("language.csv", twice, CHANNEL, rows=np.arange(12)).tolist()

    assert fitted("a1,a2,message", plain_rows) == said
    with pytest.raises(UserError, match=r"two messages.*a column `object`"):
        fitted("a1,a2,message", plain_rows[::-1])
    assert fitted("a1,a2,object,message", rows[::-1]) == said
    with pytest.raises(UserError, match="line 2 has another a1"):
        fitted("a1,a2,object,message", ["1" + rows[0][1:], *rows[1:]])
    with pytest.raises(UserError, match="index is out of order"):
        fitted("id,message", [row.split(",", 2)[2] for row in rows[::-1]])


def test_symbols_may_differ_only_in_case():
    file = saved("a1,a2,message", lambda a, b: f"{a},{b},{'AB'[a]} {'abc'[b]}")
    with pytest.raises(UserError, match=r"say `game\.keep_case=true`$"):
        read_given_language(file, GRID, CHANNEL)
    assert read_given_language(file, GRID, CHANNEL, keep_case=True).tolist() == SAID


def test_a_runs_own_file_covers_its_training_objects():
    np.save("points.npy", points := np.random.default_rng(0).normal(size=(20, 3)))
    words = "recipe=fast game=discrimination game.data=points.npy channel=variable"
    small = "channel.c_voc=5 channel.c_len=2 agent.hidden=8 training.max_steps=2"
    run = lewis_hydra.train(*words.split(), *small.split(), *QUIET)
    train = np.flatnonzero(run.language()["split"] == "train")
    fit = run.path / "language.csv", np.zeros((20, 0), int), ChannelConfig(5, 2, variable=True)
    table = read_given_language(*fit, rows=np.arange(20), needed=train)
    said = run.speak(points)[train]
    assert table[train].tolist() == np.where(said < 0, 5, said).tolist()
    assert (np.delete(table, train, axis=0) == -1).all()
    with pytest.raises(UserError, match="no message for 2 of the game's 20"):
        read_given_language(*fit, rows=np.arange(20))


@pytest.mark.parametrize(
    ("line", "rows", "cause"),
    [
        (plain, GRID[:-1], "no message for 1 of the game's 6 inputs, such as a1=1, a2=2"),
        (lambda a, b: f"{a},{b},{a} {a * 3 + b}", GRID, "6 symbols, and channel.c_voc=5"),
        (lambda a, b: f"{a},{b},1 2 3", GRID, "3 symbols, and channel.c_len=2"),
        (lambda a, b: f"{a},{b},1{' 2' * a}", GRID, "say channel=variable"),
        (lambda a, b: f"{a},0,1 {b}", GRID, "line 2 and line 3 give one input two messages"),
        (plain, [*GRID, (0, 3)], "a2 has no value '3'"),
    ],
)
def test_a_language_that_does_not_fit_is_refused_with_the_cause(line, rows, cause):
    with pytest.raises(UserError, match=cause):
        read_given_language(saved("a1,a2,message", line, rows), GRID, CHANNEL)
