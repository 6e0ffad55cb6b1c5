"""How something is written down does not matter: its order, its units or its names."""

import shutil

import pandas as pd
import pytest

import lewis_hydra
from tests.invariants.draws import (
    RefusedError,
    assert_same,
    drawn,
    everything,
    never_refused,
    numbers,
    weights,
)
from tests.invariants.files import edit_array, edit_table


def shuffle_language():
    edit_table("language.csv", lambda table: table.sample(frac=1, random_state=0))


def reorder_columns():
    edit_table("language.csv", lambda table: table[["message", "a2", "a1"]])


def change_units():
    edit_array("features.npz", "features", lambda x: x * [1, 1024, 0.25])  # these round nothing


def rename_values():
    words = dict(enumerate(["ant", "bee", "cat", "dog"]))

    def rename(table):
        table = table.assign(a1=table.a1.map(words), a2=table.a2.map(words))
        return table.rename(columns={"a1": "hunter", "a2": "prey"})

    edit_table("objects.csv", rename)
    edit_table("language.csv", rename)


def scale_frequencies():
    edit_table("objects.csv", lambda table: table.assign(frequency=table.frequency * 64))


def save_as_a_spreadsheet_would():
    pd.read_csv("objects.csv").to_csv("objects.csv", index=False, sep=";", encoding="utf-8-sig")


REWRITINGS = {
    "a learner's rows": (shuffle_language, {"origin": "language.csv"}),
    "imitated rows": (shuffle_language, {"stages": "language.csv"}),
    "rows about features": (shuffle_language, {"origin": "language.csv", "objects": "npz"}),
    "a language's columns": (reorder_columns, {"origin": "language.csv"}),
    "units": (change_units, {"objects": "features.npz"}),
    "names of values": (rename_values, {"objects": "objects.csv"}),
    "frequencies": (scale_frequencies, {"objects": "objects.csv"}),
    "separators": (save_as_a_spreadsheet_would, {"objects": "objects.csv"}),
}


@drawn(1, each=REWRITINGS, usually=["units", "rows about features"])
def test_a_rewritten_file_gives_the_same_run(draw, case):
    rewrite, features = case
    for name, pattern in features.items():
        draw.include(name, pattern)
    before = draw.train()
    rewrite()
    with never_refused():
        after = draw.train(outputs="rewritten")
    assert_same(weights(after) | numbers(after), weights(before) | numbers(before))


@drawn(1)
def test_the_names_of_files_and_methods_and_the_order_of_words_do_not_matter(draw):
    draw.include("method")
    before = draw.train()
    names = {"users.": "mine.", "objects.csv": "things.csv", "language.csv": "words.csv"}
    shutil.copy("users.py", "mine.py")
    shutil.copy("objects.csv", "things.csv")
    shutil.copy("language.csv", "words.csv")
    line = " ".join(draw.words(outputs="renamed"))
    for old, new in (names | {"methods.own": "methods.my", "calm": "quiet"}).items():
        line = line.replace(old, new)
    words = line.split()
    draw.chance.shuffle(words)
    with never_refused():
        after = draw.train_words(words)
    assert list(weights(after).values()) == list(weights(before).values())
    assert after.result["topsim"] == before.result["topsim"]


@drawn(1)
def test_a_language_scores_alike_in_any_order_and_with_any_symbols(draw):
    draw.exclude("population")  # whose scores are means
    run = draw.train()
    table = run.language().query("split == 'train'").sample(frac=1, random_state=0)
    letters = draw.chance.sample("abcdefgh", 5)
    messages = [[letters[int(symbol)] for symbol in text.split()] for text in table.message]
    scores = lewis_hydra.score(table[["a2", "a1"]].astype(str).to_numpy(), messages)
    for metric in ["posdis", "bosdis", *["topsim"] * (not draw.has("npz"))]:
        assert scores[metric] == pytest.approx(run.result[metric]), metric


# What the pilot has besides the draw, and what is then changed.
EXTENSIONS = {
    "seeds": ("", "seed=1"),
    "a split for each seed": ("game.split_seed=${seed}", "seed=1"),
    "budget": ("", "training.max_steps=8"),
    "split": ("", "game.split_seed=5"),
    "a smaller game": ("game.i_val=4", "game.i_val=3"),
    "channel": ("", "channel.c_voc=4"),
    "a method": ("", "+methods.more._target_=users.Replay"),
}


def assert_extends_as_typed(draw, pilot, change):
    draw.sweep(f"name=pilot {pilot}")
    extension = ["extend=pilot", change, "outputs=outputs"]
    try:
        typed = draw.sweep(f"{pilot} {change}", outputs="typed")
    except RefusedError:
        with pytest.raises(lewis_hydra.UserError):
            lewis_hydra.launch(*extension)
        raise
    with never_refused():
        extended = draw.sweep_words(extension)
    assert extended.keys() == typed.keys()
    for run_id, run in extended.items():
        assert_same(everything(run), everything(typed[run_id]))


@drawn(1, each=EXTENSIONS, usually=["a split for each seed"])
def test_an_extended_sweep_is_the_typed_one(draw, case):
    if draw.has("FIRST"):  # which would be the same run on both sides only by its id
        draw.exclude("origin")
    assert_extends_as_typed(draw, *case)


@drawn(1, each={"imitated": "stages", "given": "origin"})
def test_a_language_is_matched_again_to_an_extended_game(draw, feature):
    draw.exclude("objects", "origin", "task", "split")
    draw.include(feature, "language.csv")
    assert_extends_as_typed(draw, "game.sample=13", "game.split_seed=1")
