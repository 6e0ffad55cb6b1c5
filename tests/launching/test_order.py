"""In which order a machine trains a sweep, and what its plan says of that."""

import re
from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from lewis_hydra.launching.order import ending_times, training_order
from lewis_hydra.launching.pool import Pool
from tests.support.launching import said

GRID = "-m game.i_val=4,10,100 channel.c_voc=5,10,50,100 seed=range(10) workers=2 device=cpu"


def end(seconds, workers):
    """When the last run ends, found without a heap."""
    loads = [0.0] * workers
    for length in seconds:
        loads[loads.index(min(loads))] += length
    return max(loads)


@given(
    st.lists(st.floats(0.5, 5000), min_size=1, max_size=12), st.integers(1, 5), st.integers(1, 6)
)
def test_early_results_hardly_delay_a_long_sweep_and_never_a_short_one(settings, seeds, workers):
    seconds = [length for length in settings for _ in range(seeds)]
    order = training_order(seconds, workers)
    ordered = [seconds[run] for run in order]
    assert sorted(order) == list(range(len(seconds)))
    assert len(list(groupby(ordered))) == len(set(seconds))  # a setting's seeds stay together
    soonest = end(sorted(seconds, reverse=True), workers)
    assert max(ending_times(ordered, workers)) == end(ordered, workers)
    assert end(ordered, workers) <= soonest * (1.02 if soonest >= 300 else 1)


def test_a_few_quick_runs_go_before_long_ones_but_many_do_not_hold_up_the_longest():
    assert training_order([3600, 3600, 3600, 5, 5], 2)[:2] == [3, 4]
    assert training_order([3600] + [100] * 36, 2)[0] == 0


def test_the_papers_grid_begins_with_its_smallest_setting(monkeypatch):
    started = []
    monkeypatch.setattr(Pool, "run", lambda _, folders, signals: started.extend(folders) or {})
    printed = said(f"{GRID} wandb.mode=disabled", code=1)
    labels = [label for label, _ in groupby(f.path.name.partition("-len")[0] for f in started)]
    assert len(labels) == 12 and labels[:2] == ["att2-val4-voc5", "att2-val4-voc10"]
    assert all("val100" in label for label in labels[8:])
    assert re.search(r"very roughly \d+ hours, with the first results in \d+ s\n", printed)
    assert "first results" not in said(f"{GRID} recipe=faithful training.max_steps=9 dry_run=true")
