"""With the real client."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from lewis_hydra.config.wandb import WandbConfig
from lewis_hydra.errors import UserError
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
from tests.support.queues import EAGER, misbehaving, queue, try_here
from tests.support.wandb_service import item_values, offline_records, serving

RUN = [
    *SMALL,
    "training.path=reference",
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
    words = [*RUN, "training.max_steps=100", "training.eval_every=2", "wandb.mode=online"]
    words += ["wandb.timeout_seconds=5"]
    words += ["+agent.receiver._target_=agents.Receiver", f"+agent.receiver.gate=file://{gate}"]
    process = start("launch", *words, f"outputs={outputs}", env=service.env, cwd=tmp_path)
    wait_until(lambda: any(run.lines for run in list(service.runs.values())))
    yield process, words, gate
    process.kill()


def logged(rows):
    return [{key: value for key, value in row.items() if not key.startswith("_")} for row in rows]


def leet(*words):
    program = [sys.executable, "-m", "wandb", "leet"]
    return json.loads(subprocess.check_output([*program, *map(str, words)]))


def stored(folder):
    return [
        {key: value for key, value in row.items() if value is not None} for row in history(folder)
    ]


@pytest.mark.slow
def test_offline_holds_the_stores_values_and_sync_uploads_them_once(outputs, service):
    words = [word for word in SHORT if not word.startswith("wandb")]
    launch(outputs, *words, env=service.env)
    assert service.requests == 0
    (folder,), (file,) = folders(outputs), outputs.glob("wandb/offline-run-*/*.wandb")
    records = list(offline_records(file))
    rows = logged(item_values(r.history.item) for r in records if r.HasField("history"))
    assert rows == stored(folder)
    assert [row["step"] for row in rows if "topsim" in row] == [10, 20, 30, 40, 50]
    assert rows[-1]["posdis"] == results(outputs)[0]["posdis"]
    header = next(record.run for record in records if record.HasField("run"))
    assert item_values(header.config.update)["game"]["i_val"] == 4
    assert header.run_group.startswith("att2-val4-voc5-len3-gru16-")

    assert not header.host and str(outputs.parent) not in str(records)
    (table,) = file.parent.glob("files/media/table/language*.json")
    assert table.name in str(records) and len(json.loads(table.read_text())["data"]) == 14

    # W&B's own reader finds the run, and the same numbers.
    (listed,) = leet("runs", outputs / "wandb", "--summary-keys=posdis")["runs"]
    assert listed["state"] == "finished" and listed["summary"] == {"posdis": rows[-1]["posdis"]}
    curve = leet("history", outputs / "wandb", "--keys=loss")["rows"]
    assert logged(curve) == [{"step": row["step"], "loss": row["loss"]} for row in rows]

    assert "1 uploaded" in lewis("sync", outputs, env=service.env).stderr
    # Another team lacks it. This server keeps no teams apart, so it sees that no step comes twice.
    for_a_team = service.env | {"WANDB_ENTITY": "team"}
    assert "1 uploaded" in lewis("sync", outputs, env=for_a_team).stderr
    assert "1 up to date" in lewis("sync", outputs, env=for_a_team).stderr
    (run,) = service.runs.values()
    assert run.fields["entity"] == "team"
    assert logged(run.history) == rows and run.rows_received == len(rows)
    sent = str([run, service.files])
    assert not run.fields.get("host") and str(outputs.parent) not in sent and str(ROOT) not in sent
    assert run.fields["program"] == "lewis-hydra"


@pytest.mark.slow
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

    first, second = (lewis("dashboard", outputs, env=service.env).stdout for _ in range(2))
    assert "lab/study" in first and second == first
    (view,) = service.views
    spec = json.loads(view["spec"])["section"]
    assert spec["settings"]["maxRuns"] == 100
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
    assert len(panels) == 13 and "cost" in named and named <= offered
    (pattern,) = [panel["metricRegex"] for panel in panels if panel.get("metricRegex")]
    assert re.fullmatch(pattern, "novel_acc") and not re.search(pattern, "loss")
    assert [group["name"].removesuffix(".value") for group in spec["runSets"][0]["grouping"]] == [
        "setting"
    ]
    assert "setting" in run.config


@pytest.mark.slow
def test_a_callers_own_wandb_settings_and_folders_stay_at_home(outputs, tmp_path):
    keywords = {"folder": f"{tmp_path}/pictures/", "more": ["~/a/b", "C:\\data\\c", "1/2"]}
    folder = queue(outputs, EAGER)[1][0]
    script = f"""if True:
        import wandb
        from pathlib import Path
        from lewis_hydra.config.wandb import WandbConfig
        from lewis_hydra.store import RunFolder, Store
        from lewis_hydra.tracking import mirror

        wandb.setup(wandb.Settings(x_disable_stats=False, x_disable_machine_info=False))
        mirror.science = lambda config: {{"methods": {{"own": {keywords!r}}}}}
        folder = RunFolder(Path({str(folder.path)!r}))
        upload = mirror.Upload(Store.at({str(outputs)!r}), folder, WandbConfig())
        print(upload.run.settings.x_disable_stats, upload.run.settings.x_disable_machine_info)
        upload.finish("failed")
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True True\n"
    records = list(offline_records(next(outputs.glob("wandb/offline-run-*/*.wandb"))))
    header = next(record.run for record in records if record.HasField("run"))
    shortened = {"folder": ".../pictures", "more": [".../b", ".../c", "1/2"]}
    assert item_values(header.config.update)["methods"] == {"own": shortened}
    assert str(tmp_path) not in str(records) and not any(r.HasField("stats") for r in records)


@pytest.mark.slow
def test_a_resumed_run_is_the_same_wandb_run(outputs, service, under_way):
    process, words, gate = under_way
    process.send_signal(signal.SIGINT)
    finish(process, code=130)
    (run,) = service.runs.values()
    wait_until(lambda: run.ending.get("preempting"), 10)
    gate.unlink()
    # As after a kill, the server is ahead of the checkpoint, and those steps are trained again.
    (folder,) = folders(outputs)
    (folder / "checkpoint.safetensors").unlink()
    launch(outputs, *words, env=service.env, cwd=gate.parent)
    assert list(service.runs.values()) == [run] and run.ending["exitcode"] == 0
    assert [row["step"] for row in run.history] == list(range(2, 101, 2))
    assert [row["loss"] for row in run.history] == [row["loss"] for row in history(folder)]


@pytest.mark.slow
def test_a_server_that_dies_costs_no_run(outputs, service, under_way):
    process, _, gate = under_way
    service.dead = True
    gate.unlink()
    assert "lewis-hydra sync" in finish(process).stderr
    assert results(outputs)[0]["status"] == "done"
    said = lewis("sync", outputs, "--timeout=1", env=service.env, code=2).stderr
    assert f"W&B at {service.url}" in said
    service.dead = False
    lewis("sync", outputs, env=service.env)
    (run,) = service.runs.values()
    assert logged(run.history) == stored(folders(outputs)[0])


@pytest.mark.slow
def test_sync_tells_runs_apart_waits_for_a_slow_server_and_goes_on_past_a_bad_run(
    outputs, service, tmp_path
):
    often = [*EAGER, "training.eval_every=1"]
    newer = [*often, "channel=variable", "game.frequencies=zipf", "game.test_fraction=0"]
    newer += ["game.validation_fraction=0.2", "metrics.more=all", "population.senders=2"]
    newer += ["training.stages=[{name:first,steps:2},{name:second,steps:3,channel.noise:0.1}]"]
    runs = [often, [*often, "seed=1"], [*often, "channel.noise=0.1"], [*often, "seed=2"], newer]
    owner, stored_runs = queue(outputs, *runs, [*misbehaving("exit"), "training.eval_every=1"])
    done, stopped, noisy, bad, varied, failed = stored_runs
    for folder, options in ((bad, {"project": "lab/lewis"}), (done, {"tags": ["", "x" * 70]})):
        config = folder.config()  # as stored before these were refused
        wandb = replace(config.wandb, timeout_seconds=0.5, **options)
        folder.write_config(replace(config, wandb=wandb), folder.source_version())
    for folder in stored_runs:
        try_here(owner, folder, lambda step, _, folder=folder: folder != stopped or step < 3)
    owner.retire()
    (noisy.path / "wandb.json").write_text("{}")
    (tmp_path / "netrc").write_text(f"machine {service.url[7:]} login user password {'k' * 40}")
    env = service.env | {"WANDB_API_KEY": "", "NETRC": str(tmp_path / "netrc")}

    service.busy_for = 1.5
    said = lewis("sync", outputs, env=env | {"WANDB_MODE": "offline"}, code=2).stderr
    assert "5 uploaded" in said and f"did not take run {bad.run_id}" in said
    assert f"{noisy.path / 'wandb.json'} is damaged" in said
    sent = {run.config["run_id"]: run for run in service.runs.values()}
    groups = [sent[folder.run_id].fields["groupName"] for folder in (done, stopped, noisy)]
    assert groups[0] == groups[1] != groups[2]
    assert [sent[folder.run_id].ending for folder in (done, stopped, failed)] == [
        {"exitcode": 0},
        {"preempting": True, "exitcode": 1},
        {"exitcode": 1},
    ]
    run = sent[varied.run_id]
    assert logged(run.history) == stored(varied.path) and run.summary.get("test_acc") is None
    assert [row["stage"] for row in run.history] == ["first"] * 2 + ["second"] * 3
    for key in ("val_acc", "train_acc_noisy", "mean_length", "agreement", "ami_a2"):
        assert run.summary[key] == varied.result()[key]
    table = json.loads(service.files["/put/" + run.summary["language"]["path"]])
    lines = [",".join(map(str, row)) for row in [table["columns"], *table["data"]]]
    assert (
        lines == (varied.path / "language.csv").read_text().splitlines() and "frequency" in lines[0]
    )

    result = done.result()  # as `rescore` does
    done.write_result(result | {"ami": 0.25, "extra": {"topsim": 7, "loss": 8, "mine": 9}})
    shutil.rmtree(bad.path)
    said = lewis("sync", outputs, env=env).stderr
    assert "1 uploaded" in said and "4 up to date" in said
    run = sent[done.run_id]
    assert run.rows_received == len(run.history) == 5
    ours = {"ami": 0.25, "topsim": result["topsim"], "loss": done.history()[-1]["loss"]}
    theirs = {"metric_topsim": 7, "metric_loss": 8, "metric_mine": 9, "mine": 9}
    assert (ours | theirs).items() <= run.summary.items()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("project", name) for name in ("lab/lewis", "a:b", "x" * 128, "x" * 129, "é ok")),
        *(("tags", ["ok", tag]) for tag in ("", "x" * 64, "x" * 65, "a/b")),
    ],
)
def test_a_launch_refuses_the_names_that_the_client_would(key, value):
    import wandb

    try:
        wandb.Settings(**{key.replace("tags", "run_tags"): value})
    except (ValueError, wandb.Error):
        with pytest.raises(UserError, match=f"wandb.{key}"):
            WandbConfig(**{key: value}).check()
    else:
        WandbConfig(**{key: value}).check()


@pytest.mark.slow
def test_the_doctor_asks_the_server(outputs, service):
    # In a process of its own, since the client keeps the first server that it hears of.
    script = (
        "from lewis_hydra.config.wandb import WandbConfig\n"
        "from lewis_hydra.doctor.checks import check_wandb_server\n"
        "print(*check_wandb_server(WandbConfig(mode='online', timeout_seconds=60)))"
    )
    said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | service.env)
    assert said.decode().startswith(f"ok W&B {service.url} answers") and service.requests
