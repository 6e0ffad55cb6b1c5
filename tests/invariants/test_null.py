"""A null is a null: in every design, `compare` rejects a true null at no more than its stated rate.

`python -m tests.invariants.test_null 10000` prints the rates for that many draws.
"""

import sys
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from scipy import stats

from lewis_hydra.analysis.comparison.conditions import compare_runs
from lewis_hydra.analysis.comparison.significance import tests_of as all_tests
from lewis_hydra.analysis.records import RunRecord
from lewis_hydra.config import run_id
from tests.support.planted import config_of

DRAWS = 150


def record(keys, **cells):
    config = config_of(keys)
    return RunRecord.of(config) | {"run_id": run_id(config), "status": "done"} | cells


def learners(parents=4):
    """Each row with its parent, and with the size of that parent's spread."""
    for c_voc, parent, hidden, cell, seed in product(
        (10, 11), range(parents), (8, 16, 32), ("gru", "lstm"), range(2)
    ):
        name = f"{c_voc}{parent:010}"
        keys = {"parent": name, "channel.c_voc": c_voc, "agent.hidden": hidden, "agent.cell": cell}
        yield record(keys | {"seed": seed}), name, c_voc - 9


def learners_with_gaps():
    return [row for place, row in enumerate(learners(6)) if place % 72 >= 4]


def rows_of_runs():
    for cell, seed, position in product(("gru", "lstm"), range(4), (1, 2, 3)):
        run = record({"agent.cell": cell, "seed": seed}, position=position)
        yield run, run["run_id"], 1 + (cell == "lstm")


def seeds():
    for cell, hidden, seed in product(("gru", "lstm"), (8, 16, 32), range(4)):
        run = record({"agent.cell": cell, "agent.hidden": hidden, "seed": seed})
        yield run, run["run_id"], 1 + (cell == "lstm")


DESIGNS = {
    "parents": (learners, ["c_voc"]),
    "within parents": (learners, ["agent.hidden"]),
    "between and within parents": (learners, ["c_voc", "agent.hidden"]),
    "two keys within parents": (learners, ["agent.cell", "agent.hidden"]),
    "missing learners": (learners_with_gaps, ["c_voc", "agent.hidden"]),
    "a factor within runs": (rows_of_runs, ["position"]),
    "between and within runs": (rows_of_runs, ["agent.cell", "position"]),
    "averaged within runs": (rows_of_runs, ["agent.cell"]),
    "two keys and seeds": (seeds, ["agent.cell", "agent.hidden"]),
    "a correlation over parents": (learners, ["metric_x"]),
}


def p_values(design, draws, seed=0):
    """By kind of test, the p-values. Each draw is a metric.

    No key has an effect on average, but each unit has its own level and its own slope.
    """
    rows_of, by = DESIGNS[design]
    random = np.random.default_rng(seed)
    metrics = [f"metric_{draw}" for draw in range(draws)]
    own = defaultdict(lambda: random.normal(size=(2, draws + 1)))
    rows = []
    for row, unit, spread in rows_of():
        level, slope = own[unit]
        along = row.get("position", np.log2(row["agent.hidden"]) - 2) - 2
        values = spread * (level + 0.3 * slope * along + random.normal(0, 0.3, draws + 1))
        rows.append(row | dict(zip([*metrics, "metric_x"], values.tolist(), strict=True)))
    found = defaultdict(list)
    for test in all_tests(compare_runs(rows, by, metrics, pool=design == "missing learners")):
        if test["p"] is not None:
            found[test["test"], test["key"]].append(test["p"])
    return found


@pytest.mark.parametrize("design", DESIGNS)
def test_a_true_null_is_rejected_at_no_more_than_the_stated_rate(design):
    found = p_values(design, DRAWS)
    assert found
    most = stats.binom.ppf(0.999, DRAWS, 0.05) / DRAWS
    for test, values in found.items():
        assert len(values) >= DRAWS and np.mean(np.less(values, 0.05)) <= most, test
        assert np.median(values) < 0.75, test  # a test that never rejects would pass too


if __name__ == "__main__":
    for name in DESIGNS:
        totals = defaultdict(list)
        for batch in range(int(sys.argv[1]) // 200):
            for kind, values in p_values(name, 200, batch).items():
                totals[kind] += values
        for (kind, key), values in totals.items():
            print(f"{name}: {kind} of {key}: {np.mean(np.less(values, 0.05)):.1%}", flush=True)
