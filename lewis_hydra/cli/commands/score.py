"""The command `score`, which measures language files."""

import json
import sys
from argparse import Namespace
from itertools import chain
from typing import Any

from lewis_hydra.analysis.scoring import labels_of, read_source
from lewis_hydra.cli.language_files import READING_OPTIONS, describe, request_of
from lewis_hydra.cli.options import (
    Option,
    count,
    names_option,
    takes,
)
from lewis_hydra.config import flatten
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.options import DISTANCES
from lewis_hydra.metrics.registry import scores_in
from lewis_hydra.streams import say
from lewis_hydra.tables import as_csv, as_text

Record = dict[str, Any]  # what `score --format json` prints for one language


@takes(
    Option(
        "files",
        nargs="+",
        metavar="FILE",
        help="The language files. docs/reference/files.md has their formats and limits.",
    ),
    *READING_OPTIONS,
    names_option(
        "--metrics",
        "NAME,...",
        help="More metrics than the usual five: their names, `harris`, `length` or `all`.",
    ),
    Option(
        "--message-distance",
        choices=DISTANCES["message_distance"],
        metavar="DISTANCE",
        help="""
        How topsim compares messages. Otherwise it is `edit`. The result records both distances
        under `distances`.
        """,
    ),
    Option(
        "--threshold",
        type=float,
        metavar="BITS",
        help="The rise in entropy at which Harris segmentation cuts. Otherwise it is 0.8 bits.",
    ),
    Option(
        "--permutations",
        type=count,
        default=0,
        metavar="N",
        help="""
        Compares each metric with chance, by dealing the messages to the inputs at random so many
        times. It gives the mean, the standard deviation and a one-sided p-value. The rows of one
        input are dealt together, except for `ami`, `nmi`, `effectiveness` and `consistency`. The
        topsims and `mantel` take at most 2,000 rows here.
        """,
    ),
    Option("--seed", type=count, default=0, help="The seed of the samples and the shuffles."),
    Option(
        "--format",
        choices=("table", "json", "csv"),
        default="table",
        help="How the scores are written. With several files or `--by`, JSON is a list.",
    ),
)
def run_score(arguments: Namespace) -> None:
    """Measures the compositionality of language files, from this package or from anywhere else. It
    prints the metrics, and how it read each file. Where a file could be read in two ways, it stops
    and names the option that settles it. It cannot tell every column of bookkeeping from an
    attribute, so read the list of attributes that it prints.

    A run's own `language.csv` gives the run's scores, or in a population the first Sender's. Leave
    that file in its folder, where it needs no options and the run's features are found.
    """
    request = request_of(arguments)
    records = []
    descriptions = []
    reports = []
    for file in arguments.files:
        try:
            readings = read_source(file, request.reading)
        except UserError as error:  # the other files are still scored
            say(f"error: {error}")
            continue
        scored = [request.record(reading, file) for reading in readings]
        records += scored
        descriptions.append(describe(file, readings))
        table = _table_of_several(scored) if readings[0].group else _table_of_one(*scored)
        reports.append(f"{descriptions[-1]}\n{table.rstrip()}")
    if not records:
        sys.exit(2)
    if arguments.format == "json":
        several = labels_of(records[0]) or len(arguments.files) > 1
        print(json.dumps(records if several else records[0], indent=1))
    elif arguments.format == "csv":
        print(as_csv(*_flat_rows(records)), end="")
        say("\n".join(descriptions))
    else:
        print("\n\n".join(reports))
    if len(reports) < len(arguments.files):
        sys.exit(2)


def _flat_rows(records: list[Record]) -> tuple[list[Record], list[str]]:
    """Make a row for each language: its file and labels, then the scores, then chance."""
    rows = [
        {key: record[key] for key in ("file", *labels_of(record), "rows")}
        | scores_in(record)
        | flatten({"chance": record["chance"]} if record.get("chance") else {})
        for record in records
    ]
    return rows, list(dict.fromkeys(chain(*rows)))


def _table_of_several(records: list[Record]) -> str:
    rows, (_, *columns) = _flat_rows(records)
    # With dots in its name, a column would be shown unrounded, like a config key.
    rows = [{column.replace(".", " "): row.get(column) for column in columns} for row in rows]
    notes = dict.fromkeys(f"{name}: {note}\n" for r in records for name, note in _notes(r).items())
    return as_text(rows, list(rows[0])) + "".join(notes)


def _table_of_one(record: Record) -> str:
    notes = _notes(record)
    chance = record.get("chance", {})
    rows = [
        {"metric": name, "value": value, "": notes.get(name, "")}
        | {key.replace("mean", "chance"): number for key, number in chance.get(name, {}).items()}
        for name, value in scores_in(record).items()
    ]
    return as_text(rows, ["metric", "value", *(["chance", "sd", "p"] if chance else []), ""])


def _notes(record: Record) -> dict[str, str]:
    topsim = []
    distances = " and ".join(record["distances"].values())
    if distances != "hamming and edit":
        topsim.append(f"by {distances} distances")
    if record["topsim_sample"]:
        topsim.append(
            "on {rows:,} rows sampled with seed {seed}".format_map(record["topsim_sample"])
        )
    notes = {"topsim": ", ".join(topsim)} if topsim else {}
    return notes | {name: f"undefined: {reason}" for name, reason in record["undefined"].items()}
