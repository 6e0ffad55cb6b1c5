"""The options that say how a language file is read, which `score` and `show` share."""

from argparse import Namespace

from lewis_hydra.analysis.scoring import OPTIONS, Request
from lewis_hydra.cli.options import (
    Option,
    names_option,
    separator,
)
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.options import DISTANCES
from lewis_hydra.readers.languages import Reading
from lewis_hydra.tables import plural, printable

READING_OPTIONS = (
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


def request_of(arguments: Namespace) -> Request:
    where: dict[str, str] = {}
    for condition in arguments.where:
        column, equals, values = condition.partition("=")
        if not equals:
            raise UserError(f"--where takes COLUMN=VALUE, not {condition!r}")
        if where.setdefault(column, values) != values:
            raise UserError(f"--where names {column} twice: for either value, say {column}=A,B")
    typed = {key: getattr(arguments, key, None) for key in OPTIONS}
    return Request(**typed | {"where": where})


def describe(file: object, readings: list[Reading]) -> str:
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
    parts += [f"{key}: {how[key]}" for key in ("features", "frequency", "rounds") if how[key]]
    if how["ignored"]:
        parts.append(f"ignored: {', '.join(name or '(no header)' for name in how['ignored'])}")
    return "\n  ".join(map(printable, parts))
