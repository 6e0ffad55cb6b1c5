"""The steps of a launch: what it trains, the sweep that it records, and how it ends."""

import shutil
import signal

import pytest

from lewis_hydra.config import run_id
from lewis_hydra.config.keys import with_values
from lewis_hydra.errors import UserError
from lewis_hydra.launching.backends import InProcessBackend, LocalBackend
from lewis_hydra.launching.hydra.composition import compose
from lewis_hydra.launching.plan import Planner, enqueue
from lewis_hydra.launching.pool import Pool
from lewis_hydra.launching.requested import RequestedRun
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.budgets import CappedRuns
from lewis_hydra.store.owners import LiveOwners, holding
from lewis_hydra.store.sweeps import runs_of
from lewis_hydra.store.trash import Trash
from tests.support.commands import attempts, fingerprint, folders
from tests.support.launching import QUICK, planned, results, said
from tests.support.stores import launch_here, until


def ids(outputs, pattern="*"):
    return {path.name[-12:] for path in outputs.glob(f"runs/{pattern}")}


@pytest.mark.slow
def test_launches_are_listed_and_a_run_may_belong_to_several(launch, sweeps, outputs):
    said = launch("-m channel.noise=0,0.1 seed=0,1")
    assert "  channel.noise: 0, 0.1\n  seed: 0, 1\n" in said and "train_acc" in said
    launch("-m channel.noise=0,0.1 seed=0,1 workers=1")
    launch("-m seed=1,2 name=été")
    launch("seed=0 name=été")
    launch("-m seed=5,6 name=dry dry_run=true")
    made, named = sweeps().values()
    assert made["name"].startswith("noise-") and (made["runs"], made["done"]) == (4, 4)
    assert named["name"] == "été" and named["command"].endswith("seed=0 'name=été'")
    store = Store.at(outputs)
    assert len(runs_of(store, "été")) == named["runs"] == 3
    assert runs_of(store, "été") - runs_of(store, made["name"]) == ids(outputs, "*seed2*")
    with pytest.raises(UserError, match=r"no sweep named 'x' \(it has été, noise-"):
        runs_of(store, "x")


@pytest.mark.parametrize("folder", ["données", "lr=0.1", "1.10"])
def test_outputs_is_taken_as_it_was_typed(launch, tmp_path, folder):
    launch(f"seed=0 -m outputs={folder} channel.c_voc=2")
    assert len(folders(tmp_path / folder)) == 1


@pytest.mark.slow
def test_redo_trains_again_and_keeps_the_old_run_in_the_trash(launch, outputs):
    launch("-m seed=0,1")
    first, second = folders(outputs)
    (first / "mark").touch()
    before = fingerprint(first)
    assert "1 to redo" in launch("redo=true dry_run=true") and (first / "mark").exists()
    assert "Sender is frozen" in launch(f"redo=true estimator=gumbel parent={first.name}", code=2)
    launch(f"parent={first.name}")
    assert "on its own first" in launch(f"-m redo=true parent=null,{first.name}", code=2)
    assert "1 stored learner" in launch("redo=true")
    (trashed,) = outputs.glob("trash/*/*")
    assert (trashed / "mark").exists() and not (first / "mark").exists()
    assert fingerprint(first) == fingerprint(trashed) == before and len(attempts(second)) == 1


def test_the_plan_names_damage_and_runs_that_continue(launch, outputs):
    launch("seed=0")
    (folders(outputs)[0] / "language.csv").unlink()
    assert "language.csv is missing: the run is trained again" in launch("seed=0")
    assert "1 of the new continue from capped runs" in launch("-m seed=0,1 training.max_steps=9")


def test_a_run_that_vanishes_is_a_failure(launch, monkeypatch, outputs):
    def train_and_lose_one(backend, plan):
        InProcessBackend.train(backend, plan)
        shutil.rmtree(folders(outputs)[0])

    monkeypatch.setattr(LocalBackend, "train", train_and_lose_one)
    said = launch("-m seed=0,1", code=1)
    assert "1 done, 1 failed" in said and "its folder was deleted" in said


@pytest.mark.slow
def test_the_same_command_again_trains_only_what_is_new(launch, outputs):
    words = "-m game.i_val=4,10,100 channel.c_voc=5,10"
    first = launch(f"{words} seed=range(2)")
    assert "12 runs: 8 new, 0 done, 4 skipped" in first and "|C| < |I|" in first
    assert first.startswith("i_val ")
    assert "0 new, 8 done, 4 skipped" in launch(f"{words} seed=range(2)")
    assert "4 new, 8 done, 6 skipped" in launch(f"{words} seed=range(3)")
    assert sorted(len(attempts(folder)) for folder in folders(outputs)) == [0] * 6 + [1] * 12
    rows = results(outputs)
    assert {(r["status"], r["steps"], r["stop_reason"]) for r in rows} == {
        ("done", 5, "capped"),
        ("skipped", 0, None),
    }


@pytest.mark.parametrize(("state", "saved"), [("queued", True), ("interrupted", False)])
def test_a_stopped_launch_says_saved_only_if_every_run_was(monkeypatch, state, saved):
    def stop(pool, folders, signals):
        signals.append(signal.SIGTERM)
        return dict.fromkeys(folders, state)

    monkeypatch.setattr(Pool, "run", stop)
    assert ("Stopped and saved" in said(" ".join(QUICK), code=143)) == saved


@pytest.mark.slow
def test_learners_wait_for_parents_of_the_same_launch(launch, outputs):
    (parent,) = map(run_id, planned(" ".join(QUICK)))
    line = f"-m parent=null,{parent} name=both"
    assert "1 learner will follow" in launch(f"{line} dry_run=true")
    assert "no run matches" in launch("-m parent=null,abcdef", code=2) and not outputs.exists()
    assert "2 done" in launch(line) and len(runs_of(Store.at(outputs), "both")) == 2


def test_further_metrics_come_too_late_only_for_live_runs(launch, outputs):
    (config,), store = planned(" ".join(QUICK)), Store.at(outputs)
    store.prepare()
    with holding(store) as owner:
        enqueue(Planner(store, []).plan([RequestedRun(config)]).runs, owner, LiveOwners(store))
        printed = launch("metrics.more=[ami]")
        assert "metrics.more is ignored for 1 finished or queued run: launch again" in printed
    launch("")
    assert "is ignored" not in launch("metrics.more=[ami]")


def test_redo_starts_an_unfinished_run_afresh(launch, outputs):
    store = Store.at(outputs)
    (folder,) = launch_here(store, [compose(QUICK)[0]], until(2))
    assert "1 to resume" in launch("dry_run=true") and folder.checkpoint_step() == 2
    assert "1 to redo" in launch("redo=true") and folder.result()["steps"] == 5
    assert Trash(store.root).folders()[folder.run_id].checkpoint_step() == 2


def test_a_result_that_lacks_a_correction_is_trained_again_and_not_continued(launch, outputs):
    line = "game=discrimination training.stop_acc=1"
    launch(line)
    (folder,) = Store.at(outputs).folders().values()
    result = folder.result()
    old = result["provenance"] | {"lewis_hydra": "0.2.0"}
    folder.write_result(result | {"steps_to_converge": result["steps"], "provenance": old})
    assert "continue from capped" not in launch(f"{line} training.max_steps=9 dry_run=true")
    printed = launch(line)
    assert "1 to redo" in printed and "for the correction `convergence`" in printed
    assert "1 done, 0 skipped\n" in launch(line)
    assert "continue from capped" in launch(f"{line} training.max_steps=9 dry_run=true")


def test_a_process_reads_each_stored_budget_once(launch, outputs, monkeypatch):
    launch("-m optimizer.lr=0.1,0.2,0.3")
    config = compose([*QUICK, "training.max_steps=9"])[0]
    CappedRuns(Store.at(outputs)).before(config)
    monkeypatch.setattr(RunFolder, "setting", lambda _: pytest.fail("it was read again"))
    longer = with_values(config, {"optimizer.lr": 0.2})
    assert CappedRuns(Store.at(outputs)).before(longer).budget == 5
