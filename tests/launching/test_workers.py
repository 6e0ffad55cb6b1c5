"""Local launches with real workers, under signals and failures."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import lewis_hydra
from tests.support.commands import (
    ROOT,
    SMALL,
    TINY,
    attempts,
    fingerprint,
    finish,
    folders,
    start,
    wait_until,
)
from tests.support.launching import QUICK, launch_into, results
from tests.support.stores import command

pytestmark = pytest.mark.slow
LONG = [
    *SMALL,
    "recipe=fast",
    "training.max_steps=1500",
    "training.stop_acc=1",
    "training.patience=null",
]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    outputs = tmp_path_factory.mktemp("undisturbed")
    lewis_hydra.train(*LONG, f"outputs={outputs}")
    return folders(outputs)[0]


def checkpointed(outputs):
    return wait_until(lambda: next(outputs.glob("runs/*/checkpoint.safetensors"), None))


def test_sigkill_and_relaunch_is_bit_identical(outputs, undisturbed):
    words = ["launch", *LONG, "training.checkpoint_seconds=0.1", f"outputs={outputs}"]
    process = start(*words, start_new_session=True)
    checkpointed(outputs)
    os.killpg(process.pid, signal.SIGKILL)
    finish(process, code=-signal.SIGKILL)
    wait_until(lambda: results(outputs)[0]["status"] == "interrupted")
    assert 0 < results(outputs)[0]["steps"] < 1500
    assert "1 to resume" in command(*words).err
    assert fingerprint(folders(outputs)[0]) == fingerprint(undisturbed)


def test_ctrl_c_saves_and_a_run_does_not_depend_on_its_neighbours(outputs, undisturbed):
    words = ["launch", "-m", *LONG, "seed=1,0", "workers=1", f"outputs={outputs}"]
    process = start(*words, start_new_session=True)
    wait_until(lambda: any(path.stat().st_size for path in outputs.glob("runs/*/history.jsonl")))
    os.killpg(process.pid, signal.SIGINT)
    assert "Stopped and saved" in finish(process, code=130).stderr
    assert [(r["status"], r["steps"] > 0) for r in results(outputs)] == [
        ("unstarted", False),
        ("interrupted", True),
    ]
    command(*words)
    assert fingerprint(folders(outputs)[0]) == fingerprint(undisturbed)


def test_orphaned_workers_save_and_a_truncated_checkpoint_starts_again(outputs, undisturbed):
    process = start("launch", *LONG, f"outputs={outputs}")
    wait_until(lambda: any(path.stat().st_size for path in outputs.glob("runs/*/history.jsonl")))
    workers = psutil.Process(process.pid).children()
    process.kill()
    finish(process, code=-signal.SIGKILL)
    psutil.wait_procs(workers, timeout=5)
    checkpoint = checkpointed(outputs)
    os.truncate(checkpoint, checkpoint.stat().st_size // 2)
    assert "damaged" in launch_into(outputs, *LONG).err
    assert fingerprint(folders(outputs)[0]) == fingerprint(undisturbed)


def test_two_launches_at_once_never_share_a_run(outputs):
    words = ["launch", "-m", *QUICK, "seed=range(12)", "workers=1", f"outputs={outputs}"]
    for process in [start(*words), start(*words)]:
        finish(process)
    assert [len(attempts(folder)) for folder in folders(outputs)] == [1] * 12


def test_failures_stop_no_other_run_and_are_all_listed(outputs, tmp_path):
    shutil.copy(ROOT / "tests/support/agents.py", tmp_path)
    (tmp_path / "bomb0").write_text("hard")
    (tmp_path / "bomb1").touch()
    own = [
        "+agent.receiver._target_=agents.Receiver",
        f"+agent.receiver.bomb='file://{tmp_path}/bomb${{seed}}'",
    ]
    words = ["-m", *TINY, *own, "seed=0,1,2", "optimizer.lr=0.001,1e38", "workers=1"]
    said = launch_into(outputs, *words, code=1).err
    for reason, count in {
        "crashed with status 9": 2,
        "planted <b>fault</b>\n": 2,
        "turned NaN": 1,
    }.items():
        assert said.count(reason) == count
    assert [r["status"] for r in results(outputs)].count("done") == 1
    assert "raise RuntimeError" in next(outputs.glob("runs/*seed1*/traceback.txt")).read_text()
    assert "5 to retry" in launch_into(outputs, *words, "dry_run=true").out


def test_a_full_disk_fails_the_run_and_spares_finished_work(outputs, undisturbed):
    shutil.copytree(undisturbed, outputs / "runs" / undisturbed.name)

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    words = [*LONG, "seed=1", "training.max_steps=5", "training.path=reference"]
    full = start("launch", *words, f"outputs={outputs}", preexec_fn=little_room)
    assert "File too large" in finish(full, code=1).stderr
    assert not list(outputs.glob("runs/*/.*.tmp"))
    lewis_hydra.train(*words)
    assert [row["status"] for row in results(outputs)] == ["done", "done"]
    assert fingerprint(folders(outputs)[0]) == fingerprint(undisturbed)


def test_submitit_local_shares_the_store(outputs):
    words = ["-m", *QUICK, "seed=0,1", "workers=1"]
    assert "2 done" in launch_into(outputs, *words, "hydra/launcher=submitit_local").err
    assert "0 new, 2 done" in launch_into(outputs, *words).err


def test_score_reproduces_a_runs_metrics_from_its_language_file(undisturbed):
    scores = json.loads(command("score", undisturbed / "language.csv", "--format", "json").out)
    (row,) = results(undisturbed.parents[1])
    for key in ("topsim", "posdis", "bosdis", "message_entropy", "distinct_messages"):
        assert scores[key] == pytest.approx(row[key], abs=1e-12)


def test_reading_and_planning_never_import_torch(undisturbed):
    outputs = str(undisturbed.parents[1])
    commands = [
        ["status", outputs],
        ["results", outputs],
        ["report", outputs],
        ["show", str(undisturbed)],
        ["score", str(undisturbed / "language.csv")],
        ["launch", "-m", "dry_run=true", f"outputs={outputs}"],
    ]
    script = (
        "import sys; from lewis_hydra.cli.main import main\n"
        f"for words in {commands}:\n"
        "    sys.argv = ['lewis-hydra', *words]; main()\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "Mutual information" in done.stdout and "1 run: 1 new" in done.stdout
