"""What sbatch is given, as seen by a stand-in. test_slurm.py has the real one."""

import os
import pickle
import signal

import pytest

from lewis_hydra.errors import UserError
from lewis_hydra.launching.slurm.job import Job
from tests.support.launching import QUICK, said

EXTRA = "+hydra.launcher.additional_parameters"


@pytest.fixture
def submitted(tmp_path, monkeypatch):
    """Launches, and gives the script and the environment that sbatch got."""
    (tmp_path / "bin").mkdir()
    commands = dict.fromkeys(("srun", "scontrol"), "")
    commands["squeue"] = "test ! -e script || echo '7|PENDING|1|None|script'"
    commands["sbatch"] = 'cp "$1" script; env > variables; echo Submitted batch job 7'
    for name, text in commands.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def launch(line):
        said(f"-m hydra/launcher=slurm {' '.join(QUICK)} {line}")
        return (tmp_path / "script").read_text(), (tmp_path / "variables").read_text()

    return launch


def test_srun_is_told_the_cores_too(submitted):
    *options, srun = submitted("workers=4")[0].strip().splitlines()
    assert "#SBATCH --cpus-per-task=4" in options and " --cpus-per-task=4 " in srun


def test_our_options_beat_sbatchs_variables_and_the_others_hold(submitted, monkeypatch):
    for name in ("TIMELIMIT", "MEM_PER_NODE", "MEM_PER_CPU", "SIGNAL", "JOB_NAME", "ACCOUNT"):
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    script, variables = submitted("hydra.launcher.mem_gb=8")
    assert "#SBATCH --mem=8GB" in script and os.environ["SBATCH_SIGNAL"] == "1"
    assert [line for line in variables.split() if "SBATCH_" in line] == ["SBATCH_ACCOUNT=1"]


def test_memory_by_the_gpu_keeps_the_gpu():
    line = "-m hydra/launcher=slurm recipe=robust game.i_val=4 dry_run=true"
    assert "without GPUs" in said(line)
    assert "with GPUs" in said(f"{line} hydra.launcher.mem_per_gpu=8G")


def test_a_container_runs_the_snapshot(submitted):
    script, _ = submitted("\"+hydra.launcher.python='singularity exec img.sif python'\"")
    assert "/code/" in script and "singularity exec img.sif python -P -u -m submitit" in script


@pytest.mark.slow
def test_additional_parameters_count_as_the_named_keys(submitted):
    grid = "-m experiment=table3 seed=0 hydra/launcher=slurm dry_run=true"
    jobs = [said(f"{grid} {w}") for w in (f"{EXTRA}.time=00:05:00", "hydra.launcher.timeout_min=5")]
    assert jobs[0] == jobs[1] != said(grid)
    script, _ = submitted(f"workers=2 {EXTRA}.cpus-per-gpu=4 {EXTRA}.time=1-02:30")
    assert "--cpus-per-gpu=4" in script and "--cpus-per-task" not in script
    assert "#SBATCH --time=1590\n" in script


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("+hydra.launcher.partiton=gpu", "the nearest is hydra.launcher.partition"),
        (f"{EXTRA}.signal=USR1", "use hydra.launcher.signal_delay_s"),
        (f"{EXTRA}.time=soon", "not a SLURM time"),
        (f"{EXTRA}.ntasks=2", "one node and one task"),
        ("hydra.launcher.nodes=2", "one node and one task"),
    ],
)
def test_the_plan_refuses_launcher_keys_that_cannot_work(word, message):
    assert message in said(f"-m hydra/launcher=slurm dry_run=true {word}", code=2)


def test_a_requeued_job_remembers_its_time_limits_without_progress(monkeypatch):
    monkeypatch.setattr("lewis_hydra.store.slurm.is_preempted", lambda _: False)

    def requeued(job, advanced):
        assert job._should_requeue("7", [signal.SIGUSR2], advanced)
        return pickle.loads(pickle.dumps(job.checkpoint())).function

    job = Job(None, [], None, most_stalled_requeues=2)
    for advanced in (False, False, True, False, False):
        job = requeued(job, advanced)
    with pytest.raises(UserError, match="raise timeout_min"):
        requeued(job, advanced=False)
