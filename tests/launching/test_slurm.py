"""Against a real SLURM with strict settings, and without accounting."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict

import psutil
import pytest

import lewis_hydra
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.schema import SlurmConfig
from lewis_hydra.launching.slurm.request import job_request
from lewis_hydra.launching.slurm.submit import cancel, submit
from lewis_hydra.store.claims import run_state
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.slurm import lacks_gpus, max_array_size
from tests.support import slurm
from tests.support.commands import (
    LEWIS,
    QUIET,
    ROOT,
    SMALL,
    TINY,
    attempts,
    claims,
    fingerprint,
    finish,
    folders,
    start,
    wait_until,
)
from tests.support.doctor import doctor
from tests.support.launching import launch_into, results
from tests.support.queues import EAGER, planned
from tests.support.stores import command

pytestmark = [pytest.mark.slow, pytest.mark.slurm]
ON_SLURM = ["-m", "hydra/launcher=slurm", "training.path=reference"]
HELD = "+hydra.launcher.additional_parameters.hold=true"


@pytest.fixture(scope="module")
def shared_cluster():
    if reason := slurm.why_unavailable():
        pytest.skip(reason)
    with slurm.running_cluster(**slurm.STRICT) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, monkeypatch, tmp_path):
    for name, value in shared_cluster.env.items():
        monkeypatch.setenv(name, value)
    for file in ("tests/support/agents.py", "examples/kl_to_average.py"):
        shutil.copy(ROOT / file, tmp_path)
    yield shared_cluster
    shared_cluster.clear()


def states(outputs):
    return [row["status"] for row in results(outputs)]


def own_receiver(**arguments):
    extra = [f"+agent.receiver.{key}={value}" for key, value in arguments.items()]
    return ["+agent.receiver._target_=agents.Receiver", *extra]


def test_more_runs_than_the_array_limit_from_two_launches_at_once(cluster, outputs):
    words = [*ON_SLURM, *TINY, "seed=range(6)", "hydra.launcher.runs_per_job=2"]
    launches = [start("launch", *words, HELD, f"outputs={outputs}") for _ in range(2)]
    said = "".join(finish(process).stderr for process in launches)
    assert sum(map(int, re.findall(r"submitted (\d+) run", said))) == 6
    assert states(outputs) == ["queued"] * 6
    assert "6 queued or running" in launch_into(outputs, *words, "dry_run=true").out
    jobs = cluster.jobs()
    assert len(jobs) >= 3
    cluster.run("scontrol", "release", *jobs)
    assert "6 done" in launch_into(outputs, *words, "hydra.launcher.wait=true").err
    assert [len(attempts(folder)) for folder in folders(outputs)] == [1] * 6


def test_submitit_slurm_waits_and_shares_the_store(cluster, outputs):
    words = ["-m", *EAGER, "seed=range(6)"]
    assert "6 done" in launch_into(outputs, *words, "hydra/launcher=submitit_slurm").err
    assert "#SBATCH --requeue" in next(outputs.glob("jobs/.submitit/*/*.sh")).read_text()
    assert "0 new, 6 done" in launch_into(outputs, *words, "hydra/launcher=slurm").err


@pytest.fixture(scope="module")
def slow_run(tmp_path_factory):
    """A run that crawls while its gate exists, and what it gives when undisturbed."""
    folder = tmp_path_factory.mktemp("undisturbed")
    shutil.copy(ROOT / "tests/support/agents.py", folder)
    words = [*SMALL, *own_receiver(gate=f"file://{folder}/gate"), "training.batch_size=32"]
    shutil.copy(ROOT / "examples/kl_to_average.py", folder)
    words += ["methods.kl._target_=kl_to_average.KL"]  # whose state must survive a requeue too
    words += ["training.max_steps=200", "training.stop_acc=1", "training.path=reference"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        lewis_hydra.train(*words, f"outputs={folder}/outputs", config_dir=folder)
    return words, folder / "gate", fingerprint(folders(folder / "outputs")[0])


def start_slowly(cluster, outputs, slow_run, *words):
    slow_run[1].touch()
    launch_into(outputs, *ON_SLURM, *slow_run[0], *words)
    (folder,), job = folders(outputs), max(cluster.jobs(), key=int)
    wait_until(lambda: attempts(folder))
    return folder, job


def check_resumed(cluster, folder, slow_run):
    assert (folder / "checkpoint.safetensors").exists()
    slow_run[1].unlink()
    cluster.drain()
    assert fingerprint(folder) == slow_run[2] and len(attempts(folder)) > 1


def test_a_time_limit_saves_and_requeues_with_and_without_srun(cluster, tmp_path, slow_run):
    limits = ["hydra.launcher.timeout_min=1", "hydra.launcher.signal_delay_s=20"]
    limits += ["training.checkpoint_seconds=999"]
    bare = ["hydra.launcher.use_srun=false", "hydra.launcher.tasks_per_node=null"]
    started = [
        start_slowly(cluster, tmp_path / name, slow_run, *limits, *words)
        for name, words in {"srun": [], "bare": bare}.items()
    ]
    for folder, job in started:
        wait_until((folder / "checkpoint.safetensors").exists)
        wait_until(lambda job=job: cluster.describe(job)["Restarts"] != "0")
        assert states(folder.parents[1])[0] in ("queued", "running")
    check_resumed(cluster, started[0][0], slow_run)
    assert fingerprint(started[1][0]) == slow_run[2] and len(attempts(started[1][0])) > 1


def test_preemption_with_a_grace_time_and_scontrol_requeue_save_and_continue(
    cluster, outputs, slow_run
):
    # Preemptions are not time limits, so they do not count against max_num_timeout.
    folder, job = start_slowly(cluster, outputs, slow_run, "hydra.launcher.max_num_timeout=0")
    cluster.run("sbatch", "--partition=urgent", "--cpus-per-task=4", "--wrap=true")
    wait_until(lambda: len(attempts(folder)) == 2 or job not in cluster.jobs(), 120)
    assert cluster.describe(job)["Restarts"] == "1"
    (folder / "checkpoint.safetensors").unlink()
    cluster.run("scontrol", "requeue", job)
    wait_until((folder / "checkpoint.safetensors").exists, 40)
    check_resumed(cluster, folder, slow_run)


def test_a_killed_worker_and_a_cancelled_job_are_picked_up_by_the_next_launch(
    cluster, outputs, slow_run
):
    folder, _ = start_slowly(cluster, outputs, slow_run, "training.checkpoint_seconds=0")
    wait_until((folder / "checkpoint.safetensors").exists)
    os.kill(claims(folder)[-1]["process"]["pid"], signal.SIGKILL)
    cluster.drain()
    (killed,) = results(outputs)
    assert killed["status"] == "interrupted" and killed["steps"] > 0

    launch_into(outputs, *ON_SLURM, *slow_run[0])
    bystander = cluster.run("sbatch", "--parsable", "--hold", "--wrap=true")
    wait_until(lambda: len(attempts(folder)) == 2)
    assert "cancelled 1 job" in command("cancel", outputs).err
    wait_until(lambda: cluster.jobs() == [bystander])
    (cancelled,) = results(outputs)
    assert cancelled["status"] == "interrupted" and cancelled["steps"] > killed["steps"]

    cluster.clear()
    launch_into(outputs, *ON_SLURM, *slow_run[0])
    check_resumed(cluster, folder, slow_run)


def test_from_inside_a_job_a_crashing_and_a_deleted_run_fail_alone(cluster, outputs, tmp_path):
    (tmp_path / "bomb1").touch()
    words = [
        *ON_SLURM,
        *TINY,
        *own_receiver(bomb=f"'file://{tmp_path}/bomb${{seed}}'"),
        "seed=range(4)",
    ]
    inside = ["env", "SLURM_MEM_PER_CPU=100", "SLURM_MEM_PER_NODE=100", LEWIS, "launch", *words]
    inside += [HELD, "workers=2", f"outputs={outputs}"]
    outer = cluster.run("sbatch", "--parsable", "--array=3", "--wrap", shlex.join(inside))
    wait_until(lambda: f"{outer}_3" not in cluster.jobs())
    (job,) = cluster.jobs()
    shutil.rmtree(folders(outputs)[0])
    cluster.run("scontrol", "release", job)
    cluster.drain()
    assert states(outputs) == ["failed", "done", "done"]
    assert cluster.describe(job)["JobState"] == "FAILED"
    status = command("status", outputs).out
    assert re.search("RuntimeError.*planted", status)
    for kind in ("traceback", "log"):
        with open(re.search(rf"{kind}: (.*)", status)[1]) as file:
            assert "raise RuntimeError" in (text := file.read())
    assert "was deleted" in text and "2 runs did not finish" in text
    (tmp_path / "bomb1").unlink()
    assert (
        "submitted 2 runs in 1 job" in launch_into(outputs, *words, "hydra.launcher.wait=true").err
    )
    assert states(outputs) == ["done"] * 4


def test_a_dialogue_about_dealt_rounds_gives_in_a_job_what_it_gives_here(cluster, tmp_path):
    shutil.copy(ROOT / "tests/invariants/users.py", tmp_path)
    words = ["+game.task._target_=users.Scenes", "+agent.dialogue._target_=users.Interview"]
    words += ["channel.c_voc=3", "channel.c_len=2"]
    words += ["recipe=faithful", "training.max_steps=5", "estimator.signalling=1", *QUIET]
    launch_into(tmp_path / "job", *ON_SLURM, *words, "hydra.launcher.wait=true")
    launch_into(tmp_path / "here", *words, "training.path=reference")
    (job,), (here,) = folders(tmp_path / "job"), folders(tmp_path / "here")
    assert fingerprint(job) == fingerprint(here)
    file = "language_receiver.csv"
    assert (job / file).read_bytes() == (here / file).read_bytes()


def test_edits_after_submission_do_not_reach_queued_jobs(cluster, outputs, tmp_path):
    for name in ("lewis_hydra", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "launch.py", tmp_path)
    (tmp_path / "conf/local/slurm.yaml").write_text("comment: from-the-site-file\n")
    words = [sys.executable, "launch.py", *ON_SLURM, *TINY, *own_receiver(), HELD]
    subprocess.run(words, check=True, capture_output=True)
    (job,) = cluster.jobs()
    assert cluster.describe(job)["Comment"] == "from-the-site-file"
    for name in ("conf/recipe/paper.yaml", "lewis_hydra/training/trainer.py", "agents.py"):
        (tmp_path / name).write_text("broken: [")
    cluster.run("scontrol", "release", job)
    cluster.drain()
    assert states(outputs) == ["done"]


def test_a_refusal_is_explained_and_launching_again_completes_the_sweep(
    cluster, outputs, tmp_path, monkeypatch
):
    words = [*ON_SLURM, *TINY, "seed=range(3)", "hydra.launcher.runs_per_job=1", HELD]
    done = launch_into(outputs, *words, "hydra.launcher.partition=nowhere", code=2)
    assert "invalid partition" in done.err.lower()

    # This sbatch takes the first array, and refuses the second.
    refusal = "{ echo QOSMaxSubmitJobPerUserLimit >&2; exit 1; }"
    with monkeypatch.context() as patch:
        wrap("sbatch", f'mkdir used || {refusal}\nexec $REAL "$@"', tmp_path, patch)
        done = launch_into(outputs, *words, code=2)
    assert "submitted 2 runs" in done.err and "QOSMaxSubmitJobPerUserLimit" in done.err
    assert "max_jobs=2" in launch_into(outputs, *words, "hydra.launcher.max_jobs=2", code=2).err
    assert "submitted 1 run" in launch_into(outputs, *words).err
    assert states(outputs) == ["queued"] * 3


def test_requeues_without_progress_are_bounded(cluster, outputs):
    # The warning comes while the worker is still starting up, as under too short a limit.
    launch_into(outputs, *ON_SLURM, *TINY, "hydra.launcher.max_num_timeout=0")
    (job,), (owner,) = cluster.jobs(), (outputs / "owners").glob("*.json")
    submitter = json.loads(owner.read_text())["process"]["pid"]
    pid = wait_until(
        lambda: (p := json.loads(owner.read_text())["process"]["pid"]) != submitter and p
    )
    wait_until(psutil.Process(pid).children)
    os.kill(pid, signal.SIGUSR2)
    cluster.drain()
    assert cluster.describe(job)["Restarts"] == "0" and states(outputs) == ["unstarted"]
    assert "raise timeout_min" in next(outputs.glob("jobs/slurm/*.out")).read_text()


def submit_here(outputs, *words, **settings):
    """One run in a job that is held."""
    plan = planned(outputs, [*EAGER, *words])
    keys = asdict(SlurmConfig()) | {"submitit_folder": f"{outputs}/jobs", "name": "test"}
    keys |= {"additional_parameters": {"hold": True}} | settings
    ((job, _, _),) = submit(plan, job_request(keys, None, plan.store))
    return plan.store, plan.runs[0].folder, job


def wrap(command, script, tmp_path, monkeypatch):
    """In the script, $REAL is the real command."""
    (path := tmp_path / "bin" / command).parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\nREAL={shutil.which(command)}\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")


def test_only_runs_that_can_use_a_gpu_ask_for_one(cluster, outputs, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "urgent")
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.13.0")  # a build for CUDA
    asked = []
    for seed, words in enumerate(
        [
            "device=auto",
            "device=auto training.path=shared",
            "device=cpu",
            "device=cuda hydra.launcher.partition=gpu",
        ]
    ):
        launch_into(outputs, *ON_SLURM, *TINY, HELD, f"seed={seed}", *words.split())
        asked.append(cluster.describe(max(cluster.jobs(), key=int)))
    assert ["TresPerNode" in job for job in asked] == [True, False, False, True]
    assert [job["Partition"] for job in asked] == ["urgent"] * 3 + ["gpu"]


def test_jobs_are_seen_whatever_squeues_defaults_and_stuck_ones_say_so(
    cluster, outputs, monkeypatch, tmp_path
):
    store, held, job = submit_here(outputs)
    _, too_long, other = submit_here(outputs, "seed=1", timeout_min=999, additional_parameters={})
    wait_until(lambda: cluster.describe(other)["Reason"] == "PartitionTimeLimit")
    with monkeypatch.context() as patch:
        for name in ("SQUEUE_PARTITION", "SQUEUE_NAMES", "SCANCEL_PARTITION"):
            patch.setenv(name, "urgent")
        wrap("squeue", 'echo >> calls; exec $REAL "$@"', tmp_path, patch)
        for _ in range(5):
            live_owners = LiveOwners(store, patient=True)
            assert [run_state(folder, live_owners) for folder in (held, too_long)] == ["queued"] * 2
        assert (tmp_path / "calls").read_text() == "\n"
        *_, first, second, _ = command("status", outputs).out.splitlines()
        assert f"`scontrol release {job}`" in first and "PartitionTimeLimit" in second
        _, newer, _ = submit_here(outputs, "seed=2")
        assert run_state(newer, LiveOwners(store, patient=True)) == "queued"
        assert len(cancel(store)) == 3
    assert not cluster.jobs() and run_state(held, LiveOwners(store)) == "unstarted"


def test_a_job_trains_where_no_variables_are_exported(cluster, outputs, monkeypatch):
    monkeypatch.setenv("SLURM_EXPORT_ENV", "NONE")  # as in a shell of Open OnDemand
    assert "1 done" in launch_into(outputs, *ON_SLURM, *TINY, "hydra.launcher.wait=true").err


def test_status_says_why_a_job_died_before_it_took_a_run(cluster, outputs, monkeypatch):
    monkeypatch.setattr("lewis_hydra.store.owners.SQUEUE_EVERY_SECONDS", 0)
    launch_into(outputs, *ON_SLURM, *TINY, "hydra.launcher.setup=['echo no such module','exit 3']")
    cluster.drain()
    shown = command("status", outputs).out
    assert re.search(r"SLURM job \d+ ended \(FAILED, NonZeroExitCode\), and left 1 run", shown)
    assert f"log: {next(outputs.glob('jobs/slurm/*.out'))}\n    no such module" in shown
    assert shown.endswith("1 run: 1 unstarted\n")


def test_the_doctor_outwaits_a_limit_that_passes(cluster, outputs, capsys, monkeypatch):
    def lift_the_limit(line):
        if "PartitionTimeLimit" in line:
            cluster.run("scontrol", "update", f"JobId={cluster.jobs()[0]}", "TimeLimit=10")

    monkeypatch.setattr("lewis_hydra.doctor.slurm_job.say", lift_the_limit)
    monkeypatch.setattr("lewis_hydra.store.owners.SQUEUE_EVERY_SECONDS", 1)
    words = ["hydra.launcher.timeout_min=999", "hydra.launcher.setup=['echo it started','exit 1']"]
    assert "it started" in doctor(capsys, outputs, "hydra/launcher=slurm", *words, code=1)


def test_jobs_on_another_cluster_are_looked_for_there(cluster, outputs, monkeypatch, tmp_path):
    # Several clusters need an accounting database, so ours plays the far one.
    with monkeypatch.context() as patch:
        for name in ("squeue", "scancel", "scontrol"):
            wrap(name, '[[ $1 != --clusters=far ]] || exec $REAL "${@:2}"', tmp_path, patch)
        wrap("sbatch", 'exec $REAL <(grep -v clusters=far "$1")', tmp_path, patch)
        store, folder, job = submit_here(
            outputs, additional_parameters={"hold": True, "clusters": "far"}
        )
        assert run_state(folder, LiveOwners(store)) == "queued" and max_array_size("far") == 2
        assert cancel(store) == [job]
    assert not cluster.jobs()
    with pytest.raises(UserError, match="name one"):
        submit_here(outputs, additional_parameters={"clusters": "far,near"})


def test_the_doctor_visits_a_node_through_the_users_settings(cluster, outputs, capsys, monkeypatch):
    monkeypatch.setattr("lewis_hydra.doctor.slurm_job._MISFIT_SECONDS", 2)
    on_slurm = [outputs, "hydra/launcher=slurm", "hydra.launcher.partition=gpu"]
    assert "device=cpu asks for no GPU" in doctor(
        capsys, *on_slurm, code=1
    )  # they are make-believe
    said = doctor(capsys, *on_slurm, "device=cpu")
    assert "can requeue itself" in said and "of the reference" in said
    assert said.count("steps/s") == 4

    for setting, cause in {
        "partition=nowhere": "invalid partition",
        "timeout_min=999": "can never start (Partition",
        "setup=['echo no such module','exit 1']": "no such module",
    }.items():
        assert cause in doctor(capsys, *on_slurm, f"hydra.launcher.{setting}", code=1)
    cluster.drain()


def test_slurm_says_whether_a_partition_has_gpus(cluster, monkeypatch):
    assert not lacks_gpus("gpu", None) and not lacks_gpus("nowhere", None)
    with slurm.running_cluster(gpus=False) as without_gpus:
        monkeypatch.setenv("SLURM_CONF", without_gpus.env["SLURM_CONF"])
        assert lacks_gpus("gpu", None)
