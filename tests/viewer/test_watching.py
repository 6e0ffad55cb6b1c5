"""A refresh finds every change, and reads nothing else."""

import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.store import Store
from lewis_hydra.store.claims import reserve, take
from lewis_hydra.store.owners import LiveOwners, Owner
from lewis_hydra.viewer import watching
from lewis_hydra.viewer.address import Address
from lewis_hydra.viewer.app import draw
from lewis_hydra.viewer.watching import WatchedStore
from tests.support.planted import USUAL, plant
from tests.viewer.conftest import GAME, record, speak

LISTENERS = []
sys.addaudithook(lambda event, about: event == "open" and [f(about[0]) for f in LISTENERS])


@pytest.fixture
def opened():
    """The paths that Python opens from now on."""
    paths = []
    LISTENERS.append(lambda path: paths.append(str(path)))
    yield paths
    LISTENERS.clear()


def test_a_refresh_opens_only_the_run_that_changed(outputs, grid, opened, monkeypatch):
    monkeypatch.setattr(watching, "_SETTLED_SECONDS", -1)
    store = Store.at(outputs)
    store.prepare()
    queued = plant(outputs, GAME | {"seed": 9}, unfinished=True)
    reserve(queued, Owner.new(store), LiveOwners(store))
    watched = WatchedStore(str(outputs))

    def runs_opened():
        opened.clear()
        watched.refresh()
        draw(Address.parse("/sweep?sweep=grid"), watched)
        return {run for run in watched.folders if any(run in path for path in opened)}

    assert len(runs_opened()) == 13
    versions = [watched.version(), watched.version("grid")]
    assert runs_opened() == set()
    assert [path for path in opened if "/sweeps/" in path] == []
    assert watched.version() == versions[0]
    speak(queued)
    assert runs_opened() == {queued.run_id}
    assert watched.version() != versions[0]
    assert watched.version("grid") == versions[1]


def test_a_file_that_changes_twice_within_its_clocks_tick_is_read_again(outputs):
    folder = plant(outputs, {}, topsim=0.1)
    path = folder.path / "result.json"
    first = path.read_bytes()
    folder.write_result(folder.result() | {"topsim": 0.2})
    watched = WatchedStore(str(outputs))
    os.utime(path)
    watched.refresh()
    before = path.stat()
    path.write_bytes(first)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    watched.refresh()
    assert watched.runs()[0]["topsim"] == 0.1


STEPS = ["plan", "queue", "start", "finish", "rescore", "damage", "remove", "die", "name"]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 1)), min_size=6, max_size=14))
def test_after_any_changes_it_has_what_a_fresh_reading_has(tmp_path_factory, monkeypatch, steps):
    monkeypatch.setattr(watching, "_SETTLED_SECONDS", -1)
    store = Store.at(tmp_path_factory.mktemp("store"))
    store.prepare()
    owner = Owner.new(store)
    watched = WatchedStore(str(store.root))
    folders = {}
    for time, (step, seed) in enumerate(steps):
        if seed not in folders:
            folders[seed] = plant(store.root, {"seed": seed}, unfinished=True)
        folder = folders[seed]
        before = {path: path.stat().st_mtime_ns for path in store.root.rglob("*")}
        if step == "queue":
            reserve(folder, owner, LiveOwners(store))
        elif step == "start":
            take(folder, owner)
        elif step == "finish":
            folder.finish(USUAL | {"steps": time}, [], {}, {})
        elif step == "rescore" and folder.result():
            probes = {"probes": {"mine": {"_source_": time}}}
            folder.write_result(folder.result() | {"extra": {"mine": 1}, "provenance": probes})
        elif step == "damage":
            (folder.path / "config.json").write_text("{")
        elif step == "remove":
            shutil.rmtree(folders.pop(seed).path)
        elif step == "die":
            owner.retire()
            owner = Owner.new(store)
        elif step == "name":
            record(store.root, f"sweep{time}", [folder])
        for path in store.root.rglob("*"):  # as if a second had passed
            if path.stat().st_mtime_ns != before.get(path):
                os.utime(path, (time, time))
        watched.refresh()
        fresh = result_rows(store)
        assert watched.runs() == fresh
        assert [run.sweeps for run in watched.runs()] == [run.sweeps for run in fresh]
