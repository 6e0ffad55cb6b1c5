"""What sbatch is given, as seen by a stand-in. test_slurm.py has the real one."""

import os
import pickle
import re
import signal

import pytest

from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.schema import SlurmConfig
from lewis_hydra.launching.slurm.job import Job
from lewis_hydra.launching.slurm.request import job_request
from lewis_hydra.store import Store
from tests.support.commands import lewis
from tests.support.launching import QUICK, said
from tests.support.stores import command

EXTRA = "+hydra.launcher.additional_parameters"
LAUNCH = f"-m hydra/launcher=slurm {' '.join(QUICK)}"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Writes a shell script in place of one of SLURM's commands."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr("lewis_hydra.store.owners.SQUEUE_EVERY_SECONDS", 0)

    def write(name, text):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    for name in ("srun", "scontrol", "sinfo", "sacct"):
        write(name, "")
    write("squeue", "test ! -e script || echo '7|PENDING|1|None|script'")
    write("sbatch", 'cp "$1" script; env > variables; echo Submitted batch job 7')
    return write


@pytest.fixture
def submitted(tmp_path, stand_in):
    """Launches, and returns the script and the environment that sbatch got."""

    def launch(line):
        said(f"{LAUNCH} {line}")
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
        ("hydra.launcher.mem=100M", "that each job asks for"),
        ("hydra.launcher.mem_gb=-4", "a size is like"),
        ("hydra.launcher.mem_per_cpu=lots", "a size is like"),
        ("hydra.launcher.cpus_per_task=-1", "at least 1"),
        ("hydra.launcher.gpus_per_node=-1", "at least 1"),
        ("hydra.launcher.timeout_min=-5", "not a SLURM time"),
        ("\"hydra.launcher.comment='a\nb'\"", "must be one line"),
        (f"\"{EXTRA}.reservation='a\rb'\"", "must be one line"),
    ],
)
def test_the_plan_refuses_launcher_keys_that_cannot_work(word, message):
    assert message in said(f"-m hydra/launcher=slurm dry_run=true {word}", code=2)


@pytest.mark.slow
def test_a_missing_wandb_key_is_caught_before_anything_is_queued(stand_in, outputs, tmp_path):
    # In a process of its own, since W&B's client keeps a key that an earlier test gave it.
    refused = lewis("launch", *LAUNCH.split(), "wandb.mode=online", code=2)
    assert "WANDB_API_KEY" in refused.stderr
    assert not outputs.exists() and not (tmp_path / "script").exists()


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


@pytest.mark.parametrize(
    ("site_file", "typed", "options"),
    [
        ("additional_parameters:\n  time: 12:00:00", "", ["--time=720"]),
        ("timeout_min: 1:30:00\nmem_gb: 08", "", ["--time=90", "--mem=8GB"]),
        ("timeout_min: 45:30", "", ["--time=46"]),
        ("account: 0012345\nqos: 1.10", "", ["--account=0012345", "--qos=1.10"]),
        ("account: 1_000\ncomment: 12e345", "", ["--account=1_000", "--comment=12e345"]),
        ("qos: a", "hydra.launcher.timeout_min=2-00:00", ["--time=2880"]),
        ("qos: a", "hydra.launcher.account=12e3", ["--account=12e3"]),
        ("qos: a", "hydra.launcher.partition=quick,slow", ["--partition=quick,slow"]),
        ("qos: a", "hydra.launcher.exclude=n[01-04],m1", ["--exclude='n[01-04],m1'"]),
    ],
)
def test_values_mean_what_they_do_to_slurm_and_the_plan_shows_them(
    stand_in, tmp_path, site_file, typed, options
):
    (tmp_path / "conf/local").mkdir(parents=True)
    (tmp_path / "conf/local/slurm.yaml").write_text(site_file)
    printed = said(f"{LAUNCH} --config-dir conf {typed}")
    asked = re.search("each job asks SLURM for (.*)", printed)[1].split()
    script = (tmp_path / "script").read_text()
    assert set(options) <= set(asked) and "--wckey" not in script
    assert [option for option in asked if f"#SBATCH {option}\n" not in script] == []


def test_an_experiments_launcher_keys_are_read_as_written_too(submitted, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    text = "# @package _global_\nseed: 010\nhydra:\n  launcher:\n    account: 007\n"
    (tmp_path / "conf/experiment/mine.yaml").write_text(text)
    assert "--account=007\n" in submitted("--config-dir conf experiment=mine")[0]


@pytest.mark.parametrize(
    "printed",
    ["41", "41;far", "Submitted batch job 41 on cluster far", "Your job 2 of 9\\n41"],
)
@pytest.mark.parametrize("seeds", ["0", "0,1"])
def test_a_job_id_is_found_however_sbatch_prints_it(stand_in, printed, seeds):
    stand_in("sbatch", f"echo >> calls; printf '{printed}\\n'")
    jobs = "41|PENDING|1|None|\\n41_0|PENDING|1|None|\\n41_1|PENDING|1|None|\\n"
    stand_in("squeue", f"test ! -e calls || printf '{jobs}'")
    line = f"{LAUNCH} seed={seeds} hydra.launcher.runs_per_job=1"
    assert "as SLURM job 41\n" in said(line)
    assert "submitted" not in said(line)


@pytest.mark.parametrize(
    ("words", "resources", "gpus"),
    [
        ("", "gpu:2", None),
        ("hydra.launcher.partition=p", "gpu:a100:4(S:0-1)", "--gpus-per-node=1"),
        ("hydra.launcher.partition=p", None, "--gpus-per-node=1"),
        ("hydra.launcher.partition=p", "(null)", None),
        ("hydra.launcher.partition=p agent.hidden=500", "(null)", None),
        ("hydra.launcher.partition=p device=cpu", "gpu:2", None),
        ("hydra.launcher.gres=shard:1", "gpu:2", "--gres=shard:1"),
        ("hydra.launcher.gres=mps:50", "gpu:2", "--gres=mps:50"),
    ],
)
def test_whoever_names_a_partition_with_gpus_gets_one(
    stand_in, monkeypatch, words, resources, gpus
):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.13.0")  # a build for CUDA
    stand_in("sinfo", f"echo 'gres:{resources}'" if resources else "exit 1")
    plan = said(f"-m hydra/launcher=slurm recipe=faithful game.i_val=4 dry_run=true {words}")
    asked = re.search("each job asks SLURM for (.*)", plan)[1]
    assert re.findall(r"--g\S+", asked) == ([gpus] if gpus else [])


def test_a_torch_without_cuda_keeps_the_partitions_gpu_and_trains_on_its_cores(
    stand_in, monkeypatch
):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.13.0+cpu")
    plan = said("-m hydra/launcher=slurm recipe=faithful game.i_val=4 hydra.launcher.partition=p")
    assert "--gpus-per-node=1" in plan and "which this torch cannot use" in plan
    (folder,) = Store.at("outputs").folders().values()
    assert folder.config().device == "cpu"


@pytest.mark.parametrize(
    ("keys", "workers", "gigabytes"),
    [
        ({}, None, None),
        ({"mem": "0"}, None, None),
        ({"mem_gb": 4}, 3, 4),
        ({"mem": "2048"}, None, 2),
        ({"mem_per_cpu": "2G"}, 3, 6),
        ({"mem_per_cpu": "1g", "cpus_per_gpu": 4, "gpus_per_node": 2}, 3, 8),
        ({"mem_per_gpu": "5G"}, None, 5),
    ],
)
def test_the_memory_of_a_job(keys, workers, gigabytes):
    request = job_request(vars(SlurmConfig()) | keys, workers, Store.at("outputs"))
    assert request.memory_bytes == (gigabytes and gigabytes * 2**30)


@pytest.mark.parametrize(
    ("reason", "misfit"),
    [
        *((reason, False) for reason in ("Priority", "Resources", "QOSMaxJobsPerUserLimit")),
        *((reason, True) for reason in ("QOSMinGRES", "QOSMinCpuNotSatisfied", "MaxMemPerLimit")),
        *((reason, True) for reason in ("QOSMaxGRESPerNode", "PartitionNodeLimit")),
    ],
)
def test_status_gives_slurms_reason_for_a_job_that_waits(submitted, stand_in, reason, misfit):
    submitted("")
    stand_in("squeue", f"echo '7|PENDING|1|{reason}|script'")
    shown = command("status").out
    assert f"SLURM job 7 waits ({reason})" in shown and ("If that lasts" in shown) == misfit


def test_status_says_how_a_job_ended_that_squeue_has_forgotten(submitted, stand_in):
    submitted("")
    stand_in("squeue", "")
    stand_in("sacct", "echo '6|COMPLETED'; echo '7|OUT_OF_MEMORY'")
    shown = command("status").out
    assert "SLURM job 7 ended (OUT_OF_MEMORY), and left 1 run unfinished" in shown
    assert "7_0_log.out was never written" in shown and shown.endswith("1 run: 1 unstarted\n")
    assert "1 new" in said(f"{LAUNCH} dry_run=true")
