"""The commands that read results: `results`, `compare` and `report`.

SciPy and Matplotlib are slow to import, so only the commands that need them do.
"""

from argparse import Namespace
from operator import attrgetter
from pathlib import Path

from lewis_hydra.analysis.columns import COLUMNS, MAIN_COLUMNS, SIZES, column_name, find_column
from lewis_hydra.analysis.grouping import count_distinct
from lewis_hydra.analysis.records import Runs, all_columns
from lewis_hydra.analysis.selection import filtered
from lewis_hydra.analysis.settings import (
    MeanAndSd,
    further_measures,
    keys_to_show,
    main_columns,
    means_by_setting,
    setting_keys,
)
from lewis_hydra.analysis.versions import version_notes
from lewis_hydra.cli.options import (
    FORMAT,
    OUTPUTS,
    SELECTION,
    Option,
    format_option,
    names,
    names_option,
    select,
    takes,
)
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.streams import say
from lewis_hydra.tables import FORMATS, by_value, printable, with_constants_once


@takes(
    OUTPUTS,
    *SELECTION,
    FORMAT,
    names_option(
        "--sort",
        "COLUMN[:desc],...",
        help="Orders the rows by these columns. `:desc` puts the highest first.",
    ),
    names_option("--columns", "COLUMN,...", help="Shows only these columns, in this order."),
    Option(
        "--summary",
        action="store_true",
        help="Prints a row for each setting, with means over its seeds.",
    ),
)
def run_results(arguments: Namespace) -> None:
    """Prints a row for each run, in the order of the keys' values. CSV and JSON have every column.
    The other formats start with the keys that vary, show the main results, and give the keys that
    all rows share in a line below. A table that is wider than the terminal goes on in a second
    block. docs/reference/columns.md explains the columns.
    """
    runs = select(Store.existing(arguments.outputs), arguments)
    write = FORMATS[arguments.format]
    for_people = arguments.format not in ("csv", "json")
    if not runs:
        usual = MAIN_COLUMNS if for_people else COLUMNS
        print(write([], list(map(column_name, arguments.columns)) or usual), end="")
        return
    in_brief = for_people and not arguments.columns
    keys = keys_to_show(runs) if in_brief else setting_keys(runs)
    if arguments.summary:
        summary = means_by_setting(runs, keys)
        columns = list(summary[0])
        main = main_columns(summary)
        cell = MeanAndSd.for_people if for_people else attrgetter("mean")
        rows = [
            {
                name: cell(value) if isinstance(value, MeanAndSd) else value
                for name, value in line.items()
            }
            for line in _sorted(summary, arguments.sort, columns)
        ]
    else:
        replicates = [key for key in ("parent", "game.split_seed") if key not in keys]
        keys += [key for key in replicates if count_distinct(runs, key) > 1] + ["seed"]
        runs.sort(key=lambda run: by_value([run.get(key) for key in keys]))
        keys.append("status")
        columns = all_columns(runs)
        main = _columns_of_runs(runs)
        rows = _sorted(list(runs), arguments.sort, columns)
    if in_brief:
        print(with_constants_once(rows, main, keys, arguments.format), end="")
    else:
        chosen = dict.fromkeys(find_column(name, columns) for name in arguments.columns)
        print(write(rows, list(chosen or columns)), end="")
    for note in version_notes(runs) if for_people else ():
        say(note)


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


def _columns_of_runs(rows: Runs) -> list[str]:
    """Choose the columns for people: the main ones and further measures, where any run has them."""
    main = [c for c in MAIN_COLUMNS if c not in (*SIZES, "steps_to_converge", "train_seconds")]
    columns = [*main, "learning_speed", "n_candidates", "chance", *further_measures(rows)]
    return [column for column in columns if any(row.get(column) is not None for row in rows)]


@takes(
    OUTPUTS,
    names_option(
        "--by",
        "KEY[,KEY]",
        help="""
        The one or two keys whose values make the conditions, of which there may be 500. Otherwise
        they are the keys that vary. Up to 12 settings go by `setting` instead if more than two keys
        vary, or if classes and their keywords do.

        With two keys, the tests start with each key's main effect and with their interaction. These
        need two seeds or more for every combination of values. Without that, the pairs are printed.

        For an ablation, use `--by setting`. The `control` is the setting with the fewest of your
        classes, and among those the one that differs least from the others. If it alone lacks a
        class, it is shown as `none`. Each of the others is named by its change, such as
        `senders=4`, and is tested against it. CSV and JSON leave out of that name any key that only
        changes along with another.

        `--by METRIC` sets that metric against those of `--metric`, and a key after it gives the
        colours. The first test, `spearman_within`, averages Spearman's ρ over the settings that
        have three seeds or more. The second is ρ over all runs, which can have the other sign,
        since the settings change both metrics. It has a p-value only if each setting has one run.
        """,
    ),
    names_option(
        "--metric",
        "NAME,...",
        help="""
        What is compared: any columns of numbers, or `converged`. Otherwise it is the accuracy on
        each validation or test set, topsim, posdis, bosdis, `mean_length`, `agreement`,
        `learning_speed` and your own metrics, where the runs have them. Holm's correction covers
        them all, so name only those that you mean to test.
        """,
    ),
    *SELECTION,
    Option(
        "--converged",
        action="store_true",
        help="""
        Counts converged runs only. Otherwise every finished run counts, since dropping the runs
        that a condition hurts would flatter it.
        """,
    ),
    Option(
        "--baseline",
        metavar="VALUE",
        help="""
        Tests each other value of the first key against this one, in place of every pair. `none`
        stands for the runs without your class.
        """,
    ),
    Option(
        "--pairs",
        action="store_true",
        help="With two keys, prints the tests of pairs as well as the main effects.",
    ),
    Option(
        "--pool",
        action="store_true",
        help="""
        Tests conditions even if they hold the values of a further key in different proportions, or
        two versions of your code or data. Otherwise the command stops, since the mix could pass for
        an effect. Runs from before and after a correction to the training are never pooled.
        """,
    ),
    format_option(
        help="""
        How the tables are written. `csv` prints `groups.csv`, and `json` prints `compare.json`.
        """,
    ),
    Option(
        "--to",
        metavar="FOLDER",
        help="""
        Writes the figures and tables into this folder. It deletes nothing, and a file that you have
        edited is moved to a folder `kept-N` before a new one takes its name. Each figure is a PDF,
        a PNG and an SVG file, and text stays editable in the first and the last. In all of them, a
        colour stands for the same value of the last key.

        - `METRIC.pdf` shows every seed, hollow if it did not converge, and each condition's mean
          and interval. The first key is on the x axis, to scale unless that would crowd its values.
          With `--by METRIC`, it is a scatter with a line through each setting.
        - `METRIC-curves.pdf` and `curves.csv` have the means over training, for a metric that is
          logged then. A run that has stopped keeps its last value, and a dotted line marks where a
          stage begins. With two keys, there is a panel for each value of the first, up to 16.
        - `panels.pdf` and `panels-curves.pdf` have all the metrics in one figure. Accuracies on
          unseen inputs share a scale, and so do agreements by distance.
        - `groups.csv` and `groups.tex` have the means.
        - `tests.csv` and `tests.tex` have all the tests, pairs included.
        - `compare.json` has `by`, `unit`, `control`, `groups`, `tests`, `pooled`, `confounded`,
          `derived` and `warnings`.
        """,
    ),
    Option(
        "--label",
        action="append",
        default=[],
        metavar="NAME=TEXT",
        help="""
        Your words for a key, a metric, a key's value or `step`, in the figures and the LaTeX
        tables. Give it once for each.
        """,
    ),
    Option(
        "--size",
        type=names,
        metavar="W,H",
        help="""
        The width and the height of each figure, in inches. Otherwise one panel is a column wide
        (3.3), and several are a page wide (6.8).
        """,
    ),
)
def run_compare(arguments: Namespace) -> None:
    """Sets conditions side by side. It prints each condition's means and steps, and then the tests.
    A condition has one sample for each seed, or for each parent if the runs are learners of
    several. Conditions that share parents are paired. A difference of means is tested only if each
    side has two samples or more, and a trend only along a key that has three numbers or more.
    docs/reference/statistics.md gives the methods.

    Conditions may differ in more than you named. Below the tables, it therefore lists the other
    keys that change along with them (`confounded`), the values that follow from their keys, such as
    the batch size or the engine (`derived`), and the runs that it left out. Set a derived value by
    its own key to hold it still.
    """
    from lewis_hydra.analysis.comparison.conditions import compare_runs
    from lewis_hydra.analysis.comparison.output import ComparisonResult

    if arguments.to is None and arguments.size:
        raise UserError("--size is for the figures, which --to FOLDER writes")
    if arguments.to is None and arguments.label and arguments.format != "latex":
        raise UserError("--label is for --format latex, and for the files which --to FOLDER writes")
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


@takes(
    OUTPUTS,
    *SELECTION,
    Option(
        "--csv",
        nargs="+",
        metavar="FILE",
        help="""
        Reads files of `results --format csv`, of up to 100 MB, in place of a store. There are then
        no curves, sweeps or tables by position. Only `i_att`, `i_val`, `c_voc` and `c_len` are
        required. A run that is in several files counts once. A key that a file is too old to have
        takes the value at which it changes nothing, so old runs pool with new ones.

        A file may have been through a spreadsheet: semicolons with decimal commas, tabs, a title,
        empty rows and headers in another case are all read. A cell that cannot be what its column
        says stops the report, which names the line.
        """,
    ),
    Option(
        "--to",
        metavar="FOLDER",
        help="The folder for `index.html` and its files. Otherwise it is `report` in the store.",
    ),
)
def run_report(arguments: Namespace) -> None:
    """Writes one HTML page that works offline. Beside it are each figure as PDF and PNG, and each
    table as CSV and LaTeX.

    It opens with your conditions: what `compare` gives for the keys that vary, and how each metric
    of compositionality goes with test accuracy. If more than two keys vary in the store, each of
    the four latest sweeps gets its own part. If more than two vary there too, it is shown by
    setting, and beyond 12 settings each of the first four keys is shown averaged over the others.
    Runs that have not finished are counted at the top.

    The paper's grid, learning curves and ten findings follow, but only where your runs can test
    them. They take runs of the paper's game, without changes that it did not study, such as noise,
    resets or your own classes. Runs are pooled only if they differ in nothing but the seed,
    `i_att`, `i_val`, `c_voc`, `c_len` and what the finding itself varies. Other runs get a figure
    of their own. A section shows the four largest such groups, and `--where` chooses others.

    - The grid, the curves and findings 1, 2, 5, 8 and 9 need several input spaces, as from
      `experiment=table3`.
    - Finding 3 needs learners of three languages, as from `experiment=transmission`.
    - Finding 4 needs 2,500 inputs or more, with |C| at and above |I|, as from
      `experiment=threshold`.
    - Finding 6 needs several kinds of agent, as from `experiment=capacity`.
    - Finding 7 needs samples of several spaces, as from `experiment=density`.
    - Finding 10 needs two converged runs at (2, 100, 100, 3).
    """
    from lewis_hydra.analysis.report.page import write_report
    from lewis_hydra.analysis.report.study import Study
    from lewis_hydra.analysis.result_tables import read_results

    outputs = Path(arguments.outputs)
    if outputs.is_file():
        arguments.csv = [outputs, *(arguments.csv or [])]
        outputs = outputs.parent
    if arguments.csv and arguments.sweep:
        raise UserError("a CSV file has no sweeps: make the file with `results --sweep NAME`")
    if arguments.csv:
        study = Study(filtered(read_results([Path(f) for f in arguments.csv]), arguments.where))
    else:
        store = Store.existing(outputs)
        study = Study(select(store, arguments), store)
    print(write_report(study, Path(arguments.to or outputs / "report")))
