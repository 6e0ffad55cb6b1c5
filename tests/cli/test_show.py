"""`show`, and `Run.language`, which gives the same inputs, messages and guesses."""

import os
import re
import shutil

import pandas as pd
import pytest

import lewis_hydra
from lewis_hydra.analysis.inspection import Inspection
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import scores_in
from lewis_hydra.readers.languages import read_languages
from lewis_hydra.readers.options import ReadOptions
from tests.support.commands import QUIET, ROOT
from tests.support.languages import FILES, GRID, OPTIONS, cli

TINY = [
    "recipe=fast",
    "agent.hidden=8",
    "channel.c_voc=4",
    "channel.c_len=2",
    "training.max_steps=3",
]


def test_show_a_file(tmp_path):
    text = (FILES / "api-spaced.csv").read_text().replace("owl", r"$\owl{$")
    (path := tmp_path / "words.csv").write_text(text + "fox,spins,tu be\n")
    shown = cli("show", path, "--figure", tmp_path / "new/figure.svg").out
    assert re.search(r"Animal +\$\\owl\{\$ +bi +any +1\.000", shown)
    assert re.search(r"tu be +2 +fox dives; fox spins\n", shown)
    assert "Action = hops" in (tmp_path / "new/figure.svg").read_text()
    both = cli("show", FILES / "many-languages.csv", OPTIONS["many-languages.csv"]).out
    assert re.search(r"Lexicon=L3\ntopsim.*\n 0\.174", both)
    assert "png" in cli("show", path, "--figure", tmp_path / "figure.doc", code=2).err


def test_a_users_own_words_are_shown_and_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(f"n{a}{b}", f"=c{a}", f"big, s{b}") for a, b in GRID]
    pd.DataFrame(rows, columns=["id", "colour", "object"]).to_csv("mine.csv", index=False)
    run = lewis_hydra.train(*TINY, *QUIET, "game.data=mine.csv", "game.names=id")
    os.remove("mine.csv")
    file = pd.read_csv(run.path / "language.csv")
    assert list(file) == ["colour", "object (attribute)", "object", "name", "message"]
    assert file["name"].tolist() == [rows[row][0] for row in file["object"]]
    assert file["colour"].tolist() == ["'" + rows[row][1] for row in file["object"]]
    assert scores_in(lewis_hydra.score(run.path / "language.csv")) == pytest.approx(
        scores_in(run.result)
    )
    language = run.language()
    assert language[["name", "colour", "object (attribute)"]].to_numpy().tolist() == [
        *map(list, rows)
    ]
    assert all(guess[0] in ("=c0", "=c1", "=c2") for guess in language["guess"])
    shown = cli("show", run.id).out
    assert re.search(r"name +colour +object +message\n(.*\n)?n\d\d +=c\d +big, s\d", shown)
    assert "Messages by colour (down) and object (across)" in shown


@pytest.mark.parametrize("game", ["game.i_val=4", "game=discrimination game.i_val=4"])
def test_a_language_comes_with_receivers_guesses(tmp_path, monkeypatch, game):
    monkeypatch.chdir(tmp_path)
    run = lewis_hydra.train(*TINY, *QUIET, *game.split(), "game.test_fraction=0.25")
    language = run.language()
    inputs = language[["a1", "a2"]].to_numpy()
    assert inputs.tolist() == [[a, b] for a in range(4) for b in range(4)]
    assert language["message"].tolist() == [f"{a} {b}" for a, b in run.speak(inputs)]
    assert (language["correct"] == (language["guess"] == pd.Series([*map(tuple, inputs)]))).all()
    if "discrimination" not in game:
        assert [*map(list, language["guess"])] == run.listen(run.speak(inputs)).tolist()
        accuracy = language.groupby("split")["correct"].mean()
        assert accuracy.tolist() == pytest.approx([run.result["test_acc"], run.result["train_acc"]])
    shown, held_out = cli("show", run.id).out, language[language["split"] == "test"]
    assert f"4 of 4. Receiver gets {(~held_out['correct']).sum()} wrong" in shown
    grid = shown.partition("a1 \\ a2")[2].partition("\n\n")[0]
    cells = re.findall(r"  (\[?)(\d \d)\]?(\*?)(?=  |\n|$)", grid)
    expected = language[["split", "message", "correct"]].to_numpy()
    assert cells == [("[" * (s == "test"), m, "*" * (not right)) for s, m, right in expected]


def test_old_runs_have_guesses_too_and_show_executes_no_stored_code(tmp_path, monkeypatch):
    store = shutil.copytree(ROOT / "tests/data/store-format-2", tmp_path / "outputs")
    with monkeypatch.context() as patch:
        patch.setattr("lewis_hydra.user_code.sources.load", lambda *_: pytest.fail("it ran code"))
        assert "trust_code=True" in cli("show 600bbfd6c043", store).out
        assert ". Receiver gets" in cli("show 066c347fa69a", store).out
    with pytest.raises(UserError, match="trust_code"):
        lewis_hydra.load_run("600bbfd6c043", store).language()
    for run_id in ("600bbfd6c043", "066c347fa69a", "749d9eb65590"):
        run = lewis_hydra.load_run(run_id, store, trust_code=True)
        trained = run.language().query("split == 'train'")
        assert trained["correct"].mean() == pytest.approx(run.result["train_acc"])


@pytest.mark.parametrize(
    ("n_values", "caption"), [(25, "all 50 values"), (210, "the 400 strongest of 420 values")]
)
def test_the_figure_has_every_value_or_says_how_many(tmp_path, n_values, caption):
    pairs = [(a, (a + step) % n_values) for a in range(n_values) for step in range(3)]
    lines = ["a1,a2,message", *(f"{a},{b},x{a} y{b}" for a, b in pairs)]
    (path := tmp_path / "wide.csv").write_text("\n".join(lines))
    shown = cli("show", path, "--figure", tmp_path / "figure.svg").out
    assert f"the 24 strongest of {2 * n_values} values" in shown
    assert caption in (tmp_path / "figure.svg").read_text()
    (reading,) = read_languages(path, ReadOptions())
    heat = Inspection(reading.language, reading.names, reading.symbols).associations()
    assert len(heat.rows) == min(2 * n_values, 400)
    assert heat.cells[heat.rows.index("a2 = 7")][heat.columns.index("y7")] == 1
