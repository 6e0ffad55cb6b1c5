"""Read languages from a file, a DataFrame or arrays, with an account of how they were read."""

import logging
import os
import re
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.features import Standardizer
from lewis_hydra.metrics.language import Codes, Language
from lewis_hydra.readers import formats
from lewis_hydra.readers.cells import (
    PICK_ROWS,
    canonical,
    folded,
    read_frequencies,
    respelled,
    scalars,
)
from lewis_hydra.readers.columns import numbered
from lewis_hydra.readers.inputs import MAX_ATTRIBUTES, read_inputs
from lewis_hydra.readers.language_columns import (
    AS_A_RUN_WRITES,
    Roles,
    as_a_runs_file,
    assign_roles,
    check_pooling,
    inputs_of_rounds,
    rounds_column,
)
from lewis_hydra.readers.messages import check_endings, check_size, check_symbols, read_messages
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.readers.table import Table, check_limit, listed, naming
from lewis_hydra.store.objects import ObjectNames

log = logging.getLogger(__name__)

MAX_VOCABULARY = 1_000_000
MAX_LANGUAGES = 10_000


@dataclass(frozen=True)
class Reading:
    """A language that was read, with its names and an account of how it was read."""

    language: Language
    names: ObjectNames  # what the source calls the attributes, and the numbers in `language`
    symbols: list[str]
    account: dict[str, Any]
    group: dict[str, str | int]  # its values in the columns of `by`
    objects: Codes | None  # in a run's own file, each row's place in the run's data


def read_languages(source: Any, options: ReadOptions) -> list[Reading]:
    """Read the one language of a file or a DataFrame, or each that `by` tells apart."""
    if isinstance(source, str | os.PathLike):
        with naming(source):
            return interpret(read_table(Path(source), options), options, f"{source}: ")
    if not hasattr(source, "columns") or not hasattr(source, "index"):
        raise UserError(f"expected a path or a pandas DataFrame, not {type(source).__name__}")
    return interpret(formats.from_frame(source), options)


def read_table(path: Path, options: ReadOptions) -> Table:
    table = formats.from_file(path, options)
    if in_a_runs_folder(path):
        table.defaults.update(AS_A_RUN_WRITES)
    return table


def in_a_runs_folder(path: Path) -> bool:
    folder = path.resolve().parent
    return folder.parent.name == "runs" and (folder / "config.json").is_file()


def read_arrays(inputs: Any, messages: Any, frequency: Any, options: ReadOptions) -> Reading:
    """Read a language that a program hands over. `inputs` and `frequency` may be None."""
    for key in ("attributes", "message", "features", "by", "where", "sheet"):
        if getattr(options, key):
            raise UserError(f"{key} is for files and DataFrames, not for arrays")
    table = formats.from_pair(inputs, messages, frequency)
    return interpret(table, options)[0]


def interpret(table: Table, options: ReadOptions, prefix: str = "") -> list[Reading]:
    """Return the languages in a table. `prefix` begins any warning."""
    table = as_a_runs_file(_picked(table, options))
    implied = {key: value for key, value in table.defaults.items() if not getattr(options, key)}
    options = replace(options, **implied)
    pooled = "none" in options.by and "none" not in table.header
    by = {name: table.find(name, "--by") for name in options.by if not pooled or name != "none"}
    labels = {name: _labels(table, column, options) for name, column in by.items()}
    groups = numbered(zip([0] * len(table.numbers), *labels.values(), strict=True))
    check_limit(max(groups) + 1, MAX_LANGUAGES, "languages")
    roles = assign_roles(table, options, groups)
    language, names, symbols, account = _language(table, roles, options)

    used = {*roles.attributes, *roles.features, *roles.frequency, *roles.message, *by.values()}
    ignored = [i for i in range(len(table.header)) if i not in used]
    if not pooled and table.objects is None:
        check_pooling(table, language, ignored, groups, list(by))
    for warning in table.warnings:
        log.warning("%s%s", prefix, warning)
    unused = [table.header[i] for i in ignored if table.header[i] != account["rounds"]]
    account |= {"ignored": unused, "warnings": table.warnings}

    parts = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    return [
        Reading(
            _standardized(language.take(rows)) if options.standardize else language.take(rows),
            names,
            symbols,
            account,
            {name: values[rows[0]] for name, values in labels.items()},
            None if table.objects is None else table.objects[rows],
        )
        for rows in parts
    ]


def _language(
    table: Table, roles: Roles, options: ReadOptions
) -> tuple[Language, ObjectNames, list[str], dict[str, Any]]:
    seen = read_inputs(table, roles.attributes, roles.features, options)
    if len(seen.attributes) > MAX_ATTRIBUTES and not table.in_memory:
        raise UserError(f"the limit is {MAX_ATTRIBUTES} attributes: are these --features?")
    if not options.allow_empty:
        table.filled(roles.message[0], f"{PICK_ROWS}, or say `--allow-empty` if that is a message")
    messages, how = read_messages(table, roles.message, options, per_position=roles.per_position)
    if not table.in_memory:
        check_size(messages, table, corpus=not roles.attributes and not roles.features)
    columns = [values for _, values in seen.attributes]
    inputs = list(zip(*columns, strict=True)) or [()] * len(messages)
    # `encode` numbers them in this order.
    values, symbols = (list(dict.fromkeys(chain(*rows))) for rows in (inputs, messages))
    check_limit(len(symbols), MAX_VOCABULARY, "symbols")
    language = Language.encode(inputs, messages)
    check_symbols(table, symbols, options)
    if options.end is None and options.pad is None:
        check_endings(language, symbols)
    account = {
        "format": table.kind,
        "attributes": [table.header[i] for i in roles.attributes],
        "features": ", ".join(table.header[i] for i in roles.features) or None,
        "inputs": seen.account,
        "frequency": next((table.header[i] for i in roles.frequency), None),
        "rounds": rounds_column(table),
        "message": [table.header[i] for i in roles.message],
        "symbols": how,
        "end": options.end,
    }
    if options.standardize:
        account["features"] = f"{account['features'] or 'the inputs'}, standardized"
    frequencies = read_frequencies(table, roles.frequency[0]) if roles.frequency else None
    shown = [str(value).removesuffix(".0") for value in values]
    names = ObjectNames([name for name, _ in seen.attributes], [shown] * len(columns))
    round_of = inputs_of_rounds(table, language)
    language = replace(language, features=seen.features, weights=frequencies, round_of=round_of)
    return language, names, symbols, account


def _standardized(language: Language) -> Language:
    if language.features is None:
        raise UserError("--standardize is for features: name their columns with --features")
    standardizer = Standardizer(language.features, np.arange(len(language)))
    return replace(language, standardizer=standardizer)


def _picked(table: Table, options: ReadOptions) -> Table:
    """Return the rows that `where` asks for."""
    key = canonical if options.keep_case else folded
    for name, wanted in options.where.items():
        cells = scalars(table.columns[table.find(name, "--where")], table)
        present = dict.fromkeys(respelled(cells, table, options))
        accepted = set(map(key, wanted))
        if missing := [value for value in wanted if key(value) not in map(key, present)]:
            absent = f"no row has {name}={missing[0]}"
            raise UserError(f"--where: {absent}; there are {listed(present)}")
        table = table.take([row for row, cell in enumerate(cells) if key(cell) in accepted])
    return table


def _labels(table: Table, column: int, options: ReadOptions) -> list[Any]:
    cells = scalars(table.filled(column, PICK_ROWS), table)
    cells = respelled(cells, table, options)
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", cell) for cell in set(cells))
    return list(map(int, cells)) if whole else cells
