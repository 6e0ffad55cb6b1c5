"""Read a store's runs into DataFrames, and compare them."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pandas import DataFrame

from lewis_hydra.analysis.columns import KEYS, SIZES
from lewis_hydra.analysis.records import Runs, all_columns
from lewis_hydra.analysis.result_tables import complete_row
from lewis_hydra.analysis.rows import history_of, selected
from lewis_hydra.analysis.selection import filtered, matching
from lewis_hydra.analysis.settings import setting_keys
from lewis_hydra.api.runs import PathLike
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed

if TYPE_CHECKING:
    from lewis_hydra.analysis.comparison.output import ComparisonResult

__all__ = ["compare", "load_history", "load_results"]

log = logging.getLogger(__name__)

Names = str | Sequence[str]
Where = Mapping[str, object] | Names | None

# The store of each run that was put in a DataFrame, since pandas' merge and concat drop `attrs`.
_STORES: dict[str, str] = {}


def load_results(
    outputs: PathLike = "outputs", *, where: Where = None, sweep: Names = ()
) -> DataFrame:
    """Read a store into a DataFrame, with a row for each run and the columns of `results`.

    `sweep` is the name of a sweep, or a list of names. `where` maps a key or a column to a value,
    or to a list of values, as in `{"channel.noise": [0, 0.1], "game.values": [[3, 4]]}`. A value
    may be a comparison, as in `{"test_acc": ">0.9"}`. `where` also takes the text of a `--where`,
    such as `"test_acc>0.9"`, or a list of those. The DataFrame has the paper's four keys under both
    of their names, such as `c_len` and `channel.c_len`.
    """
    store = Store.existing(outputs)
    return results_frame(_chosen(store, where, sweep), store)


def load_history(
    outputs: PathLike | DataFrame = "outputs", *, where: Where = None, sweep: Names = ()
) -> DataFrame:
    """Read the runs' histories into a DataFrame, with a row for each evaluation.

    A row has its run's `run_id` and `seed` and the keys that tell settings apart, and then `step`
    and all that was logged. `where` and `sweep` are those of `load_results`. In place of a store,
    `outputs` may be a DataFrame from `launch` or `load_results`, if its runs are all from one
    store.
    """
    runs, store = _runs(outputs, where, sweep)
    if store is None:
        raise UserError("this DataFrame does not say which store it is from: pass the folder")
    keys = ["run_id", *setting_keys(runs), "seed"]
    folders = store.folders()
    rows = [
        {key: run.get(key) for key in keys} | row
        for run in runs
        for row in history_of(run, folders)
    ]
    return _frame(rows, list(dict.fromkeys([*keys, "step", *(c for row in rows for c in row)])))


def compare(
    outputs: PathLike | DataFrame = "outputs",
    by: Names = (),
    metric: Names = (),
    *,
    where: Where = None,
    sweep: Names = (),
    converged: bool = False,
    baseline: object = None,
    pairs: bool = False,
    pool: bool = False,
    label: Mapping[object, str] | None = None,
    size: tuple[float, float] | None = None,
) -> "ComparisonResult":
    """Set conditions side by side, as `lewis-hydra compare` does.

    The keywords are that command's options. `by`, `metric` and `sweep` take a name or a list, and
    `where` is that of `load_results`. `label` maps names to your words, as in
    `{"channel.noise": "Noise"}`, and `size` is `(width, height)` in inches.

    In place of a store, `outputs` may be a DataFrame from `launch` or `load_results`. You may drop
    rows from it, and add columns to compare or to compare by. A run may have several rows, such as
    one for each position of a message. A column that tells them apart is then a factor within runs,
    and its tests are paired by run. A DataFrame that joins several stores has no histories, and so
    gives no curves.

    The result prints its tables, and has these members:

    - `groups`, `tests` and `curves` are DataFrames like the command's CSV files.
    - `figures` has Matplotlib figures by name, such as `"topsim"` and `"topsim-curves"`, and with
      several metrics `"panels"`.
    - `warnings` says what was pooled, confounded or left out.
    - `save(folder)` writes the files of `--to`, and returns their paths.
    """
    from lewis_hydra.analysis.comparison.conditions import compare_runs
    from lewis_hydra.analysis.comparison.output import ComparisonResult

    if not isinstance(label, Mapping | None):
        raise UserError(f"label takes a dict, like {{'channel.noise': 'Noise'}}, not {label!r}")
    runs, store = _runs(outputs, where, sweep)
    base = None if baseline is None else as_typed(baseline)
    found = compare_runs(
        runs, _names(by), _names(metric), converged_only=converged, baseline=base, pool=pool
    )
    labels = [f"{as_typed(name)}={text}" for name, text in (label or {}).items()]
    result = ComparisonResult(found, store, pairs=pairs, labels=labels, size=size)
    for warning in found.mixing:
        log.warning("%s", warning)
    return result


def results_frame(rows: Sequence[Json], store: Store) -> DataFrame:
    frame = _frame(rows, all_columns(rows))
    frame.attrs["outputs"] = str(store.root)  # where `compare` finds the histories
    _STORES.update(dict.fromkeys((row["run_id"] for row in rows), str(store.root)))
    return frame


def _frame(rows: Sequence[Json], columns: list[str]) -> DataFrame:
    """Make a DataFrame that has the paper's four keys by both names: `c_len`, `channel.c_len`."""
    frame = DataFrame(rows, columns=columns)
    return frame.assign(**{KEYS[name]: frame[name] for name in SIZES})


def _runs(source: Any, where: Where, sweep: Names) -> tuple[Runs, Store | None]:
    if not hasattr(source, "to_dict"):
        store = Store.existing(source)
        return _chosen(store, where, sweep), store
    if sweep:
        raise UserError("a DataFrame has no sweeps: pass sweep= to load_results")
    if missing := [
        key for key in SIZES if not {key, KEYS[key]} & {*getattr(source, "columns", ())}
    ]:
        raise UserError(f"the DataFrame has no column {missing[0]}: keep those of load_results")
    records = source.astype(object).where(source.notna(), None).to_dict("records")
    rows = [complete_row({str(key): value for key, value in record.items()}) for record in records]
    outputs = source.attrs.get("outputs") or _store_of([row["run_id"] for row in rows])
    return _where(rows, where), Store.existing(outputs) if outputs else None


def _store_of(run_ids: list[str]) -> str | None:
    """Find the one store that these runs came from.

    None for runs of several stores, which may hold one id with different histories.
    """
    stores = set(map(_STORES.get, run_ids))
    return stores.pop() if len(stores) == 1 and len(set(run_ids)) == len(run_ids) else None


def _chosen(store: Store, where: Where, sweep: Names) -> Runs:
    return _where(selected(store, (), [sweep] if isinstance(sweep, str) else sweep), where)


def _where(rows: Runs, where: Where) -> Runs:
    words = [where] if isinstance(where, str) else where
    if isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        return filtered(rows, words)
    if not isinstance(where, Mapping | None):
        raise UserError(
            f"where takes a dict, like {{'channel.noise': [0, 0.1]}}, or text, like "
            f"'test_acc>0.9', not {where!r}"
        )
    several = (list, tuple, set, range)
    wanted = {k: list(v) if isinstance(v, several) else [v] for k, v in (where or {}).items()}
    return matching(rows, wanted)


def _names(names: Names) -> list[str]:
    return [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
