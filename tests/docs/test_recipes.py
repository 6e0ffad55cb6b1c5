"""The ablation of docs/results/recipes.md is still the one whose results it reports."""

import pandas as pd

from lewis_hydra.config import run_id
from tests.support.commands import ROOT
from tests.support.launching import planned


def test_the_ablation_plans_the_runs_of_its_table(outputs):
    rows = pd.read_csv(ROOT / "docs/results/recipes/bags.csv", dtype={"run_id": str})
    configs = planned(f"-m experiment=bags outputs={outputs}")
    assert sorted(rows.run_id) == sorted(map(run_id, configs))
    single = rows[rows["training.max_steps"] == 2000]  # of one change, or none
    assert len(single) == 100 and single.converged.all()
    assert (single.posdis > single.bosdis).equals(single["agent.memory_bias"] < 0)
