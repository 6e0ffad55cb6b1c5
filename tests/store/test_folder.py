import errno
import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

import lewis_hydra
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.store import Store, formats
from tests.support.commands import ROOT
from tests.support.stores import command


@pytest.fixture
def store(empty_store):
    return empty_store


@pytest.mark.parametrize("name", ["history.jsonl", "checkpoint.safetensors"])
def test_a_write_that_fails_names_its_file(folder, name):
    writes = {
        "history.jsonl": lambda: folder.append_history({"step": "9" * 2000}),
        "checkpoint.safetensors": lambda: folder.write_checkpoint({"w": np.zeros(999)}, 1, {}),
    }
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"File too large: '{folder.path / name}'"):
            writes[name]()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.path.glob(".*"))


def test_damaged_and_stray_files_do_not_hide_other_runs(store, folder, caplog):
    (folder.path / "result.json").write_text('{"converged": tr')
    (folder.path / "history.jsonl").write_text('{"step": 1}\n{"ste')
    (store.runs / "notes.txt").touch()
    (store.runs / "broken-abc").mkdir()
    (store.runs / "broken-abc/config.json").touch()
    assert [row["status"] for row in result_rows(store)] == ["interrupted"]
    assert folder.history() == [{"step": 1}] and "broken-abc" in caplog.text


def test_a_newer_format_is_refused(store):
    (store.root / "store.json").write_text(json.dumps({"format": 3}))
    assert "has format 3" in command("status", store.root, code=2).err


def test_a_store_of_format_1_opens_and_resumes(outputs):
    """Written by version 0.1.0. Never regenerate it: it stands for what users have stored."""
    shutil.copytree(ROOT / "tests/data/store-format-1", outputs)
    table = lewis_hydra.load_results(outputs)
    assert list(table.status) == ["done", "interrupted"] and table.steps[1] > 0
    run = lewis_hydra.load_run(table.run_id[0], outputs)
    assert run.path.joinpath("language.csv").read_text().splitlines()[1] == (
        "0,0," + " ".join(map(str, run.speak([0, 0])))
    )
    before = Store.at(outputs).find(table.run_id[1]).checkpoint()[1]["history"]
    keys = "game.i_val=4 channel.c_voc=5 channel.c_len=2 agent.hidden=4 agent.receiver_embedding=3"
    keys += " training.batch_size=32 training.max_steps=60 wandb.mode=disabled seed=1"
    resumed = lewis_hydra.train(*keys.split(), f"outputs={outputs}")
    assert resumed.id == table.run_id[1] and resumed.history[: len(before)] == before


def test_a_file_that_nfs_calls_stale_is_read_again(folder, monkeypatch):
    def stale_at_first(real, error, times):
        errors = [error] * times

        def read(*arguments):
            if errors:
                raise errors.pop()
            return real(*arguments)

        return read

    state = {"history": [], "seconds": 1.0, "threads": 1, "progress": {"step": 7}}
    folder.write_checkpoint({"w": np.zeros(1)}, 7, state)
    stale = OSError(errno.ESTALE, os.strerror(errno.ESTALE))
    monkeypatch.setattr(Path, "read_bytes", stale_at_first(Path.read_bytes, stale, 2))
    without_number = OSError(f"{stale.strerror} (os error {stale.errno})")
    monkeypatch.setattr(formats, "safe_open", stale_at_first(formats.safe_open, without_number, 1))
    assert folder.config().seed == 0 and folder.checkpoint_step() == 7

    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr(Path, "read_bytes", stale_at_first(Path.read_bytes, stale, 99))
    with pytest.raises(OSError, match=stale.strerror):
        folder.config()
