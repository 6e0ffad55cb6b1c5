"""The commands `sweeps` and `diff`, which show what a store holds."""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from datetime import datetime

from lewis_hydra.cli.options import FORMAT, OUTPUTS, Option, takes
from lewis_hydra.cli.terminal import print_table
from lewis_hydra.config import flatten, science
from lewis_hydra.config.parts import user_classes
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import LIVE, latest_claim, run_state
from lewis_hydra.store.files import Json
from lewis_hydra.store.formats import messages_by_input
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.sweeps import read_sweeps
from lewis_hydra.store.versions import changed_lines, describe_versions
from lewis_hydra.streams import say
from lewis_hydra.tables import as_typed, printable

_SWEEP_STATES = ("done", "live", "unstarted", "interrupted", "failed", "skipped", "removed")
_SWEEP_COLUMNS = ("name", "date", "runs", *_SWEEP_STATES, "commit", "command", "earlier")
_DIFF_COLUMNS = ("part", "key", "first", "second")


@takes(OUTPUTS, FORMAT)
def run_sweeps(arguments: Namespace) -> None:
    """Lists the sweeps, with their runs by state. Each has its name, its date, its command, and the
    commit of this package if that is a checkout. A sweep of several launches shows each command,
    the latest first. In CSV and JSON, the others are under `earlier`.
    """
    store = Store.existing(arguments.outputs)
    live_owners = LiveOwners(store)
    states = {run: run_state(folder, live_owners) for run, folder in store.folders().items()}
    rows: list[Json] = []
    for sweep in read_sweeps(store):
        found = (states.get(run, "removed") for run in sweep.runs)
        counts = Counter("live" if state in LIVE else state for state in found)
        values = sweep._asdict() | {"runs": len(sweep.runs)}
        rows.append({column: values.get(column, counts[column]) for column in _SWEEP_COLUMNS})
    if arguments.format in ("csv", "json"):
        rows = [row | {"earlier": "\n".join(row["earlier"])} for row in rows]
        print_table(rows, arguments.format, _SWEEP_COLUMNS)
    elif rows:
        print_table(_sweeps_for_people(rows), arguments.format)
    else:
        say(f"no launch is recorded in {store.root}")


def _sweeps_for_people(rows: list[Json]) -> list[Json]:
    """Drop the states that no run is in, and put each earlier command on a line of its own."""
    unused = [s for s in _SWEEP_STATES if s != "done" and not any(row[s] for row in rows)]
    columns = [column for column in _SWEEP_COLUMNS if column not in (*unused, "earlier")]
    lines = []
    for row in rows:
        date = f"{datetime.fromisoformat(row['date']).astimezone():%Y-%m-%d %H:%M}"
        commit = row["commit"] and row["commit"][:7] + row["commit"][40:]  # keeps "-dirty"
        lines.append({column: row[column] for column in columns} | {"date": date, "commit": commit})
        lines += [dict.fromkeys(columns, "") | {"command": c} for c in reversed(row["earlier"])]
    return lines


@takes(
    Option(
        "runs",
        nargs=2,
        metavar="RUN",
        help="The two runs. Each is an id, the start of one, or a folder's name.",
    ),
    OUTPUTS,
    FORMAT,
)
def run_diff(arguments: Namespace) -> None:
    """Shows how two runs differ. It lists the keys, results and provenance that are not the same,
    and counts the inputs that have the same message.
    """
    store = Store.existing(arguments.outputs)
    folders = [store.find(run) for run in arguments.runs]
    first, second = (_facts(store, folder) for folder in folders)
    rows = [
        {"part": part, "key": key, "first": first[part].get(key), "second": second[part].get(key)}
        for part in first
        for key in first[part] | second[part]
        if first[part].get(key) != second[part].get(key)
    ]
    if arguments.format != "json":  # in full, or two values could look like one
        rows = [{column: as_typed(value) for column, value in row.items()} for row in rows]
    say(f"first: {folders[0].path.name}\nsecond: {folders[1].path.name}")
    print_table(rows, arguments.format, _DIFF_COLUMNS)
    if not rows:
        say("they do not differ")
    _show_edits(store, *folders)
    if all(facts["result"]["status"] == "done" for facts in (first, second)):
        one, other = (messages_by_input(folder.read("language.csv")) for folder in folders)
        say(f"{len(one & other)} of the first's {len(one)} training inputs have the same message")


def _show_edits(store: Store, first: RunFolder, second: RunFolder) -> None:
    """Show the lines that differ, for each class that the two runs have in different versions."""
    others = user_classes(second.config())
    shown = set()
    for key, spec in user_classes(first.config()).items():
        other = others.get(key, {})
        if other.get("_target_") != spec["_target_"]:
            continue
        pair = (spec["_source_"], other["_source_"])
        runs = {pair[0]: [first.run_id], pair[1]: [second.run_id]}
        if pair not in shown and (described := describe_versions(store, runs)):
            shown.add(pair)
            say(f"The versions of {key} are {described}.")
            for line in changed_lines(store, *pair):
                say(printable(line.expandtabs()))


def _facts(store: Store, folder: RunFolder) -> dict[str, Json]:
    """Collect all that `diff` compares of a run, by the part of its table."""
    config = folder.config()
    result = folder.result() or {}
    keys = flatten(science(config))
    provenance = result.pop("provenance", None) or folder.source_version()
    provenance.pop("files", None)
    result.pop("ablations", None)
    result.pop("undefined", None)
    user_metrics = {EXTRA + name: value for name, value in result.pop("extra", {}).items()}
    status = {"status": run_state(folder, LiveOwners(store)), "steps": folder.checkpoint_step()}
    if not result:
        status["reason"] = latest_claim(folder).record.get("reason")
    return {
        "config": keys | {"batch_size": config.batch_size, "entropy_weight": config.entropy_weight},
        "operation": {k: v for k, v in flatten(asdict(config)).items() if k not in keys},
        "result": status | flatten(result) | user_metrics,
        "provenance": flatten(provenance),
    }
