"""What a machine cannot hold is refused when the launch is planned."""

import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from lewis_hydra.launching import memory
from lewis_hydra.launching.hydra.composition import compose
from tests.support.commands import ROOT
from tests.support.launching import said

WIDE = "-m agent.hidden=2000 seed=range(8) device=cpu dry_run=true"  # about 4 GB each


@pytest.fixture(autouse=True)
def _laptop(monkeypatch, tmp_path):
    """A machine with 16 GB and 8 cores, whose control groups lie in the test's folder."""
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=16e9))
    monkeypatch.setattr("lewis_hydra.launching.slots.bound_cores", lambda: 8)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "groups")


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("channel.c_voc=10000 channel.c_len=60", "lower channel.c_voc"),
        (
            "recipe=faithful channel.c_voc=100000 channel.c_len=1 agent.sender_embedding=16384",
            "embeddings",
        ),
        (
            "recipe=faithful game.i_val=1000 population.senders=30 channel.c_len=100",
            "population.senders",
        ),
        ("training.stages=[{steps:5},{steps:5}] training.batch_size=500000", "training.batch_size"),
    ],
)
def test_a_run_that_is_too_large_is_refused_with_its_cause(line, key, outputs):
    error = said(f"{line} device=cpu", code=2).splitlines()[-1]
    assert "more than the 16.0 GB that this machine has" in error and key in error
    assert not outputs.exists()


def test_a_step_that_several_trials_make_too_large_names_their_key():
    line = "recipe=faithful game=discrimination game.i_val=300 game.candidates=4096 dry_run=true"
    line += " training.batch_size=5120"
    assert "estimator.trials_per_message" in said(line, code=2)


def test_workers_are_counted_and_the_advice_works():
    error = said(f"{WIDE} workers=8", code=2)
    (room,) = re.findall(r"8 workers would need .*: use workers=(\d)", error)
    assert f"{room} workers on" in said(f"{WIDE} workers={room}")
    assert f"{room} workers on" in said(WIDE)
    said(f"{WIDE} workers={int(room) + 1}", code=2)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/user/job", {"user/job/memory.max": "max", "user/memory.max": "2000000000"}),
        ("4:memory:/job\n1:cpu:/", {"memory/job/memory.limit_in_bytes": "2000000000"}),
        ("0::/hidden/by/docker", {"memory.max": "2000000000\n"}),
    ],
)
def test_a_control_groups_limit_counts(tmp_path, own, files):
    (tmp_path / "own").write_text(own)
    for name, text in files.items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(text)
    assert "the 2.0 GB that this container or job (cgroup) allows" in said(WIDE, code=2)


def test_the_memory_of_the_job_that_launches_counts(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1024")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert "the 2.1 GB that this SLURM job has" in said(WIDE, code=2)


def test_a_cluster_is_not_judged_by_the_machine_that_submits():
    line = "-m hydra/launcher=slurm dry_run=true channel.c_voc=10000"
    assert "1 SLURM job" in said(f"{line} channel.c_len=60")
    assert "more than the 64.0 GB" in said(f"{line} channel.c_len=200", code=2)


def test_a_real_cap_on_the_address_space_counts():
    launch = [sys.executable, ROOT / "launch.py", *WIDE.split()]
    capped = ["bash", "-c", 'ulimit -v 3000000; exec "$@"', "bash", *launch]
    ended = subprocess.run(capped, capture_output=True, text=True, check=False)
    assert ended.returncode == 2 and "`ulimit -v`" in ended.stderr


@pytest.mark.slow
def test_the_estimate_is_near_what_a_run_takes():
    words = ["recipe=faithful", "channel.c_voc=5000", "channel.c_len=30", "training.path=reference"]
    words += ["training.max_steps=2", "device=cpu", "wandb.mode=disabled"]
    script = (
        f"import lewis_hydra; lewis_hydra.train(*{words}); print(open('/proc/self/status').read())"
    )
    status = subprocess.check_output([sys.executable, "-c", script], text=True)
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    assert 0.5 < memory.bytes_needed(compose(words)[0]) / peak < 1.2
