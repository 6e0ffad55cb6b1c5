"""The commands about languages: `score`, `show` and `rescore`."""

import json
import re
import sys
from argparse import Namespace
from itertools import chain
from pathlib import Path
from typing import Any

from lewis_hydra.analysis.inspection import Inspection
from lewis_hydra.analysis.rows import result_row
from lewis_hydra.analysis.scoring import OPTIONS, Request, labels_of, read_source
from lewis_hydra.analysis.showing import ShownRun, as_page
from lewis_hydra.cli.options import (
    OUTPUTS,
    SELECTION,
    Option,
    count,
    names_option,
    select,
    separator,
    takes,
)
from lewis_hydra.config import flatten
from lewis_hydra.config.parts import Spec
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.options import DISTANCES
from lewis_hydra.metrics.registry import HEADLINE, REGISTRY, expand, scores_in
from lewis_hydra.metrics.scores import score
from lewis_hydra.readers.languages import Reading
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.runner.guesses import guesses_of
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import DamagedError
from lewis_hydra.store.folder import RunMovedError
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.streams import say
from lewis_hydra.tables import CaptionedTable, as_csv, as_text, assignments, plural, printable
from lewis_hydra.user_code.metrics import check_name, rescore
from lewis_hydra.user_code.sources import Sources, code_folders

Record = dict[str, Any]  # what `score --format json` prints for one language

_READING_OPTIONS = (
    names_option(
        "--attributes",
        "A,B",
        help="""
        The columns of the attributes, by name or by position from 0. Otherwise they are all the
        other columns, except an index. Name them if the file has a column of bookkeeping, such as
        `speaker`. `none` reads a corpus, whose messages have no inputs. In an Interaction of EGG's,
        name `labels` or a field such as `aux_input.colour` if the values are not in `sender_input`.
        """,
    ),
    names_option(
        "--message",
        "COLUMN",
        help="""
        The column of the messages, or one column for each position. Otherwise it is found by its
        name, such as `message`, `utterance` or `m1`, `m2`.
        """,
    ),
    names_option(
        "--features",
        "A,B",
        help="The columns of continuous features, alone or beside `--attributes`.",
    ),
    Option(
        "--frequency",
        metavar="COLUMN",
        help="""
        The column of each row's weight. Otherwise it is a column of numbers called `frequency`.
        """,
    ),
    names_option(
        "--by",
        "A,B",
        help="""
        The columns that tell several languages in one file apart. Each language is then taken by
        itself, and columns that never vary within one are not taken for attributes. `none` pools
        all the rows, and `A,none` those that agree in A.
        """,
    ),
    Option(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=A,B",
        help="Keeps the rows that have one of these values in that column.",
    ),
    names_option(
        "--one-hot",
        "SIZE,...",
        help="""
        The sizes of the blocks of one-hot inputs. One size stands for all, and `none` makes each
        bit an attribute.
        """,
    ),
    Option(
        "--input-distance",
        choices=DISTANCES["input_distance"],
        metavar="DISTANCE",
        help="""
        How topsim compares inputs. `cosine` and `euclidean` read attributes as numbers, and
        `hamming` reads them as categories. Otherwise it is `hamming` for attributes, and `cosine`
        for features.
        """,
    ),
    Option(
        "--standardize",
        action="store_true",
        help="""
        Scales each feature to mean 0 and deviation 1 over a language's rows, so that its units do
        not matter. Otherwise a file's features are taken to be what Sender saw.
        """,
    ),
    Option(
        "--separator",
        type=separator,
        help="""
        What stands between the symbols of a message. Give `space`, `comma`, `dot` or the text
        itself. `chars` makes each character a symbol, and `none` makes the whole cell one.
        """,
    ),
    Option(
        "--end",
        metavar="SYMBOL",
        help="""
        The symbol at which each message is cut off. `none` says that there is no such symbol.
        """,
    ),
    Option("--pad", metavar="SYMBOL", help="A symbol that is dropped wherever it stands."),
    Option("--allow-empty", action="store_true", help="Reads an empty cell as the empty message."),
    Option(
        "--keep-case",
        action="store_true",
        help="""
        Keeps spellings apart that differ only in case. Otherwise `Red` and `red` are one value.
        """,
    ),
    Option(
        "--sheet",
        help="The sheet of an xlsx file, or the key of the list of rows in a JSON object.",
    ),
)


def _request_of(arguments: Namespace) -> Request:
    where: dict[str, str] = {}
    for condition in arguments.where:
        column, equals, values = condition.partition("=")
        if not equals:
            raise UserError(f"--where takes COLUMN=VALUE, not {condition!r}")
        if where.setdefault(column, values) != values:
            raise UserError(f"--where names {column} twice: for either value, say {column}=A,B")
    typed = {key: getattr(arguments, key, None) for key in OPTIONS}
    return Request(**typed | {"where": where})


def _describe(file: object, readings: list[Reading]) -> str:
    """Say how a file was read, so that the user can check it."""
    how = readings[0].account
    rows = plural(sum(len(reading.language) for reading in readings), "row")
    end = "" if how["end"] in (None, "none") else f", ending at {how['end']}"
    parts = [
        f"{file}: {rows} of {how['format']}",
        f"attributes: {', '.join(how['attributes']) or 'none'}",
        f"message: {', '.join(how['message'])} ({how['symbols']}{end})",
    ]
    if how["attributes"] and how["inputs"] != plural(len(how["attributes"]), "attribute"):
        parts[1] += f" ({how['inputs']})"
    parts += [f"{key}: {how[key]}" for key in ("features", "frequency") if how[key]]
    if how["ignored"]:
        parts.append(f"ignored: {', '.join(name or '(no header)' for name in how['ignored'])}")
    return "\n  ".join(map(printable, parts))


@takes(
    Option(
        "files",
        nargs="+",
        metavar="FILE",
        help="The language files. docs/reference/files.md has their formats and limits.",
    ),
    *_READING_OPTIONS,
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
    request = _request_of(arguments)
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
        descriptions.append(_describe(file, readings))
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


@takes(
    Option(
        "source",
        metavar="RUN|FILE",
        help="A run's id, the start of one, or its folder. Or a language file.",
    ),
    OUTPUTS,
    Option("--samples", type=count, default=12, metavar="N", help="How many messages are listed."),
    Option(
        "--sender",
        type=count,
        default=1,
        metavar="N",
        help="Which Sender of a population is shown.",
    ),
    Option(
        "--speaker", default="sender", metavar="NAME", help="Which speaker of a dialogue is shown."
    ),
    Option(
        "--figure",
        type=Path,
        metavar="FILE",
        help="""
        Draws the dictionary and the mutual information into this file, as png, pdf or svg. Both
        need attributes. It has up to 400 values, and says how many there are.
        """,
    ),
    *_READING_OPTIONS,
)
def run_show(arguments: Namespace) -> None:
    """Shows what the language of a run or a file looks like. It prints:

    - some messages, and those that several inputs share;
    - for a dialogue, the transcripts of those rounds;
    - for a run, its held-out inputs with Receiver's guesses, the wrong ones first;
    - with two attributes, a grid of messages, in which `[ ]` marks a held-out input and `*` a wrong
      guess;
    - a dictionary, which gives the symbol that goes best with each of up to 24 values, anywhere or
      at one position;
    - the mutual information of each position with each attribute;
    - where a run measured it, Receiver's accuracy with positions shuffled. In a population, this is
      of the first Sender and its first Receiver.

    The dictionary goes by NPMI, which is log(p(s, v) / p(s) p(v)) / -log p(s, v). That is 1 if a
    symbol and a value always come together, and 0 if they are independent.

    `show` never executes a run's stored code. If a run of an earlier release has your own agents or
    task, its guesses therefore come only from `load_run(id, trust_code=True).language()`. The
    options from `--attributes` on say how a file is read, and a run takes none of them.
    """
    given = Path(arguments.source)
    if given.is_dir() or (not given.exists() and re.fullmatch(r"(.*-)?[0-9a-f]*", given.name)):
        _show_run(given, arguments)
    else:
        _show_file(given, arguments)


def _show_run(given: Path, arguments: Namespace) -> None:
    if _request_of(arguments).reading != ReadOptions():
        raise UserError(
            f"{given} is not a file, and a run takes only --samples, --sender, --speaker "
            "and --figure"
        )
    if (given / "config.json").is_file():
        folder = RunFolder(given.resolve())
        store = Store.existing(folder.path.parents[1])
    else:
        store = Store.existing(arguments.outputs)
        folder = store.find(arguments.source)
    status = result_row(folder, LiveOwners(store))["status"]
    if status != "done":
        raise UserError(f"run {folder.run_id} is {status}, so it has no language yet")
    guesses = guesses_of(store, folder) if arguments.sender == 1 else None
    whose = {"sender": arguments.sender, "speaker": arguments.speaker}
    shown = ShownRun(store, folder, guesses, samples=arguments.samples, **whose)
    print(shown)
    _draw(shown.inspection, shown.title, arguments.figure)


def _show_file(given: Path, arguments: Namespace) -> None:
    if arguments.sender != 1 or arguments.speaker != "sender" or arguments.outputs != "outputs":
        raise UserError(f"{given} is read as a file, which takes no --sender, --speaker or OUTPUTS")
    request = _request_of(arguments)
    readings = read_source(given, request.reading)
    if arguments.figure and len(readings) > 1:
        raise UserError(f"--figure draws one language, not {len(readings)}: pick it with --where")
    print(_describe(given, readings))
    if readings[0].language.features is not None:
        print(f"  topsim: by {arguments.input_distance or 'cosine'} distance")
    for reading in readings:
        labels = assignments(reading.group)
        scores = score(reading.language, usual=HEADLINE, **request.measuring)
        headline = CaptionedTable("scores", labels, [{name: scores[name] for name in HEADLINE}])
        seen = Inspection(reading.language, reading.names, reading.symbols)
        print("\n" + as_page([headline, *seen.tables(arguments.samples)]).lstrip("\n"))
        _draw(seen, f"{given.name} {labels}", arguments.figure)


def _draw(seen: Inspection, title: str, path: Path | None) -> None:
    if path:
        from lewis_hydra.analysis.heatmaps import save_heatmaps  # Matplotlib is slow to import

        save_heatmaps(seen, title, path)
        say(f"saved {path}")


@takes(
    OUTPUTS,
    *SELECTION,
    names_option(
        "--metrics",
        "NAME,...",
        help="Which of our metrics to add: their names, `harris`, `length` or `all`.",
    ),
    Option(
        "--metric",
        action="append",
        default=[],
        metavar="NAME=MODULE.FUNCTION",
        help="""
        A function of your own, as for `metrics.extra`. It becomes the column `metric_NAME`. Give it
        once for each.
        """,
    ),
    Option(
        "--config-dir",
        metavar="FOLDER",
        help="The folder of your module, if that is not the current one.",
    ),
)
def run_rescore(arguments: Namespace) -> None:
    """Applies more metrics to finished runs, without training them again. Each becomes a column of
    `results`, for `compare` and W&B too.
    """
    more = expand(arguments.metrics, "--metrics")
    if not more and not arguments.metric:
        have = f"every run has {', '.join(arguments.metrics)}: " if arguments.metrics else ""
        raise UserError(f"{have}choose more with --metrics NAME, or --metric MODULE.FUNCTION")
    store = Store.existing(arguments.outputs)
    specs = _pin_metrics(arguments, store)
    folders = store.folders()
    rows = select(store, arguments)
    done = [row["run_id"] for row in rows if row["status"] == "done" and row["run_id"] in folders]
    rescored = 0
    for run_id in done:
        try:
            rescore(store, folders[run_id], more, specs)
            rescored += 1
        except (DamagedError, RunMovedError) as error:
            say(f"error: {error}")
    say(f"rescored {plural(rescored, 'run')}: `results` has a column for each metric")
    if rescored < len(done):
        sys.exit(2)


def _pin_metrics(arguments: Namespace, store: Store) -> dict[str, Spec]:
    """Copy the functions of `--metric` into the store, and return their specs by name."""
    given = [Path(arguments.config_dir).resolve()] if arguments.config_dir else []
    sources = Sources(code_folders(given))
    specs = {}
    for metric in arguments.metric:
        if metric in (*REGISTRY, "all"):
            raise UserError(f"--metric is for your own functions: say --metrics {metric}")
        name, _, target = metric.rpartition("=")
        name = name or target.rpartition(".")[2]
        check_name(name)
        specs[name] = sources.pin({"_target_": target}, name)
    sources.save(store)
    return specs
