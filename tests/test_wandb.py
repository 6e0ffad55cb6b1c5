"""With the real client."""

import json
import shutil
import signal

import pytest

from tests.support.commands import (
    ROOT,
    SMALL,
    finish,
    folders,
    history,
    launch,
    lewis,
    results,
    start,
    wait_until,
)
from tests.support.wandb_service import item_values, offline_records, serving

RUN = [
    *SMALL,
    "training.batch_size=32",
    "training.eval_every=10",
    "training.stop_acc=1",
    "metrics.every=20",
]
SHORT = [*RUN, "training.max_steps=50"]


@pytest.fixture
def service():
    with serving() as service:
        yield service


@pytest.fixture
def under_way(service, outputs, tmp_path):
    """An online run that crawls until the server has some of its history."""
    shutil.copy(ROOT / "tests/support/agents.py", tmp_path)
    (gate := tmp_path / "gate").touch()
    words = [*RUN, "training.max_steps=400", "training.eval_every=2", "wandb.mode=online"]
    words += ["+agent.receiver._target_=agents.Receiver", f"+agent.receiver.gate={gate}"]
    process = start("launch", *words, f"outputs={outputs}", env=service.env, cwd=tmp_path)
    wait_until(lambda: any(run.lines for run in list(service.runs.values())))
    yield process, words, gate
    process.kill()


def logged(rows):
    return [{key: value for key, value in row.items() if not key.startswith("_")} for row in rows]


def stored(folder):
    return [
        {key: value for key, value in row.items() if value is not None} for row in history(folder)
    ]


def test_offline_holds_the_stores_values_and_sync_uploads_them_once(outputs, service):
    words = [word for word in SHORT if not word.startswith("wandb")]
    launch(outputs, *words, env=service.env)
    assert service.requests == 0
    (folder,), (file,) = folders(outputs), outputs.glob("wandb/offline-run-*/*.wandb")
    records = list(offline_records(file))
    rows = logged(item_values(r.history.item) for r in records if r.HasField("history"))
    assert rows == stored(folder)
    assert [row["step"] for row in rows if "topsim" in row] == [10, 20, 40, 50]
    assert rows[-1]["posdis"] == results(outputs)[0]["posdis"]
    header = next(record.run for record in records if record.HasField("run"))
    assert item_values(header.config.update)["game"]["i_val"] == 4
    assert header.run_group == "att2-val4-voc5-len3-gru16-paper"

    assert "1 uploaded" in lewis("sync", outputs, env=service.env).stderr
    assert "1 up to date" in lewis("sync", outputs, env=service.env).stderr
    # Even without our record of it, the server's own position prevents duplicates.
    record = json.loads((folder / "wandb.json").read_text())
    (folder / "wandb.json").write_text(json.dumps(record | {"complete": []}))
    assert "1 uploaded" in lewis("sync", outputs, env=service.env).stderr
    (run,) = service.runs.values()
    assert logged(run.history) == rows and run.rows_received == len(rows)


def test_online_logging_and_a_dashboard_of_what_it_logs(outputs, service):
    options = ["wandb.mode=online", "wandb.project=study", "wandb.entity=lab", "wandb.tags=[pilot]"]
    launch(outputs, *SHORT, *options, "wandb.group=mine", env=service.env)
    (run,), (folder,) = service.runs.values(), folders(outputs)
    assert logged(run.history) == stored(folder)
    fields = [run.fields[key] for key in ("project", "entity", "groupName", "displayName", "tags")]
    assert fields == [
        "study",
        "lab",
        "mine",
        "att2-val4-voc5-len3-gru16-paper-seed0",
        ["paper", "pilot"],
    ]
    table = json.loads(service.files["/put/" + run.summary["language"]["path"]])
    lines = [",".join(map(str, row)) for row in [table["columns"], *table["data"]]]
    assert lines == (folder / "language.csv").read_text().splitlines()

    assert "lab/study" in lewis("dashboard", outputs, env=service.env).stdout
    (view,) = service.views
    spec = json.loads(view["spec"])["section"]
    panels = [
        panel["config"]
        for section in spec["panelBankConfig"]["sections"]
        for panel in section["panels"]
    ]
    named = {
        key for p in panels for key in [p["xAxis"], p.get("yAxis"), *p.get("metrics", [])] if key
    }
    offered = {
        *run.history[-1],
        *(f"summary:{k}" for k in run.summary),
        *(f"config:{k}.value" for k in run.config),
    }
    assert len(panels) == 11 and named <= offered
    assert [group["name"].removesuffix(".value") for group in spec["runSets"][0]["grouping"]] == [
        "setting"
    ]
    assert "setting" in run.config


def test_a_resumed_run_is_the_same_wandb_run(outputs, service, under_way):
    process, words, gate = under_way
    process.send_signal(signal.SIGINT)
    finish(process, code=130)
    gate.unlink()
    # As after a kill, the server is ahead of the checkpoint, and those steps are trained again.
    (folder,) = folders(outputs)
    (folder / "checkpoint.safetensors").unlink()
    launch(outputs, *words, env=service.env, cwd=gate.parent)
    (run,) = service.runs.values()
    assert [row["step"] for row in run.history] == list(range(2, 401, 2))
    assert [row["loss"] for row in run.history] == [row["loss"] for row in history(folder)]


def test_a_server_that_dies_costs_no_run(outputs, service, under_way):
    process, _, gate = under_way
    service.dead = True
    gate.unlink()
    assert "lewis-hydra sync" in finish(process).stderr
    assert results(outputs)[0]["status"] == "done"
    assert "did not take run" in lewis("sync", outputs, env=service.env, code=2).stderr
    service.dead = False
    lewis("sync", outputs, env=service.env)
    (run,) = service.runs.values()
    assert logged(run.history) == stored(folders(outputs)[0])


def test_a_missing_key_is_caught_before_anything_is_queued(outputs):
    done = launch(outputs, "-m", *SHORT, "wandb.mode=online", "hydra/launcher=slurm", code=2)
    assert "WANDB_API_KEY" in done.stderr and not outputs.exists()
