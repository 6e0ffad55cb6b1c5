"""The commands that read results: `results`, `compare` and `report`.

SciPy and Matplotlib are slow to import, so only the commands that need them do.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lewis_hydra.analysis.rows import (
    COLUMNS,
    MAIN_COLUMNS,
    SIZES,
    all_columns,
    filtered,
    find_column,
)
from lewis_hydra.analysis.settings import (
    OF_ALL,
    MeanAndSd,
    count_distinct,
    further_measures,
    keys_to_show,
    means_by_setting,
    setting_keys,
)
from lewis_hydra.cli.options import (
    add_format,
    add_layout,
    add_names,
    add_outputs,
    add_selection,
    names,
    select,
)
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.streams import say
from lewis_hydra.tables import FORMATS, by_value, printable, with_constants_once


def add_results_arguments(parser: ArgumentParser) -> None:
    add_outputs(parser)
    add_selection(parser)
    add_layout(parser)
    parser.add_argument("--summary", action="store_true")


def run_results(arguments: Namespace) -> None:
    rows = select(Store.existing(arguments.outputs), arguments)
    for_people = arguments.format not in ("csv", "json")
    keys = keys_to_show(rows) if for_people and not arguments.columns else setting_keys(rows)
    if not rows:
        print(FORMATS[arguments.format]([], MAIN_COLUMNS if for_people else COLUMNS), end="")
        return
    if arguments.summary:
        rows = means_by_setting(rows, keys)
        columns, main = list(rows[0]), _columns_of_summary(rows, keys)
    else:
        replicates = [key for key in ("parent", "game.split_seed") if key not in keys]
        keys += [key for key in replicates if count_distinct(rows, key) > 1]
        rows.sort(key=lambda row: by_value([row.get(key) for key in [*keys, "seed"]]))
        columns, main = all_columns(rows), _columns_of_runs(rows)
        keys += ["seed", "status"]
    rows = _sorted(rows, arguments.sort, columns)
    if arguments.summary:
        cell = MeanAndSd.for_people if for_people else MeanAndSd.for_programs
        rows = [{c: cell(v) if isinstance(v, MeanAndSd) else v for c, v in r.items()} for r in rows]
    chosen = list(dict.fromkeys(find_column(name, columns) for name in arguments.columns))
    if for_people and not chosen:
        print(with_constants_once(rows, main, keys, arguments.format), end="")
    else:
        print(FORMATS[arguments.format](rows, chosen or columns), end="")


def _sorted(rows: list[Json], order: list[str], columns: list[str]) -> list[Json]:
    """Sort by each of `order`, which is COLUMN or COLUMN:desc. Rows without a value come last."""
    for word in reversed(order):
        name, _, direction = word.partition(":")
        if direction not in ("", "asc", "desc"):
            raise UserError(f"--sort takes COLUMN or COLUMN:desc, not {word!r}")
        column = find_column(name, columns)
        rows.sort(key=lambda row: by_value(row.get(column)), reverse=direction == "desc")
        rows.sort(key=lambda row: row.get(column) is None)
    return rows


def _columns_of_runs(rows: list[Json]) -> list[str]:
    """Choose the columns for people: the main ones and further measures, where any run has them."""
    main = [c for c in MAIN_COLUMNS if c not in (*SIZES, "steps_to_converge", "train_seconds")]
    columns = [*main, "learning_speed", "n_candidates", "chance", *further_measures(rows)]
    return [column for column in columns if any(row.get(column) is not None for row in rows)]


def _columns_of_summary(summary: list[Json], keys: list[str]) -> list[str]:
    """Choose the means over converged runs if all converged, and else over all finished runs."""
    some_unconverged = any(line["converged"] < line["finished"] for line in summary)
    means = [c for c in summary[0] if any(isinstance(line[c], MeanAndSd) for line in summary)]
    counts = ["parents", "runs"] if "learner" in keys else ["runs"]
    if any(line["finished"] < line["runs"] for line in summary):
        counts.append("finished")
    shown = [column for column in means if column.endswith(OF_ALL) == some_unconverged]
    return [*keys, *counts, "converged", *shown]


def add_compare_arguments(parser: ArgumentParser) -> None:
    add_outputs(parser)
    add_names(parser, "--by", "KEY[,KEY]")
    add_names(parser, "--metric", "NAME,...")
    add_selection(parser)
    parser.add_argument("--converged", action="store_true")
    parser.add_argument("--baseline", metavar="VALUE")
    parser.add_argument("--pairs", action="store_true")
    parser.add_argument("--pool", action="store_true")
    add_format(parser)
    parser.add_argument("--to", metavar="FOLDER")
    parser.add_argument("--label", action="append", default=[], metavar="NAME=TEXT")
    parser.add_argument("--size", type=names, metavar="W,H")


def run_compare(arguments: Namespace) -> None:
    from lewis_hydra.analysis.comparison.conditions import compare_runs
    from lewis_hydra.analysis.comparison.output import ComparisonResult

    if arguments.to is None and (arguments.label or arguments.size):
        raise UserError("--label and --size are for the figures, which --to FOLDER writes")
    store = Store.existing(arguments.outputs)
    comparison = compare_runs(
        select(store, arguments),
        arguments.by,
        arguments.metric,
        converged_only=arguments.converged,
        baseline=arguments.baseline,
        pool=arguments.pool,
    )
    result = ComparisonResult(
        comparison, store, pairs=arguments.pairs, labels=arguments.label, size=arguments.size
    )
    print(result.as_format(arguments.format), end="", flush=True)
    if arguments.format in ("csv", "json", "latex"):  # whoever redirects these sees nothing else
        for warning in result.warnings:
            say(f"warning: {printable(warning)}")
    if arguments.to is not None:
        say(f"in {arguments.to}: {' '.join(path.name for path in result.save(arguments.to))}")


def add_report_arguments(parser: ArgumentParser) -> None:
    add_outputs(parser)
    add_selection(parser)
    parser.add_argument("--csv", nargs="+", metavar="FILE")
    parser.add_argument("--to", metavar="FOLDER")


def run_report(arguments: Namespace) -> None:
    from lewis_hydra.analysis.report.page import write_report
    from lewis_hydra.analysis.report.study import Study
    from lewis_hydra.analysis.result_tables import read_results

    outputs = Path(arguments.outputs)
    if outputs.is_file():
        arguments.csv, outputs = [outputs, *(arguments.csv or [])], outputs.parent
    if arguments.csv and arguments.sweep:
        raise UserError("a CSV file has no sweeps: make the file with `results --sweep NAME`")
    if arguments.csv:
        study = Study(filtered(read_results([Path(f) for f in arguments.csv]), arguments.where))
    else:
        store = Store.existing(outputs)
        study = Study(select(store, arguments), store)
    print(write_report(study, Path(arguments.to or outputs / "report")))
