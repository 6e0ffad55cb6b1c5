"""The results' pages still report the runs that their commands plan."""

import runpy

import pandas as pd
import pytest

from lewis_hydra.config import run_id
from tests.support.commands import ROOT
from tests.support.launching import planned

RESULTS = ROOT / "docs/results"


def test_the_ablation_plans_the_runs_of_its_table(outputs):
    rows = pd.read_csv(RESULTS / "recipes/bags.csv", dtype={"run_id": str})
    configs = planned(f"-m experiment=bags outputs={outputs}")
    assert sorted(rows.run_id) == sorted(map(run_id, configs))
    single = rows[rows["training.max_steps"] == 2000]  # of one change, or none
    assert len(single) == 100 and single.converged.all()
    assert (single.posdis > single.bosdis).equals(single["agent.memory_bias"] < 0)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("recipes/faithful", "game.i_val=100 channel.c_len=3 seed=range(10,20)"),
        ("replication/faithful/grid", "experiment=table3"),
    ],
)
def test_the_faithful_recipe_is_the_one_that_was_measured(file, words, outputs):
    rows = pd.read_csv(RESULTS / f"{file}.csv", dtype={"run_id": str})
    configs = planned(f"-m recipe=faithful {words} outputs={outputs}")
    assert sorted(rows.run_id) == sorted(map(run_id, configs))


def test_the_runs_of_the_papers_recipe_are_the_small_games_of_the_grid(outputs):
    rows = pd.read_csv(RESULTS / "replication/paper/grid.csv", dtype={"run_id": str})
    grid = f"-m experiment=table3 recipe=paper seed=0,1,2 outputs={outputs}"
    small = [run_id(config) for config in planned(grid) if config.game.n_inputs <= 100]
    assert len(small) == 201
    assert sorted(rows.run_id) == sorted(small)
    assert set(rows.status) == {"done"}


@pytest.mark.slow
def test_the_tables_are_those_of_the_rows():
    for page, rebuilt in runpy.run_path(str(RESULTS / "rebuild.py"))["pages"]().items():
        assert page.read_text() == rebuilt, f"{page.name} is stale: run `make replication`"
