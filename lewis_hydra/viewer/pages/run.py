"""How a run trained: why it failed, its curves, its config and its results."""

from typing import Any

from dash import html

from lewis_hydra.analysis.colours import COLOURS
from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.comparison.curves import stage_starts
from lewis_hydra.analysis.grouping import having
from lewis_hydra.analysis.records import RunRecord, Runs, all_columns
from lewis_hydra.analysis.rows import history_of
from lewis_hydra.config import flatten, science
from lewis_hydra.store.claims import UNFINISHED
from lewis_hydra.store.failures import describe_failures
from lewis_hydra.store.files import read_bytes
from lewis_hydra.tables import show
from lewis_hydra.viewer import charts, parts
from lewis_hydra.viewer.address import Address
from lewis_hydra.viewer.pages.pair import heading, runs_named
from lewis_hydra.viewer.watching import WatchedStore

_NOT_CURVES = ("step", "epoch", "generation", "seconds")
_CURVES_UNASKED = 6
_TRACEBACK_BYTES = 100_000  # from its end


def page(address: Address, watched: WatchedStore) -> list[Any]:
    runs = runs_named(address, watched)
    ids = [run["run_id"] for run in runs]
    command = watched.command("diff", *ids, options=[])
    if len(runs) == 1:
        command = watched.command("results", options=["--where", f"run_id={ids[0]}"])
        command = watched.command("show", *ids, options=[]) if runs[0].done else command
    return [
        *heading("Training", runs, watched),
        html.Div([card for run in runs for card in _failure(run, watched)]),
        _curves(address, runs, watched),
        parts.columns(_config(runs), _results(runs)),
        parts.command(command),
    ]


def _failure(run: RunRecord, watched: WatchedStore) -> list[Any]:
    if run["status"] not in (*UNFINISHED, "skipped"):
        return []
    lines = describe_failures(watched.store, [run], watched.live_owners)
    traceback = read_bytes(watched.folders[run["run_id"]].traceback_file) or b""
    details = "\n".join(
        [*lines[bool(run["reason"]) :], "", traceback[-_TRACEBACK_BYTES:].decode(errors="replace")]
    )
    content = [
        parts.note(run["reason"] or "Nothing is training it. The next launch will.", "problem")
    ]
    if details.strip():
        content.append(html.Pre(details.strip("\n")))
    return [parts.card(f"Run {run['run_id']}: {run['status']}", *content)]


def _curves(address: Address, runs: Runs, watched: WatchedStore) -> Any:
    histories = [history_of(run, watched.folders) for run in runs]
    rows = [row for history in histories for row in history]
    logged = dict.fromkeys(name for row in rows for name in row if name not in _NOT_CURVES)
    names = [name for name in logged if having(rows, name)]
    names.sort(key=lambda name: declared(name).kind != "result" and name != "loss")
    if not names:
        return parts.card("Curves", parts.note("No evaluation is logged."))
    stages = [
        (max(0, at), name) for h in histories for at, name in stage_starts([h]).items() if name
    ]
    drawn = []
    for name in names[: None if address["curves"] else _CURVES_UNASKED]:
        traces = [
            charts.line(having(history, name), name, run["run_id"], colour)
            for run, history, colour in zip(runs, histories, COLOURS, strict=False)
        ]
        drawn.append(charts.curves(name, traces, name, stages, height=210))
    more = parts.link(f"All {len(names)} curves", address.changed(curves="all"))
    controls = [more] if len(drawn) < len(names) else []
    return parts.card("Curves", html.Div(drawn, className="curves"), controls=controls)


def _config(runs: Runs) -> Any:
    """List the keys that enter the runs' ids, less those that are neutral in all of them."""
    keys = [key for run in runs for key in flatten(science(run.setting.config, keep_neutral=False))]
    values = [flatten(science(run.setting.config)) | {"seed": run["seed"]} for run in runs]
    rows = {key: [parts.text(own.get(key)) for own in values] for key in keys}
    return parts.card("Config", _side_by_side("key", runs, rows, mark=True))


def _results(runs: Runs) -> Any:
    names = [name for name in all_columns(runs) if declared(name).kind != "key"]
    rows = {
        name: [show(run.get(name)) for run in runs]
        for name in names
        if name not in ("run_id", "reason") and any(run.get(name) is not None for run in runs)
    }
    return parts.card("Results", _side_by_side("column", runs, rows, mark=False))


def _side_by_side(corner: str, runs: Runs, rows: dict[str, list[str]], *, mark: bool) -> Any:
    """Lay out a column for each run. With `mark`, the rows that differ stand out, and first."""
    marked = [name for name, cells in rows.items() if mark and len(set(cells)) > 1]
    listed: list[Any] = [[html.B(parts.text(name)), *map(html.B, rows[name])] for name in marked]
    listed += [[parts.text(name), *cells] for name, cells in rows.items() if name not in marked]
    return parts.table([corner, *(run["run_id"] for run in runs)], listed, "facts")
