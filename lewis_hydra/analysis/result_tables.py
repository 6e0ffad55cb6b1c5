"""Read rows of results back from a user's DataFrame, or from `results --format csv`."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from lewis_hydra.analysis.columns import (
    CLASS_GROUPS,
    COLUMNS,
    DERIVED,
    KEYS,
    MISSING_CORRECTIONS,
    SIZES,
    class_key_of,
    column_name,
    declared,
    is_key,
    names_class,
)
from lewis_hydra.analysis.records import (
    BUILT_IN,
    DEFAULT_ROW,
    HashableList,
    RunRecord,
    Runs,
    Setting,
    all_columns,
    lacking,
)
from lewis_hydra.config import Config, flatten, science
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import USER_CLASS_KEYS
from lewis_hydra.config.training import CONVERGED_ABOVE
from lewis_hydra.errors import UserError
from lewis_hydra.readers.table import decode, naming, plain, read_bytes, text_rows
from lewis_hydra.store.claims import STATES
from lewis_hydra.store.files import Json

_COLUMNS = {plain(name): name for name in [*all_columns([DEFAULT_ROW]), *KEYS.values()]}
_LARGEST = {name: declared(name).bounds[1] for name in COLUMNS if declared(name).kind == "result"}
_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
# A key that a file lacks has its neutral value if it has one, as the file may be older than the
# key. Any other key's value is unknown.
_UNKNOWN = flatten(science(Config(), keep_neutral=False))
_ABSENT: Json = dict.fromkeys(DEFAULT_ROW) | {
    c: DEFAULT_ROW[c] for c in KEYS if KEYS[c] not in _UNKNOWN
}
_SECTIONS = tuple(f"{name}." for name, part in science(Config()).items() if isinstance(part, dict))


def read_results(paths: Sequence[Path]) -> Runs:
    """Read a row for each run in these files. Of a run's several rows, a finished one counts."""
    rows: dict[object, RunRecord] = {}
    for path in paths:
        with naming(path):
            for row in _read_csv(path):
                name = row["run_id"] or len(rows)
                if name not in rows or row.done:
                    rows[name] = row
    return list(rows.values())


def _read_csv(path: Path) -> Iterator[RunRecord]:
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
def _parse(name: str, cell: str, decimal_point: str) -> object:
    cell = re.sub(r"^'(?=\s*[=+\-@])", "", cell)  # the guard against formulas that we wrote
    kind = declared(column_name(name)).type
    word = cell.lower()
    if kind is str or name.endswith("._source_"):
        return cell or None
    if word in _MISSING:
        return cell if cell and class_key_of(name) else None
    if word in ("true", "false") or (kind is bool and word in _WORDS):
        return _WORDS[word]
    if kind is int and re.fullmatch(r"\d+[.,]\d{3}", cell):
        raise UserError(f"{name} is {cell!r}: save it without separators between thousands")
    with suppress(ValueError):
        if math.isfinite(number := float(cell.replace(decimal_point, ".").replace("\u2212", "-"))):
            return number
    return cell


def complete_row(values: Json) -> RunRecord:
    """Check the given columns of a run, and fill in the others."""
    row = _ABSENT.copy()
    for given, value in values.items():
        name = column_name(given)
        if (name == given or name not in values) and (value is not None or name not in KEYS):
            row[name] = _typed(name, value)
    row["status"] = (row["status"] or "done").lower()
    row["recipe"] = row["recipe"] or "unknown"
    for name in _impossible(row):
        raise UserError(f"{name} cannot be {row[name]!r}")
    if row["converged"] is None and row["train_acc"] is not None:
        row["converged"] = row["train_acc"] > CONVERGED_ABOVE
    keys = [(c, v) for c, v in row.items() if (is_key(c) or "." in c) and c != "seed"]
    setting = _setting_of(tuple(keys), row["batch_size"])
    # A row lacks what planning found in a user's data or game, and a file may lack most keys.
    partial = row["game.data"] or row["game.task"] != BUILT_IN or row["optimizer.lr"] is None
    derived = ["n_inputs", "chance", *(["n_candidates"] if partial else ["n_test", *DERIVED])]
    for name in ("setting", "learner", *(c for c in derived if row[c] is None)):
        row[name] = setting.cells[name]
    # Some corrections are known only from a stored result, and so from the file's own cell.
    missing = [row[MISSING_CORRECTIONS], setting.cells[MISSING_CORRECTIONS]]
    row |= lacking(name for names in missing if names for name in names.split("+"))
    return RunRecord(row, setting)


def _impossible(row: Json) -> Iterator[str]:
    """Yield the columns whose values no run can have."""
    yield from (name for name in SIZES if (row[name] or 0) < 1)
    yield from (name for name, most in _LARGEST.items() if abs(row[name] or 0) > most + 1e-9)
    for base, power in (("i_val", "i_att"), ("c_voc", "c_len")):
        if row[power] * math.log10(row[base]) > 2000:
            yield power
    if row["status"] not in STATES:
        yield "status"


def _typed(name: str, value: object) -> Any:
    """Give a value its column's type, since spreadsheets write 1.0 as 1, and pandas 1 as 1.0."""
    kind = declared(name).type
    if isinstance(value, float) and value.is_integer() and kind is not float:
        value = int(value)
    if isinstance(value, str) and value.startswith("[") and is_key(name) and kind is not str:
        with suppress(ValueError):
            value = json.loads(value)
    if kind is bool and value in (0, 1):
        return bool(value)
    if kind in (int, float, bool) and value is not None and type(value) not in (kind, int):
        raise UserError(f"{name} cannot be {value!r}")
    return HashableList(value) if isinstance(value, list) else value


@cache
def _setting_of(columns: tuple[tuple[str, Any], ...], batch_size: int | None) -> Setting:
    """Build the setting that these columns describe."""
    values: Json = {}
    classes = {
        c: {"_target_": v} for c, v in columns if names_class(c) and v not in (None, BUILT_IN)
    }
    for name, value in columns:
        if owner := class_key_of(name):
            if owner in classes and value is not None:
                classes[owner][name.removeprefix(f"{owner}.")] = value
        elif name in USER_CLASS_KEYS:
            values[name] = classes.get(name)
        elif name in CLASS_GROUPS:
            members = {c.partition(".")[2]: classes[c] for c in classes if c.startswith(f"{name}.")}
            values |= {name: members} if members else {}
        elif name in KEYS:
            values |= {KEYS[name]: value} if value is not None or declared(name).nullable else {}
        elif name.startswith(_SECTIONS):
            raise UserError(f"the column {name} is no key that this lewis-hydra knows")
    values["training.batch_size"] = batch_size or values["training.batch_size"]
    if values["training.max_steps"] is None and values["training.max_epochs"] is None:
        del values["training.max_epochs"]  # the file does not say, but every run has a budget
    return Setting(with_values(Config(), values))
