"""Sort the runs of a report into groups that may be pooled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lewis_hydra.analysis.columns import KEYS, SIZES
from lewis_hydra.analysis.comparison.runs import counted_once
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.grouping import count_distinct, group_by
from lewis_hydra.analysis.records import DEFAULT_ROW, Runs, converged, playable
from lewis_hydra.config.parts import USER_CLASS_KEYS
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.sweeps import read_sweeps
from lewis_hydra.tables import assignments

# What the paper varied, and what a recipe sets. With any other key changed, the game is another.
_PAPERS_KEYS = (
    *SIZES,
    *("parent", "corrections", "game.sample", "game.split", "game.test_fraction"),
    *("game.validation_fraction", "agent.", "estimator.", "optimizer.", "training."),
)
_NOT_THE_PAPERS = (
    *USER_CLASS_KEYS,
    *("agent.reset_receiver_every", "agent.impatient", "agent.sender_from", "agent.receiver_from"),
    *("training.stages", "training.frozen"),
)
_FIXED = [c for c in KEYS if c in _NOT_THE_PAPERS or not c.startswith(("seed", *_PAPERS_KEYS))]


class Study:
    """The runs that a report is about. Those from CSV files have no histories or languages."""

    def __init__(self, rows: Runs, store: Store | None = None) -> None:
        self.rows = Design(rows).runs
        self.folders = store.folders() if store else {}
        self.sweeps = {sweep.name: sweep.runs for sweep in read_sweeps(store)} if store else {}
        played = playable(self.rows)
        ids = {row["run_id"] for row in played}
        self.name = next((n for n, runs in reversed(self.sweeps.items()) if ids <= runs), None)
        ours = [row for row in played if all(row[key] == DEFAULT_ROW[key] for key in _FIXED)]
        self.other_games = len(played) - len(ours)
        ours, _ = counted_once(ours)
        self.learners = [row for row in ours if row["learner"]]
        self.games = [row for row in ours if not row["learner"]]  # these train both agents
        self.full_games = [row for row in self.games if not row["game.sample"]]  # not sampled

    @cached_property
    def full_groups(self) -> list["RunGroup"]:
        return run_groups(self.full_games)

    @cached_property
    def grids(self) -> list["RunGroup"]:
        """The groups with several input spaces, which can test the paper's claims on its grid."""
        return [g for g in self.full_groups if count_distinct(g.rows, "i_att", "i_val") > 1]


@dataclass(frozen=True)
class RunGroup:
    """Runs that differ only in the seed and in the axes of one analysis."""

    name: str
    rows: Runs

    @property
    def converged(self) -> Runs:
        return converged(self.rows)


def run_groups(rows: Runs, axes: Sequence[str] = ()) -> list[RunGroup]:
    """Group the runs that differ only in their seed, the four sizes and `axes`.

    The largest group comes first. Each is named by what sets it apart.
    """
    found = []
    for _, of_recipe in group_by(rows, ["recipe"]):
        apart = [key for key in Design(of_recipe).varying() if key not in (*SIZES, *axes)]
        for shared, members in group_by(of_recipe, ["recipe", *apart]):
            found.append(RunGroup(assignments(shared), members))
    return sorted(found, key=lambda group: -len(group.rows))


def count_runs(rows: Runs) -> Json:
    counts = Counter(row["status"] for row in rows)
    successes = len(converged(rows))
    return {
        "runs": len(rows),
        "converged": successes,
        "unconverged": counts["done"] - successes,
        "failed": counts["failed"],
        "unfinished": len(rows) - counts["done"] - counts["failed"] - counts["skipped"],
    }


def sizes_text(row: Json) -> str:
    """Write a row's (i_att, i_val, c_voc, c_len), as the paper does."""
    return f"({', '.join(str(row[key]) for key in SIZES)})"
