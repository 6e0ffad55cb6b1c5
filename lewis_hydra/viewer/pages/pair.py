"""What the two pages of a run share: the run or the two that are shown, and the heading."""

from typing import Any

from dash import html

from lewis_hydra.analysis.colours import COLOURS
from lewis_hydra.analysis.records import RunRecord, Runs
from lewis_hydra.analysis.settings import usual_measures
from lewis_hydra.tables import show
from lewis_hydra.viewer import parts
from lewis_hydra.viewer.address import Address, link_to
from lewis_hydra.viewer.watching import WatchedStore

_OTHERS_OFFERED = 2000
_TILES = 8


def runs_named(address: Address, watched: WatchedStore) -> Runs:
    """Return the run `id`, and the run `beside` it if there is one."""
    runs = [watched.run(name) for name in (address["id"], address["beside"] or address["id"])]
    return runs[:1] if runs[0] is runs[1] else runs


def heading(tab: str, runs: Runs, watched: WatchedStore) -> list[Any]:
    first = runs[0]
    beside = runs[1]["run_id"] if runs[1:] else ""
    kept = {"id": first["run_id"], "beside": beside}
    tabs = {"Training": link_to("run", **kept), "Language": link_to("language", **kept)}
    siblings = watched.runs(first.sweeps[-1] if first.sweeps else None)[:_OTHERS_OFFERED]
    ids = [run["run_id"] for run in [*siblings, *runs] if run["run_id"] != first["run_id"]]
    others = {"": "no other run"} | {run_id: watched.folders[run_id].path.name for run_id in ids}
    colours = COLOURS if beside else [None]
    return [
        parts.columns(*(_summary(r, watched, c) for r, c in zip(runs, colours, strict=False))),
        parts.tabs(tab, tabs, parts.choice("Beside", "beside", others, beside)),
    ]


def _summary(run: RunRecord, watched: WatchedStore, colour: str | None) -> Any:
    label = watched.folders[run["run_id"]].path.name.rpartition("-")[0]
    about = [parts.status(run["status"]), html.Span(parts.text(label))]
    about += [parts.link(sweep.name, link_to("sweep", sweep=sweep.name)) for sweep in run.sweeps]
    if run["population.senders"] > 1:
        about.append(html.Span(f"means over {run['population.senders']} Senders"))
    if run["parent"]:
        about.append(parts.link(f"parent {run['parent']}", link_to("run", id=run["parent"])))
    measures = ["steps", "train_acc", *usual_measures([run])][:_TILES] if run.done else []
    tiles = [html.Div([html.B(show(run[name])), parts.text(name)]) for name in measures]
    return html.Div(
        [
            html.H1(f"Run {run['run_id']}", style={"color": colour}),
            html.Div(about, className="about"),
            html.Div(tiles, className="tiles"),
        ]
    )
