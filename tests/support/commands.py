"""Run the product as a user would, and read what it stored."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
LEWIS = str(Path(sys.executable).with_name("lewis-hydra"))
QUIET = ["wandb.mode=disabled", "device=cpu"]
SMALL = ["game.i_val=4", "channel.c_voc=5", "channel.c_len=3", "agent.hidden=16", *QUIET]
TINY = [*SMALL, "training.batch_size=32", "training.max_steps=5"]


def start(*words, cwd=None, env=None, **options):
    return subprocess.Popen(
        [LEWIS, *map(str, words)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, code=0):
    try:
        stdout, stderr = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == code, stdout + stderr
    assert "Traceback (most recent call last)" not in stderr
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)


def lewis(*words, code=0, **options):
    return finish(start(*words, **options), code)


def launch(outputs, *words, **options):
    return lewis("launch", *words, f"outputs={outputs}", **options)


def results(outputs, **options):
    return json.loads(lewis("results", outputs, "--format", "json", **options).stdout)


def folders(outputs):
    return sorted((outputs / "runs").glob("*"))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def history(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]


def claims(folder):
    paths = sorted((folder / "claims").glob("*.json"), key=lambda path: int(path.stem))
    return [json.loads(path.read_text()) for path in paths]


def attempts(folder):
    """The claims under which a worker really started."""
    return [claim for claim in claims(folder) if "provenance" in claim]


def fingerprint(folder):
    """Everything that a run computed, down to its weights' bits."""
    result = json.loads((folder / "result.json").read_text())
    return (
        {key: value for key, value in result.items() if key not in ("train_seconds", "provenance")},
        [{key: value for key, value in row.items() if key != "seconds"} for row in history(folder)],
        (folder / "language.csv").read_bytes(),
        (folder / "agents.safetensors").read_bytes(),
    )
