import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lewis_hydra.config import Config
from lewis_hydra.store.claims import ClaimLostError, RunDeletedError, reserve, run_state, take
from lewis_hydra.store.owners import LiveOwners, Owner
from lewis_hydra.store.repair import examine
from lewis_hydra.store.slurm import QueuedJob


@pytest.fixture
def store(empty_store):
    return empty_store


def test_of_many_racing_takers_exactly_one_wins(store):
    owners = [Owner.new(store) for _ in range(8)]
    with ThreadPoolExecutor(len(owners)) as pool:
        for number in range(30):
            folders = [store.new_folder(Config(), str(number))] * len(owners)
            folders[0].path.mkdir()
            assert sum(claim is not None for claim in pool.map(take, folders, owners)) == 1


def test_a_claim_from_another_machine_holds_until_its_heartbeat_stops(store, folder, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("os.uname", lambda: SimpleNamespace(nodename="another-node"))
        remote = Owner.new(store)
        claim = take(folder, remote)
    assert run_state(folder, LiveOwners(store)) == "running"
    assert (
        take(folder, Owner.new(store))
        is reserve(folder, Owner.new(store), LiveOwners(store))
        is None
    )

    os.utime(remote.path, (0, time.time() - 600))
    assert run_state(folder, LiveOwners(store)) == "interrupted"
    claim.check_held()
    assert take(folder, Owner.new(store)) is not None
    with pytest.raises(ClaimLostError):  # should it wake up, it may write no more
        claim.check_held()


def test_a_reused_pid_does_not_keep_a_claim_alive(store, folder):
    claim = take(folder, Owner.new(store))
    claim.update(process=claim.record["process"] | {"started": -100})
    assert run_state(folder, LiveOwners(store)) == "interrupted"


def test_a_deleted_run_never_has_two_holders(store, folder):
    first = take(folder, Owner.new(store))
    shutil.rmtree(folder.path)
    assert take(folder, Owner.new(store)) is None and not folder.path.exists()
    second = reserve(folder, Owner.new(store), LiveOwners(store))
    assert second.number == first.number
    with pytest.raises(RunDeletedError):
        first.check_held()
    first.update(state="failed")
    second.check_held()
    assert run_state(folder, LiveOwners(store)) == "queued"


@pytest.mark.parametrize(("host", "at_first"), [("another-node", "running"), (None, "interrupted")])
def test_a_result_that_nfs_may_still_hide_is_waited_for(store, folder, host, at_first):
    claim = take(folder, Owner.new(store))
    process = claim.record["process"]
    claim.update(state="done", process=process | {"host": host or process["host"]})
    assert run_state(folder, LiveOwners(store)) == at_first
    os.utime(claim.path, (0, time.time() - 120))
    assert "result.json is missing" in examine(folder, LiveOwners(store)).damage


def test_on_macos_a_drifting_boot_time_kills_no_claim(store, folder, monkeypatch):
    monkeypatch.setattr("psutil.LINUX", False)
    monkeypatch.setattr("psutil.Process.create_time", lambda process: 1.8e9)
    monkeypatch.setattr("psutil.boot_time", iter(range(0, 9999, 60)).__next__)
    take(folder, Owner.new(store))
    assert run_state(folder, LiveOwners(store)) == "running"


def test_a_run_whose_turn_never_came_is_unstarted(store, folder):
    owner = Owner.new(store)
    reserve(folder, owner, LiveOwners(store))
    owner.retire()
    assert run_state(folder, LiveOwners(store)) == "unstarted"
    folder.append_history({"step": 1})
    assert run_state(folder, LiveOwners(store)) == "interrupted"


def test_a_job_of_another_cluster_lives_by_its_heartbeat(store, folder, monkeypatch):
    queue = {}
    monkeypatch.setattr("lewis_hydra.store.owners.which", lambda command: command)
    monkeypatch.setattr("lewis_hydra.store.slurm.queued_jobs", lambda *_: queue)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("os.uname", lambda: SimpleNamespace(nodename="far-node"))
        job = Owner.new(store)
        job.announce("7", "7.out")
        take(folder, job)
    assert run_state(folder, LiveOwners(store)) == "running"
    queue["7"] = QueuedJob("OUT_OF_MEMORY", "1", "None", "")  # so it was one of this cluster's
    assert run_state(folder, LiveOwners(store)) == "interrupted"
    queue.clear()
    job.stop_heartbeat()
    assert run_state(folder, LiveOwners(store)) == "interrupted"
