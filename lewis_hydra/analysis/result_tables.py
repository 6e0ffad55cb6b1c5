"""Read rows of results back from a user's DataFrame, or from `results --format csv`."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, reduce
from pathlib import Path
from typing import Any, get_args

from lewis_hydra.analysis.rows import (
    BUILT_IN,
    CLASS_GROUPS,
    CONFIG,
    DEFAULT_ROW,
    DERIVED,
    KEYS,
    PARENT_SETTING,
    SIZES,
    HashableList,
    all_columns,
    class_key_of,
    column_name,
    config_row,
    is_key,
)
from lewis_hydra.config import Config, flatten, science
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import USER_CLASS_KEYS
from lewis_hydra.config.schema import CONVERGED_ABOVE
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import HEADLINE
from lewis_hydra.readers.table import decode, naming, plain, read_bytes, text_rows
from lewis_hydra.store.claims import STATES
from lewis_hydra.store.files import Json


def _types_of(key: str) -> tuple[Any, ...]:
    """Return the types that the schema declares for a key, the main one first."""
    declared: Any = reduce(lambda part, name: part.__annotations__[name], key.split("."), Config)
    return get_args(declared) if type(None) in get_args(declared) else (declared,)


_NULLABLE = {column for column, key in KEYS.items() if type(None) in _types_of(key)}
_SCORES = ("train_acc", "test_acc", "learning_speed", *HEADLINE)
_TYPES = (
    {column: _types_of(key)[0] for column, key in KEYS.items()}
    | dict.fromkeys(["run_id", "status", "recipe", "reason", "setting", PARENT_SETTING], str)
    | dict.fromkeys(["steps", "steps_to_converge", "n_inputs", "batch_size"], int)
    | dict.fromkeys([*_SCORES, "train_seconds", "holdout_acc", "entropy_weight"], float)
    | {"converged": bool}
)
_COLUMNS = {plain(name): name for name in [*all_columns([DEFAULT_ROW]), *KEYS.values()]}
_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
# A key that a file lacks has its neutral value if it has one, as the file may be older than the
# key. Any other key's value is unknown.
_UNKNOWN = flatten(science(Config(), keep_neutral=False))
_ABSENT: Json = dict.fromkeys(DEFAULT_ROW) | {
    c: DEFAULT_ROW[c] for c in KEYS if KEYS[c] not in _UNKNOWN
}
_SECTIONS = tuple(f"{name}." for name, part in science(Config()).items() if isinstance(part, dict))


def read_results(paths: Sequence[Path]) -> list[Json]:
    """Read a row for each run in these files. Of a run's several rows, a finished one counts."""
    rows: dict[object, Json] = {}
    for path in paths:
        with naming(path):
            for row in _read_csv(path):
                name = row["run_id"] or len(rows)
                if name not in rows or row["status"] == "done":
                    rows[name] = row
    return list(rows.values())


def _read_csv(path: Path) -> Iterator[Json]:
    if (found := text_rows(decode(read_bytes(path)), _is_header)) is None:
        raise UserError(
            f"found no header with the columns {', '.join(SIZES)}: "
            "use `lewis-hydra results --format csv`"
        )
    header: list[str] = []
    for line, cells in found.rows:
        with naming(f"line {line}"):
            if _is_header(cells):  # the first, or that of a file which was appended
                header = list(map(_column, cells))
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise UserError(f"there are two columns {twice[0]!r}")
            elif any(header[len(cells) :]) or any(cells[len(header) :]):
                raise UserError(f"it has {len(cells)} cells, not {len(header)}")
            else:
                point = "." if found.delimiter == "," else ","
                named = zip(header, cells, strict=False)
                yield complete_row(
                    {name: _parse(name, cell, point) for name, cell in named if name}
                )


def _column(cell: str) -> str:
    """Return our name for a column, however the file spells it.

    A keyword of a user's class keeps its spelling: agent.sender.hidden is not agent.sender_hidden.
    """
    return cell if class_key_of(cell) else _COLUMNS.get(plain(cell), cell)


def _is_header(cells: list[str]) -> bool:
    return {
        column_name(_COLUMNS.get(plain(cell), "")) for cell in cells if cell[:1].isalpha()
    } >= set(SIZES)


@lru_cache(maxsize=4096)  # most cells are the same in every row
def _parse(column: str, cell: str, decimal_point: str) -> object:
    cell = re.sub(r"^'(?=\s*[=+\-@])", "", cell)  # the guard against formulas that we wrote
    kind, word = _TYPES.get(column_name(column)), cell.lower()
    if kind is str or column.endswith("._source_"):
        return cell or None
    if word in _MISSING:
        return cell if cell and class_key_of(column) else None
    if word in ("true", "false") or (kind is bool and word in _WORDS):
        return _WORDS[word]
    if kind is int and re.fullmatch(r"\d+[.,]\d{3}", cell):
        raise UserError(f"{column} is {cell!r}: save it without separators between thousands")
    with suppress(ValueError):
        if math.isfinite(number := float(cell.replace(decimal_point, ".").replace("\u2212", "-"))):
            return number
    return cell


def complete_row(values: Json) -> Json:
    """Check the given columns of a run, and fill in the others."""
    row = _ABSENT.copy()
    for name, value in values.items():
        column = column_name(name)
        if (column == name or column not in values) and (value is not None or column not in KEYS):
            row[column] = _typed(column, value)
    row["status"], row["recipe"] = (row["status"] or "done").lower(), row["recipe"] or "unknown"
    if wrong := next(_impossible(row), None):
        raise UserError(f"{wrong} cannot be {row[wrong]!r}")
    if row["converged"] is None and row["train_acc"] is not None:
        row["converged"] = row["train_acc"] > CONVERGED_ABOVE
    keys = [(c, v) for c, v in row.items() if (is_key(c) or "." in c) and c != "seed"]
    made = _row_of_keys(tuple(keys), row["batch_size"])
    # A row lacks what planning found in a user's data or game, and a file may lack most keys.
    partial = row["game.data"] or row["game.task"] != BUILT_IN or row["optimizer.lr"] is None
    derived = ["n_inputs", "chance", *(["n_candidates"] if partial else DERIVED)]
    row |= {column: made[column] for column in derived if row[column] is None}
    return row | {column: made[column] for column in ("setting", "learner", "outdated", CONFIG)}


def _impossible(row: Json) -> Iterator[str]:
    """Yield the columns whose values no run can have."""
    yield from (column for column in SIZES if (row[column] or 0) < 1)
    yield from (column for column in _SCORES if abs(row[column] or 0) > 1 + 1e-9)
    for base, power in (("i_val", "i_att"), ("c_voc", "c_len")):
        if row[power] * math.log10(row[base]) > 2000:
            yield power
    if row["status"] not in STATES:
        yield "status"


def _typed(column: str, value: object) -> Any:
    """Give a value its column's type, since spreadsheets write 1.0 as 1, and pandas 1 as 1.0."""
    kind = _TYPES.get(column)
    if isinstance(value, float) and value.is_integer() and kind is not float:
        value = int(value)
    if isinstance(value, str) and value.startswith("[") and is_key(column) and kind is not str:
        with suppress(ValueError):
            value = json.loads(value)
    if kind is bool and value in (0, 1):
        return bool(value)
    if kind in (int, float, bool) and value is not None and type(value) not in (kind, int):
        raise UserError(f"{column} cannot be {value!r}")
    return HashableList(value) if isinstance(value, list) else value


@cache
def _row_of_keys(columns: tuple[tuple[str, Any], ...], batch_size: int | None) -> Json:
    """Build the config that these columns describe, and return its row."""
    values: Json = {}
    classes = {
        c: {"_target_": v}
        for c, v in columns
        if class_key_of(f"{c}.") == c and v not in (None, BUILT_IN)
    }
    for column, value in columns:
        if owner := class_key_of(column):
            if owner in classes and value is not None:
                classes[owner][column.removeprefix(f"{owner}.")] = value
        elif column in USER_CLASS_KEYS:
            values[column] = classes.get(column)
        elif column in CLASS_GROUPS:
            members = {
                c.partition(".")[2]: classes[c] for c in classes if c.startswith(f"{column}.")
            }
            values |= {column: members} if members else {}
        elif column in KEYS:
            values |= {KEYS[column]: value} if value is not None or column in _NULLABLE else {}
        elif column.startswith(_SECTIONS):
            raise UserError(f"the column {column} is no key that this lewis-hydra knows")
    values["training.batch_size"] = batch_size or values["training.batch_size"]
    return config_row(with_values(Config(), values))
