"""The table of a sweep's runs, with the keys in which they differ."""

from typing import Any

from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.grouping import having
from lewis_hydra.analysis.records import all_columns
from lewis_hydra.analysis.settings import further_measures, usual_measures
from lewis_hydra.store.files import Json
from lewis_hydra.viewer import parts
from lewis_hydra.viewer.address import Address, link_to
from lewis_hydra.viewer.pages.selection import Selection
from lewis_hydra.viewer.watching import WatchedStore


def page(address: Address, watched: WatchedStore) -> list[Any]:
    selection = Selection(address, watched)
    if selection.problem:
        return [*selection.heading("Runs"), parts.problem(selection.problem)]
    order = {}
    for word in address["sort"].split(","):
        name, _, direction = word.partition(":")
        if name in all_columns(selection.runs):
            order[name] = "desc" if direction == "desc" else "asc"
    columns = list(dict.fromkeys([*_columns(selection), *order]))
    rows: list[Json] = [{name: run.get(name) for name in columns} for run in selection.runs]
    for row in rows:
        row[parts.LINK] = link_to("run", id=row["run_id"])
        if running := selection.progress.running.get(row["run_id"]):
            row |= {"steps": running.step, "train_acc": running.train_acc}

    definitions = {name: parts.grid_column(name, rows) for name in columns}
    definitions["run_id"] |= {"pinned": "left", "cellClass": "id", "width": 124}
    definitions["status"] |= {
        "cellClass": {"function": "'status ' + params.value"},
        "minWidth": 104,
    }
    for place, (name, direction) in enumerate(order.items()):
        definitions[name] |= {"initialSort": direction, "initialSortIndex": place}
    sort = ["--sort", ",".join(map(":".join, order.items()))] if order else []
    return [
        *selection.heading("Runs"),
        parts.card(
            f"{len(rows):,} of {len(selection.all_runs):,} runs",
            parts.grid("runs", list(definitions.values()), rows, lines=18),
            selection.command("results", *sort),
        ),
    ]


def _columns(selection: Selection) -> list[str]:
    runs = selection.runs
    keys = [*Design(selection.all_runs).differing, "seed"]
    measures = [name for name in further_measures(runs) if having(runs, name)]
    results = ["converged", "steps", "train_acc", *usual_measures(runs), *measures]
    reason = ["reason"] if any(run["reason"] for run in runs) else []
    return ["run_id", "status", *keys, *results, *reason]
