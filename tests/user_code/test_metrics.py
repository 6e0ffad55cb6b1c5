"""A user's metric that is edited, and runs that move while they are scored."""

import json
import sys

import pytest

import lewis_hydra
from lewis_hydra.store import Store
from lewis_hydra.user_code import metrics
from tests.support.stores import command, launch_here, quick, until

MINE = {"metrics.extra": {"mine": {"_target_": "edited.value"}}, "metrics.every": 2}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    file = tmp_path / "edited.py"
    return lambda value: file.write_text(f"def value(inputs, messages):\n    return {value}\n")


def curve(folder):
    return [row.get("metric_mine") for row in folder.history()]


def test_a_launch_scores_its_own_stale_and_missing_values_again(outputs, edit):
    store = Store.at(outputs)
    edit(1)
    launched_again, left_alone = launch_here(store, [quick(MINE, seed=seed) for seed in (0, 1)])
    launch_here(store, [quick(MINE, seed=2)], until(3))
    launch_here(store, [quick(seed=3)])
    assert curve(left_alone) == [1, 1, 1]
    edit(100)
    more = {"metrics.more": ["ami"]}
    _, resumed, _ = launch_here(store, [quick(MINE | more, seed=seed) for seed in (0, 2, 3)])
    table = lewis_hydra.load_results(outputs)
    assert table.filter(like="metric_mine").sum(axis=1).tolist() == [100, 1, 100, 100]
    assert table.ami.notna().tolist() == [True, False, True, True]
    assert curve(launched_again) == [None] * 3
    assert curve(left_alone) == [1, 1, 1]
    assert curve(resumed) == [None, 100, 100]


def test_versions_never_share_a_column(outputs, edit):
    edit(1)
    launch_here(Store.at(outputs), [quick(MINE, seed=seed) for seed in (0, 1)])
    edit(100)
    command("rescore", outputs, "--metric", "mine=edited.value", "--where", "seed=1")
    said = command("results", outputs, "--format", "json")
    rows = json.loads(said.out)
    columns = [column for column in rows[0] if column.startswith("metric_mine")]
    assert [[row[c] for row in rows] for c in columns] == [[1, None], [None, 100]]
    assert "rescore --metric mine=" in said.err
    command("rescore", outputs, "--metric", "mine=edited.value")
    assert lewis_hydra.load_results(outputs).metric_mine.tolist() == [100, 100]


@pytest.mark.parametrize("meanwhile", ["restore --replace", "remove"])
def test_rescore_notices_a_run_that_moves_meanwhile(outputs, monkeypatch, meanwhile):
    store, score = Store.at(outputs), metrics.score_senders
    (folder,) = launch_here(store, [quick()])
    run = outputs, "--run", folder.run_id, "--yes"
    command("remove", *run)
    launch_here(store, [quick()])
    language = {"language.csv": folder.read("language.csv").replace(b" ", b" 1", 1)}
    folder.finish(folder.result(), folder.history(), folder.agents(), language)  # another CPU's

    def slow(*arguments, **options):
        command(*meanwhile.split(), *run)
        return score(*arguments, **options)

    monkeypatch.setattr(metrics, "score_senders", slow)
    said = command("rescore", outputs, "--metrics", "ami", code=2).err
    assert f"error: run {folder.run_id} was removed or replaced meanwhile\n" in said
    assert not any('"ami"' in path.read_text() for path in outputs.rglob("result.json"))


def test_versions_of_a_probe_share_neither_a_column_nor_a_curve(outputs, edit, tmp_path):
    store, probed = Store.at(outputs), {"probes": {"p": {"_target_": "edited.Probe"}}}
    source = "class Probe:\n    def measure(self, play):\n        return {{'mine': {}}}\n"
    (tmp_path / "edited.py").write_text(source.format(1))
    launch_here(store, [quick(probed)])
    launch_here(store, [quick(probed, seed=1)], until(3))
    (tmp_path / "edited.py").write_text(source.format(100))
    (resumed,) = launch_here(store, [quick(probed, seed=1)])
    assert curve(resumed) == [None, 100, 100]
    table = lewis_hydra.load_results(outputs).filter(like="metric_mine")
    assert table.count().tolist() == [1, 1] and sorted(table.sum()) == [1, 100]
