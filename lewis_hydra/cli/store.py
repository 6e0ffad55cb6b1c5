"""status, results and cancel."""

import sys
import time
from argparse import Namespace
from collections import Counter

from lewis_hydra.cli.terminal import describe_failures, plural, say
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.claims import STATES
from lewis_hydra.store.files import Json
from lewis_hydra.store.results import (
    EXTRA,
    MAIN_COLUMNS,
    all_columns,
    matching,
    result_rows,
    varying_keys,
)
from lewis_hydra.store.summary import count_states, setting_keys, summarise
from lewis_hydra.tables import FORMATS, as_latex, as_text

_CLEAR_SCREEN = "\033[H\033[2J"


def status(arguments: Namespace) -> None:
    store = Store.existing(arguments.outputs)
    while True:
        text = _status(store)
        refreshing = arguments.watch and sys.stdout.isatty()
        print(_CLEAR_SCREEN + text if refreshing else text, flush=True)
        if not arguments.watch:
            return
        time.sleep(arguments.watch)


def _status(store: Store) -> str:
    rows = result_rows(store)
    if not rows:
        return f"no runs in {store.root}"
    counts = Counter(row["status"] for row in rows)
    states = [state for state in STATES if counts[state]]
    keys = setting_keys(rows)
    grid = as_text(count_states(rows, keys), [*keys, *states, "converged"])
    tally = f"{plural(len(rows), 'run')}: " + ", ".join(f"{counts[s]} {s}" for s in states)
    return "\n".join([grid, *describe_failures(store, rows), tally])


def results(arguments: Namespace) -> None:
    rows = filtered(result_rows(Store.existing(arguments.outputs)), arguments.where)
    for_people = arguments.format not in ("csv", "json")
    columns = all_columns(rows)
    if arguments.summary and rows:
        keys = setting_keys(rows)
        rows = summarise(rows, keys, spread=for_people)
        columns = list(rows[0])
        if arguments.format == "latex":
            print(_for_a_paper(rows, keys), end="")
            return
    elif for_people:
        learners = ["parent", "learning_speed"] if any(row["learner"] for row in rows) else []
        own = [column for column in columns if column.startswith(EXTRA)]
        columns = [*MAIN_COLUMNS, *learners, *own, *varying_keys(rows)]
    print(FORMATS[arguments.format](rows, columns), end="")


def _for_a_paper(summary: list[Json], keys: list[str]) -> str:
    """A page is narrow, so what all settings share goes under the table."""
    shared = [key for key in keys if all(row[key] == summary[0][key] for row in summary)]
    note = ", ".join(f"{key}={summary[0][key]}" for key in shared)
    return as_latex(summary, [column for column in summary[0] if column not in shared], note)


def filtered(rows: list[Json], conditions: list[str]) -> list[Json]:
    for condition in conditions:
        key, equals, values = condition.partition("=")
        if not equals:
            raise UserError(f"--where takes KEY=VALUE, not {condition!r}")
        rows = matching(rows, {key: list(values.split(","))})
    return rows


def cancel(arguments: Namespace) -> None:
    from lewis_hydra.sweep import cluster  # submitit would slow `status` down

    say(f"cancelled {plural(len(cluster.cancel(Store.existing(arguments.outputs))), 'job')}")
