"""The command `show`, which looks into the language of a run or a file."""

import re
from argparse import Namespace
from pathlib import Path

from lewis_hydra.analysis.inspection import Inspection
from lewis_hydra.analysis.rows import result_row
from lewis_hydra.analysis.scoring import read_source
from lewis_hydra.analysis.showing import ShownRun, as_page
from lewis_hydra.cli.language_files import READING_OPTIONS, describe, request_of
from lewis_hydra.cli.options import (
    OUTPUTS,
    Option,
    count,
    takes,
)
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import HEADLINE
from lewis_hydra.metrics.scores import score
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.runner.guesses import guesses_of
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.streams import say
from lewis_hydra.tables import CaptionedTable, assignments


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
    *READING_OPTIONS,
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
    if request_of(arguments).reading != ReadOptions():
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
    request = request_of(arguments)
    readings = read_source(given, request.reading)
    if arguments.figure and len(readings) > 1:
        raise UserError(f"--figure draws one language, not {len(readings)}: pick it with --where")
    print(describe(given, readings))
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
