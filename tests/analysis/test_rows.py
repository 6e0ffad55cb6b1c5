"""Rows: one notion of a setting, from a store and from CSV, and the tables of `results`."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lewis_hydra
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.records import RunRecord, all_columns
from lewis_hydra.analysis.result_tables import read_results
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.analysis.settings import setting_keys, summarise
from lewis_hydra.config import setting_id
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.sweeps import Sweep, record
from lewis_hydra.tables import as_csv
from tests.support.commands import ROOT
from tests.support.planted import command, config_of, plant

GRID = ROOT / "docs/results/recipes/paper.csv"  # as version 0.1.0 wrote it
OWN = {"_target_": "mine.Game", "_source_": "1234567890123e45"}
CHOICES = {
    "recipe": ["paper", "fast"],
    "seed": [0, 1],
    "channel.noise": [0, 0.0, 0.1],
    "training.batch_size": [None, 32, 64],  # left open, it is 32 here
    "estimator.entropy_weight": [None, 0.4],
    "game.values": [None, [10, 10], [10, 9]],
    "game.frequencies": ["uniform", "zipf", [1, 0.5]],
    "game.data": [None, "a.csv@0123", "=b.csv@0123", "a.csv@4567"],
    "game.task": [None, OWN, OWN | {"Depth": 2}, OWN | {"sizes": [1, {"a": 2}]}],
    "methods": [None, {"kl": OWN}, {"kl": OWN | {"weight": 0.5}, "b": OWN}],
    "optimizer.custom": [None, {"_target_": "torch.optim.RMSprop", "alpha": 0.9}],
    "training.stages": [None, [{"steps": 5, "frozen": ["sender"]}], [{"steps": 5}, {"steps": 9}]],
    "language": [None, "a.csv@0123", "b.csv@0123"],
    "agent.sender_from": [None, "123456789012@0123"],
    "population.senders": [1, 2],
    "device": ["cpu", "cuda"],
}


@st.composite
def neighbours(draw):
    """Configs that differ in few keys, so that some have the same setting."""
    base = draw(st.fixed_dictionaries({k: st.sampled_from(v) for k, v in CHOICES.items()}))
    changes = st.sampled_from([{key: value} for key in CHOICES for value in CHOICES[key]])
    return [config_of(base | change) for change in draw(st.lists(changes, min_size=2, max_size=8))]


@given(neighbours())
def test_tables_group_runs_as_their_setting_id_does(tmp_path_factory, configs):
    ids = [setting_id(config) for config in configs]
    stored = [RunRecord.of(config) | {"status": "done"} for config in configs]
    path = tmp_path_factory.getbasetemp() / "exported.csv"
    path.write_text(as_csv(stored, all_columns(stored)))
    for rows in (stored, read_results([path])):
        assert [row["setting"] for row in rows] == ids
        counts = [line["runs"] for line in summarise(rows, setting_keys(rows))]
        assert sorted(counts) == sorted(map(ids.count, set(ids)))


def test_a_csv_from_before_the_new_keys_pools_with_a_new_one(outputs):
    old = read_results([GRID])
    recipe = {key: value for key, value in old[0].items() if "." in key and value != "built-in"}
    keys = {"game.i_val": 10, "channel.c_voc": 5, "channel.c_len": 3, "seed": 7}
    plant(outputs, recipe | keys)
    plant(outputs, recipe | keys | {"population.senders": 2}, distinct_messages=10.5)
    (outputs / "new.csv").write_text(command("results", outputs, "--format", "csv").out)
    rows = read_results([GRID, outputs / "new.csv"])
    first, second = summarise(rows, setting_keys(rows))[:2]
    assert [(line["population.senders"], line["runs"]) for line in (first, second)] == [
        (1, 3),
        (2, 1),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.upper().split("\n")[0] + text[text.index("\n") :],
        lambda text: "My results\n\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
        lambda text: text.replace(",", " , ").replace("True", "TRUE"),
        lambda text: text + text,
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, saved):
    text = "".join(GRID.read_text().splitlines(keepends=True)[:4])
    (tmp_path / "clean.csv").write_text(text)
    (tmp_path / "saved.csv").write_text(saved(text), encoding="utf-8-sig")
    assert read_results([tmp_path / "saved.csv"]) == read_results([tmp_path / "clean.csv"])


def test_a_key_of_a_newer_version_is_not_dropped(tmp_path):
    (tmp_path / "new.csv").write_text("i_att,i_val,c_voc,c_len,game.future\n2,4,5,2,1\n")
    with pytest.raises(UserError, match=r"game\.future is no key"):
        read_results([Path(tmp_path / "new.csv")])


@pytest.fixture
def sizes(outputs):
    """With 100 units one seed falls short, and with 9 both do."""
    for hidden in (100, 9, 20):
        for seed in (0, 1):
            converged = hidden == 20 or (hidden == 100 and seed == 0)
            scores = {"test_acc": hidden / 100 - seed / 20, "ami": 0.25, "extra": {"mine": seed}}
            plant(outputs, {"agent.hidden": hidden, "seed": seed}, converged=converged, **scores)
    return outputs


def table(*words):
    return json.loads(command("results", *words, "--format", "json").out)


def test_a_summary_has_the_means_of_a_launchs_table_and_names_those_over_converged_runs(sizes):
    lines = table(sizes, "--summary")
    assert [(line["agent.hidden"], line["test_acc_converged"]) for line in lines] == [
        (9, None),
        (20, pytest.approx(0.175)),
        (100, 1),
    ]
    for name in ("test_acc", "test_acc_all"):
        assert [line[name] for line in lines] == pytest.approx([0.065, 0.175, 0.975])
    shown = command("results", sizes, "--summary").out
    assert "-" not in shown.split() and "0.975 ± 0.035" in shown and "ami" in shown.split()
    rows = result_rows(Store.at(sizes))
    closing = summarise(rows, setting_keys(rows))
    assert [line["test_acc"] for line in closing] == pytest.approx([0.065, 0.175, 0.975])


def test_a_table_starts_with_what_varies_and_fits_the_terminal(sizes, monkeypatch):
    whole = command("results", sizes).out
    assert whole.split()[:3] == ["agent.hidden", "seed", "run_id"]
    assert whole.count("paper") == whole.count("done") == 1 and "i_val=10" in whole
    monkeypatch.setenv("COLUMNS", "60")
    for words in (["results"], ["results", "--summary"], ["compare"]):
        assert max(map(len, command(*words, sizes).out.splitlines())) <= 60
    assert set(command("results", sizes).out.split()) == set(whole.split())


def test_a_dataframe_is_grouped_by_keys_as_they_are_typed_and_reads_back(sizes):
    frame = lewis_hydra.load_results(sizes)
    assert frame.groupby(["channel.c_len", "game.i_val"]).size().to_dict() == {(6, 10): 6}
    assert "channel.c_len" in lewis_hydra.load_history(sizes)
    frame.to_csv(sizes / "frame.csv")
    assert [row["setting"] for row in read_results([sizes / "frame.csv"])] == list(frame.setting)


def test_sort_and_columns(sizes):
    assert [row["agent.hidden"] for row in table(sizes)] == [9, 9, 20, 20, 100, 100]
    chosen = table(sizes, "--sort", "mine:desc,agent.hidden", "--columns", "agent.hidden,mine")
    assert [list(row.values()) for row in chosen] == [[h, s] for s in (1, 0) for h in (9, 20, 100)]
    best = table(sizes, "--summary", "--sort", "test_acc:desc", "--columns", "agent.hidden")
    assert best == [{"agent.hidden": hidden} for hidden in (100, 20, 9)]
    for option in ("--sort", "--columns"):
        assert "nearest is agent.hidden" in command("results", sizes, option, "hidden", code=2).err


def test_where_takes_lists_and_data_files_and_sweep_takes_names(outputs):
    nested = {"population.pairs": [[1, 1], [1, 2]]}
    nested["training.stages"] = [{"steps": 5, "frozen": ["sender"]}]
    a = plant(outputs, nested | {"game.values": [3, 4]}).run_id
    b = plant(outputs, {"game.values": [4, 3], "game.data": "Things.csv@0123"}).run_id
    record(Store.at(outputs), Sweep("a, b", "launch", "2026-01-01", None, frozenset([b])))
    for words, expected in [
        (["--where", "game.values=[3, 4]"], [a]),
        (["--where", "game.values=[3,4],[4,3]"], [a, b]),
        (["--where", "population.pairs=[[1,1],[1,2]],ring"], [a]),
        (["--where", "training.stages=[{steps:5,frozen:[sender]}]"], [a]),
        (["--where", "game.data=Things.csv"], [b]),
        (["--sweep", "a, b"], [b]),
        (["--sweep", "a, b", "--where", "game.data=null"], []),
    ]:
        assert [row["run_id"] for row in table(outputs, *words)] == expected
    assert (
        "nope" in command("results", outputs, "--where", "seed=9", "--where", "nope=1", code=2).err
    )
    frame = lewis_hydra.load_results(outputs, where={"game.values": [[3, 4]]})
    assert list(frame.run_id) == [a] and frame["game.values"][0] == [3, 4]


def test_learners_are_pooled_only_if_their_parents_have_one_setting(outputs):
    for keys in ({"seed": 0}, {"seed": 1}, {"agent.hidden": 8}):
        plant(outputs, {"parent": plant(outputs, keys).run_id})
    lines = table(outputs, "--summary", "--where", "learner=true")
    assert sorted(line["parents"] for line in lines) == [1, 2]


def test_a_keyword_of_a_users_agent_is_not_taken_for_one_of_our_keys(tmp_path):
    (file := tmp_path / "results.csv").write_text(
        "i_att,i_val,c_voc,c_len,train_acc,agent.sender_hidden,agent.sender,agent.sender.hidden\n"
        "2,4,5,3,1.0,,mine.Sender,16\n"
    )
    (row,) = read_results([file])
    assert (row["agent.sender.hidden"], row["agent.sender_hidden"]) == (16, None)


def test_a_summary_keeps_apart_a_tasks_settings_with_as_many_inputs(outputs):
    found = {"inputs": 81, "values": [], "features": 4, "splits": None}
    for (i_att, i_val), accuracy in {(2, 9): 0.125, (4, 3): 0.875}.items():
        keys = {"game.task": OWN, "game.found": found, "game.i_att": i_att, "game.i_val": i_val}
        plant(outputs, keys, test_acc=accuracy)
    header, *lines = command("results", outputs, "--summary").out.splitlines()
    assert header.split()[:2] == ["i_att", "i_val"]
    assert "0.125" in lines[0] and "0.875" in lines[1]


def test_a_recorded_interpolation_makes_replicates_of_any_key(outputs):
    ids = [
        plant(outputs, {"seed": seed, "game.data": f"part{seed}.csv@{seed:016}"}).run_id
        for seed in range(3)
    ]
    assert Design(result_rows(Store.at(outputs))).axes == ["game.data"]
    followed = {"game.data": "part${seed}.csv"}
    sweep = Sweep("s", "launch", "2026-01-01", None, frozenset(ids), interpolations=followed)
    record(Store.at(outputs), sweep._replace(axes=("seed",)))
    design = Design(result_rows(Store.at(outputs)))
    assert (design.axes, design.tied_to_seed, design.unit) == ([], ["game.data"], "seed")
