"""Workers that fail, hang or lose their runs, and how work is shared among them."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from multiprocessing import Pipe
from unittest.mock import Mock

import psutil
import pytest
import torch

from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.engines.hardware import choose_hardware, has_kernels
from lewis_hydra.launching.hydra.composition import compose
from lewis_hydra.launching.pool import Ended, Pool, catching_stop_signals
from lewis_hydra.launching.slots import WorkerSlot, available_cores, slots_for
from lewis_hydra.store.claims import latest_claim, run_state, take
from lewis_hydra.store.owners import LiveOwners
from tests.support.commands import claims, wait_until
from tests.support.queues import EAGER, misbehaving, queue, try_here


def test_sys_exit_in_an_agent_is_a_failure_with_a_traceback(outputs):
    owner, (folder,) = queue(outputs, misbehaving("exit"))
    state, claim = try_here(owner, folder)
    assert state == claim["state"] == "failed" and "sys.exit(0)" in claim["reason"]
    assert "misbehaving.py" in folder.traceback_file.read_text()


def test_a_reason_is_stored_as_clean_text(outputs):
    owner, (folder,) = queue(outputs, misbehaving("undecodable"))
    _, claim = try_here(owner, folder)
    assert claim["reason"].endswith(r": cannot read caf\udce9 [2J.csv")
    assert r"caf\udce9" in folder.traceback_file.read_text("utf-8")


@pytest.mark.parametrize("relaunched", [False, True])
def test_a_run_whose_folder_is_deleted_fails_and_writes_nothing(outputs, relaunched, caplog):
    owner, (folder,) = queue(outputs, EAGER)
    others = []

    def delete(step, _):
        if step == 2:
            shutil.rmtree(folder.path)
            if relaunched:
                others.append(queue(outputs, EAGER)[0])
                try_here(others[0], folder, lambda *_: False)  # its claim has our number
        return True

    state, claim = try_here(owner, folder, delete)
    assert state == "failed" and "was deleted" in caplog.text
    assert folder.path.exists() == relaunched and not folder.traceback_file.exists()
    if relaunched:
        assert (claim["owner"], claim["state"]) == (others[0].name, "queued")


def test_a_run_that_cannot_use_its_gpu_fails_with_the_cause(outputs, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    runs = [[*EAGER, f"device={d}", f"seed={n}"] for n, d in enumerate(("auto", "cuda", "cpu"))]
    owner, folders = queue(outputs, *runs)
    (_, auto), (_, cuda), (_, cpu) = (try_here(owner, folder) for folder in folders)
    assert [claim["state"] for claim in (auto, cuda, cpu)] == ["failed", "failed", "done"]
    assert all("driver for CUDA 13.0" in claim["reason"] for claim in (auto, cuda))
    devices = [row["device"] for row in result_rows(owner.store)]
    assert devices == [None, None, choose_hardware(folders[2].config()).name]


def test_which_cards_a_build_of_torch_has_kernels_for():
    cuda_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
    cuda_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90a"]
    cards = {"P40": (6, 1), "V100": (7, 0), "L40": (8, 9), "H100": (9, 0), "B200": (10, 0)}
    assert [c for c in cards if not has_kernels(cuda_13, *cards[c])] == ["P40", "V100"]
    assert [c for c in cards if not has_kernels(cuda_12_6, *cards[c])] == ["B200"]
    assert has_kernels(cuda_13, 13, 0)


@pytest.mark.slow
def test_one_runs_trouble_is_its_own_even_off_the_main_thread(outputs):
    runs = [misbehaving("spoil"), EAGER, misbehaving("never")]
    owner, folders = queue(outputs, *runs)
    shutil.rmtree(folders[1].path)
    states = {}

    def work():
        with catching_stop_signals() as signals:
            states.update(Pool(owner, [WorkerSlot(None)], lambda *_: None).run(folders, signals))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert list(states.values()) == ["failed", "failed", "done"]
    assert not folders[1].path.exists()


@pytest.mark.slow
def test_a_hung_worker_is_given_a_word_and_a_bounded_wait(outputs, monkeypatch, caplog):
    monkeypatch.setattr("lewis_hydra.launching.pool.STOP_SECONDS", 1)
    owner, (hung, next_one) = queue(outputs, misbehaving("hang"), EAGER)

    def stop(*_):
        wait_until((outputs / "hanging").exists)
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.chdir(outputs)
    with catching_stop_signals() as signals:
        states = Pool(owner, [WorkerSlot(None)], stop).run([hung, next_one], signals)
    assert states == {hung: "interrupted", next_one: "queued"}
    assert caplog.messages[0].startswith("stopping") and hung.run_id in caplog.messages[1]
    assert not psutil.pid_exists(int((outputs / "hanging").read_text()))


UNGUARDED = """
import json, sys
from lewis_hydra.launching import pool
from lewis_hydra.launching.slots import WorkerSlot
from lewis_hydra.store import Store
from lewis_hydra.store.owners import Owner

print("started", flush=True)
pool.STOP_SECONDS, store = 1, Store.at(".")
owner = Owner(store, json.loads(sys.argv[1])["owner"])
owner.announce()
pool.Pool(owner, [WorkerSlot(None)], lambda *_: None).run(list(store.folders().values()), [])
"""


@pytest.mark.slow
def test_a_hung_worker_dies_with_the_unguarded_script_that_launched_it(outputs):
    owner, (folder,) = queue(outputs, misbehaving("hang"))
    (outputs / "script.py").write_text(UNGUARDED)
    command = [sys.executable, "script.py", json.dumps(latest_claim(folder).record)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=outputs, **pipes) as script:
        try:
            wait_until((outputs / "hanging").exists, 60)
            assert run_state(folder, LiveOwners(owner.store)) == "running"
        finally:
            script.kill()
        assert script.communicate(timeout=30)[0] == "started\n"
    wait_until(lambda: run_state(folder, LiveOwners(owner.store)) == "interrupted", 30)


def test_workers_share_out_cores_and_gpus(monkeypatch):
    monkeypatch.setattr("lewis_hydra.launching.slots.available_cores", lambda: 8)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,6")
    auto, shared = compose([])[0], compose(["training.path=shared"])[0]
    cpu, third = replace(auto, device="cpu"), replace(auto, device="cuda:2")
    assert slots_for(None, [auto] * 9) == [WorkerSlot("3"), WorkerSlot("5"), WorkerSlot("6")]
    visible = [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in slots_for(4, [auto] * 9)]
    assert visible == ["3", "5", "6", "3"]
    assert slots_for(None, [cpu] * 9) == slots_for(None, [shared] * 9) == [WorkerSlot(None)] * 8
    assert len(slots_for(None, [replace(cpu, threads=3)] * 9)) == 2
    (only,) = slots_for(None, [third] * 9)
    assert only.gpu and only.environment == {}


def test_without_nvidia_smi_only_a_run_that_asks_for_a_gpu_may_take_one(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    auto = compose([])[0]
    for slot in slots_for(2, [auto] * 4):
        assert slot.environment == {"CUDA_VISIBLE_DEVICES": ""}
    (only,) = slots_for(None, [replace(auto, device="cuda")] * 4)
    assert only.gpu and only.environment == {}
    monkeypatch.setenv("SLURM_JOB_GPUS", "3")
    assert slots_for(None, [auto] * 4) == [only]


def test_a_job_without_gpus_takes_none_of_its_nodes(monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a; echo GPU-b\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    configs = [compose([])[0]] * 4
    assert [slot.gpu for slot in slots_for(None, configs)] == ["GPU-a", "GPU-b"]
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    (slot,) = slots_for(None, configs)
    assert slot.gpu is None and slot.environment == {"CUDA_VISIBLE_DEVICES": ""}


def test_a_jobs_cores_are_those_that_it_is_both_allotted_and_bound_to(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    for bound, cores in ((1, 1), (64, 4)):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, bound=bound: set(range(bound)))
        assert available_cores() == cores


@pytest.mark.slow
def test_a_faulty_gpu_gets_no_more_runs_and_its_run_goes_to_another(outputs, caplog):
    runs = [[*misbehaving("full_gpu"), f"seed={seed}"] for seed in range(4)]
    owner, folders = queue(outputs, *runs)
    states = Pool(owner, [WorkerSlot("0"), WorkerSlot("1")], lambda *_: None).run(folders, [])
    assert set(states.values()) == {"done"}
    assert [c["state"] for folder in folders for c in claims(folder.path)].count("failed") == 1
    assert "GPU 0 is set aside" in caplog.text


def test_a_run_that_fails_on_two_gpus_is_itself_at_fault(outputs, monkeypatch):
    owner, folders = queue(outputs, *([*EAGER, f"seed={seed}"] for seed in range(5)))
    used = []

    class Worker:  # on which the first run is too large for any GPU, and every other ends at once
        def __init__(self, slot):
            self.slot, self.folder, self.process = slot, None, Mock()
            self.pipe, theirs = Pipe()
            theirs.close()

        def assign(self, owner, folder):
            self.folder = folder
            used.append((folders.index(folder), self.slot.gpu))

        def receive(self):
            state = "failed" if self.folder == folders[0] else "done"
            take(self.folder, owner).update(state=state, reason="CUDA out of memory")
            return Ended(state)

        def close(self, deadline):
            pass

    monkeypatch.setattr("lewis_hydra.launching.pool._Worker", Worker)
    states = Pool(owner, [WorkerSlot("a"), WorkerSlot("b")], lambda *_: None).run(folders, [])
    assert list(states.values()) == ["failed"] + ["done"] * 4
    assert used[:5] == [(0, "a"), (1, "b"), (0, "b"), (2, "a"), (3, "b")]


@pytest.mark.parametrize(
    ("room", "reason"),
    [
        (1, "CUDA-capable device(s) is/are busy or unavailable"),
        (2, "CUDA out of memory"),
        (0, "CUDA out of memory"),
    ],
)
def test_a_gpu_without_room_for_all_workers_goes_on_with_fewer(outputs, monkeypatch, room, reason):
    owner, folders = queue(outputs, *([*EAGER, f"seed={seed}"] for seed in range(12)))
    on_the_gpu = set()

    class Worker:  # which keeps its place on the GPU for as long as it lives
        def __init__(self, slot):
            self.slot = slot
            self.process = Mock()
            self.pipe, theirs = Pipe()
            theirs.close()

        def assign(self, owner, folder):
            self.folder = folder
            if len(on_the_gpu) < room:
                on_the_gpu.add(self)

        def receive(self):
            state = "done" if self in on_the_gpu else "failed"
            take(self.folder, owner).update(state=state, reason=reason)
            return Ended(state, ends_worker=state == "failed")

        def close(self, deadline):
            on_the_gpu.discard(self)

    monkeypatch.setattr("lewis_hydra.launching.pool._Worker", Worker)
    pool = Pool(owner, [WorkerSlot("0")] * 4, lambda *_: None)
    assert set(pool.run(folders, []).values()) == {"done" if room else "failed"}
    assert len(pool.free) == max(1, room)


@pytest.mark.slow
def test_a_store_that_takes_no_claim_ends_the_runs_without_a_traceback(outputs, caplog, capfd):
    owner, folders = queue(outputs, *([*EAGER, f"seed={seed}"] for seed in range(2)))
    for folder in folders:  # even root cannot write here, as on a full disk
        shutil.rmtree(folder.path / "claims")
        (folder.path / "claims").touch()
    states = Pool(owner, [WorkerSlot(None)], lambda *_: None).run(folders, [])
    assert set(states.values()) == {"interrupted"}
    assert caplog.text.count("runs cannot start") == 1 and "Traceback" not in capfd.readouterr().err


def test_a_full_disk_starts_no_further_run(outputs, monkeypatch, caplog):
    owner, folders = queue(outputs, *([*EAGER, f"seed={seed}"] for seed in range(3)))

    def fail(owner, folder):
        reason = f"OSError: {OSError(errno.ENOSPC, 'No space left on device')}"
        take(folder, owner).update(state="failed", reason=reason)

    worker = Mock(
        slot=WorkerSlot(None), pipe=Pipe()[0], assign=fail, receive=lambda: Ended("failed")
    )
    monkeypatch.setattr("lewis_hydra.launching.pool._Worker", lambda _: worker)
    states = Pool(owner, [worker.slot], lambda *_: None).run(folders, [])
    assert list(states.values()) == ["failed", "queued", "queued"]
    assert "the disk is full, so 2 runs will not start" in caplog.text
