"""What version 0.3.0 printed for the published runs. Only the fix of a fault may change it."""

import csv
import json
import re
from dataclasses import asdict

import pandas as pd
import pytest

import lewis_hydra
from lewis_hydra.config import Config, flatten
from tests.support.commands import ROOT
from tests.support.planted import command, plant

RESULTS = ROOT / "docs/results"
PINNED = ROOT / "tests/data/printed-0.3.0"
DEFAULTS = flatten(asdict(Config()))
SHORT_NAMES = {
    "i_att": "game.i_att",
    "i_val": "game.i_val",
    "c_voc": "channel.c_voc",
    "c_len": "channel.c_len",
}
MEASURED = (
    *("converged", "steps", "steps_to_converge", "train_seconds", "stop_reason"),
    *("train_acc", "test_acc", "topsim", "posdis", "bosdis"),
)

# By the name of the pinned file: a published file, and a command on a store of its runs.
COMMANDS = {
    "density-results": ("replication/faithful/density", "results"),
    "density-compare": ("replication/faithful/density", "compare"),
    "capacity-summary": ("replication/faithful/capacity", "results --summary"),
    "capacity-compare": (
        "replication/robust/capacity",
        "compare --by i_val,agent.cell --where agent.hidden=100 --where agent.layers=1 --pairs",
    ),
    "threshold-summary": ("replication/faithful/threshold", "results --summary"),
    "abbreviation-summary": ("papers/abbreviation", "results --summary"),
    "abbreviation-compare": ("papers/abbreviation", "compare"),
    "teaching-compare": ("papers/teaching", "compare --by setting --metric topsim"),
    "bags-compare": ("recipes/bags", "compare --by setting --metric bosdis"),
    "variants-latex": ("recipes/variants", "compare --by setting --format latex"),
    "scatter-compare": ("replication/faithful/density", "compare --by topsim --metric test_acc"),
}
# Likewise: a published file, and the keywords of `compare` for a DataFrame of it.
FRAMES = {
    "distractors": ("papers/distractors", {"by": "game.candidates"}),
    "kl": ("papers/kl", {"by": "methods"}),
    "noise_test": ("papers/noise_test", {"by": "game.view", "metric": "test_acc"}),
    "drift": ("papers/drift", {}),
    "grid": (
        "replication/faithful/grid",
        {"by": ["c_voc", "c_len"], "where": {"i_val": 50, "c_len": [6, 8]}},
    ),
}
REPORTS = {
    "faithful": [
        f"replication/faithful/{name}" for name in ("grid", "threshold", "density", "transmission")
    ],
    "capacity": ["replication/robust/capacity"],
    "kl": ["papers/kl"],
}


def value_of(cell):
    try:
        return json.loads(cell.lower() if cell in ("True", "False") else cell)
    except ValueError:
        return None if cell in ("", "none", "built-in") else cell


def plant_published(outputs, name):
    with (RESULTS / f"{name}.csv").open() as file:
        for cells in csv.DictReader(file):
            row = {SHORT_NAMES.get(name, name): value_of(cell) for name, cell in cells.items()}
            keys = {key: value for key, value in row.items() if key in DEFAULTS}
            plant(outputs, keys | {"device": "cpu"}, **{name: row[name] for name in MEASURED})


def rounded(text):
    """The last digits of a sum depend on the CPU."""
    return re.sub(r"\d+\.\d{7,}", lambda number: f"{float(number[0]):.6g}", text)


def check(name, text):
    assert rounded(text) == (PINNED / f"{name}.txt").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_what_it_did(name, outputs, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    file, line = COMMANDS[name]
    plant_published(outputs, file)
    verb, *options = line.split()
    check(name, command(verb, outputs, *options).out)


@pytest.mark.parametrize("name", FRAMES)
def test_a_data_frame_is_compared_as_it_was(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    file, keywords = FRAMES[name]
    comparison = lewis_hydra.compare(pd.read_csv(RESULTS / f"{file}.csv"), **keywords)
    check(f"frame-{name}", f"{comparison}\n{comparison.tests.to_csv(index=False)}")


@pytest.mark.slow
@pytest.mark.parametrize("name", REPORTS)
def test_a_report_has_the_tables_and_figures_that_it_had(name, tmp_path):
    files = [RESULTS / f"{file}.csv" for file in REPORTS[name]]
    command("report", "--csv", *files, "--to", tmp_path)
    figures = [path.name + "\n" for path in sorted(tmp_path.glob("figures/*.png"))]
    tables = [
        f"\n{path.name}\n{path.read_text()}" for path in sorted(tmp_path.glob("tables/*.csv"))
    ]
    check(f"report-{name}", "".join(figures + tables))
