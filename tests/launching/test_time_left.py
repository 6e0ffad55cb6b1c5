"""The time that a store's live runs still need."""

import pytest

from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.config import run_id
from lewis_hydra.launching.time_left import progress_of
from lewis_hydra.store import Store
from lewis_hydra.store.claims import reserve, take
from lewis_hydra.store.owners import LiveOwners, Owner
from tests.support.stores import quick

SMALL = {"channel.c_len": 2}
LARGE = {"channel.c_len": 3}


@pytest.fixture
def progress(outputs, monkeypatch):
    """Stores runs as (keys, state, seconds), and returns their ids and their progress.

    The model expects 10 s of a small run and 30 s of a large one, for 100 steps each.
    """
    model = {2: 10, 3: 30}
    module = "lewis_hydra.launching.time_left"
    monkeypatch.setattr(f"{module}.expected_seconds", lambda config: model[config.channel.c_len])
    monkeypatch.setattr(f"{module}.expected_steps", lambda config: 100)
    store = Store.at(outputs)
    store.prepare()
    owner = Owner.new(store)

    def measure(*runs):
        ids = []
        for seed, (keys, state, seconds) in enumerate(runs):
            config = quick(keys, seed=seed)
            folder = store.new_folder(config, run_id(config))
            folder.path.mkdir()
            folder.write_config(config, {})
            ids.append(folder.run_id)
            if state == "done":
                folder.write_result({"converged": True, "steps": 100, "train_seconds": seconds})
            elif state == "running":
                take(folder, owner)
                folder.append_history({"step": 50, "seconds": seconds})
            else:
                reserve(folder, owner, LiveOwners(store))
        return ids, progress_of(result_rows(store), LiveOwners(store))

    return measure


def test_a_run_is_expected_to_take_as_long_as_its_settings_finished_runs(progress):
    done = [(SMALL, "done", 30), (SMALL, "done", 50)]
    live = [(SMALL, "running", 10), (SMALL, "running", 80), *[(SMALL, "queued", 0)] * 2]
    ids, found = progress(*done, *live)
    assert [found.seconds_needed[run] for run in ids[2:]] == [30, 20, 40, 40]
    assert found.seconds_left == 65


def test_another_setting_is_expected_to_keep_the_pace_so_far(progress):
    ids, found = progress((SMALL, "running", 10), (LARGE, "queued", 0))  # half the expected speed
    assert [found.seconds_needed[run] for run in ids] == [10, 60] and found.seconds_left == 70


def test_no_time_is_given_while_all_runs_wait(progress):
    assert progress((SMALL, "done", 30), (SMALL, "queued", 0))[1].seconds_left is None
