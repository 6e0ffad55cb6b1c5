"""Python takes what a run returns: its language, its messages and its features."""

import numpy as np
import pandas as pd
import pytest

import lewis_hydra
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import scores_in
from tests.cli.test_show import TINY
from tests.support import naive
from tests.support.commands import QUIET
from tests.support.languages import GRID, cli

FEATURES = np.random.RandomState(0).randint(-64, 64, (40, 3)) / 64
IN_OTHER_UNITS = FEATURES * [1, 1024, 1] + [256, 4096, 0]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(*words):
    return lewis_hydra.train(*TINY, *QUIET, *words)


def symbols(language):
    return [message.split() for message in language["message"]]


@pytest.mark.parametrize(
    "words",
    [
        "game.i_val=4",
        "game.i_val=5 channel.c_len=1 channel.c_voc=30",
        "game.i_val=4 channel.c_len=3 channel.variable=true game.frequencies=zipf",
        "game.data=mine.csv game.names=id",
    ],
)
def test_a_language_can_be_scored_and_listened_to(words):
    rows = [(f"n{a}{b}", f"<i>{a}", f"s {b}") for a, b in GRID]
    pd.DataFrame(rows, columns=["id", "colour", "speaker"]).to_csv("mine.csv", index=False)
    run = train(*words.split())
    language = run.language()
    attributes = language.iloc[:, :2]
    expected = naive.topsim(attributes.to_numpy().tolist(), symbols(language))
    assert lewis_hydra.score(language)["topsim"] == pytest.approx(expected)

    language.to_csv("saved.csv", index=False)
    for source in (language, "saved.csv", pd.read_csv("saved.csv")):
        scored = lewis_hydra.score(source, where={"split": "train"}, metrics="length")
        stored = scores_in(run.result)
        assert {name: scored[name] for name in stored} == pytest.approx(stored)
    assert [each["split"] for each in lewis_hydra.score(language, by="split")] == [
        *language["split"].unique()
    ]

    guesses = run.listen(language["message"])
    assert run.listen(language["message"][5]).tolist() == guesses[5].tolist()
    if "mine" not in words:
        assert [*map(tuple, guesses)] == language["guess"].tolist()
        fewer = language[["a1", "a2", "message"]]
        assert lewis_hydra.score(fewer)["topsim"] == pytest.approx(expected)
    for bad in ("one two", "1 1 1 1", [[1], [1, 1]]):
        with pytest.raises(UserError):
            run.listen(bad)

    shown = run.show(samples=3)
    assert f"{shown}\n" == cli("show", run.id, "--samples 3").out
    assert len(shown.tables["messages"]) == 3
    assert "<table" in shown._repr_html_() and "<i>" not in shown._repr_html_()


def test_show_gives_a_notebook_the_figure_and_each_sender():
    run = train("game.i_val=4", "population.senders=2")
    second = run.show(sender=2, samples=99)
    listed = second.tables["messages"]
    said = run.speak(listed[["a1", "a2"]].to_numpy(), sender=2)
    assert listed["message"].tolist() == [f"{a} {b}" for a, b in said]
    assert [row["message"] for row in second.inspection.rows()] == listed["message"].tolist()
    assert run.show().figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(UserError, match="2 Senders, so there is no Sender 3"):
        run.show(sender=3)


def test_topsim_does_not_depend_on_the_units_of_a_runs_features():
    np.save("plain.npy", FEATURES)
    np.save("other.npy", IN_OTHER_UNITS)
    game = ("game=discrimination", "channel.c_voc=10")
    plain = train(*game, "game.data=plain.npy")
    run = train(*game, "game.data=other.npy")
    assert "topsim_units" in run.config["corrections"]
    language = run.language()
    assert language["message"].tolist() == plain.language()["message"].tolist()

    trained = language[language["split"] == "train"]
    known = FEATURES[trained["object"]]
    seen = (FEATURES - known.mean(axis=0)) / known.std(axis=0)

    def expected(rows, distance="cosine"):
        return pytest.approx(naive.topsim(seen[rows["object"]], symbols(rows), distance), abs=1e-6)

    assert plain.result["topsim"] == expected(trained)
    assert run.result["topsim"] == run.history[-1]["topsim"] == expected(trained)
    assert lewis_hydra.score(run.path / "language.csv")["topsim"] == expected(trained)
    assert lewis_hydra.score(language)["topsim"] == expected(language)
    held_out = language[language["split"] == "test"]
    assert lewis_hydra.score(run.path / "language_test.csv")["topsim"] == expected(held_out)
    cli("rescore --metrics topsim_euclidean_edit")
    rescored = lewis_hydra.load_run(run.id).result
    assert rescored["topsim_euclidean_edit"] == expected(trained, "euclidean")

    # Without a run, features are what Sender saw, unless they are to be standardized.
    bare = (IN_OTHER_UNITS[trained["object"]], symbols(trained))
    as_given = pytest.approx(naive.topsim(*bare, "cosine"), abs=1e-3)
    assert lewis_hydra.topsim(*bare, end="none") == as_given
    assert lewis_hydra.topsim(*bare, end="none", standardize=True) == expected(trained)


def test_features_that_a_run_leaves_as_they_are_are_measured_so():
    np.save("shifted.npy", FEATURES + 0.5)
    run = train("game=discrimination", "game.data=shifted.npy", "game.standardize=false")
    assert "topsim_units" not in run.config["corrections"]
    trained = run.language().query("split == 'train'")
    expected = naive.topsim(FEATURES[trained["object"]] + 0.5, symbols(trained), "cosine")
    assert run.result["topsim"] == pytest.approx(expected)
    assert lewis_hydra.score(trained)["topsim"] == pytest.approx(expected)
