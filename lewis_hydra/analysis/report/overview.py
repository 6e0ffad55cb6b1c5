"""Make the sections that open a report: the user's conditions, the paper's grid, and curves."""

from collections.abc import Iterator
from itertools import chain
from statistics import mode

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.colours import COLOURS
from lewis_hydra.analysis.columns import SIZES
from lewis_hydra.analysis.comparison.conditions import (
    MAX_CONDITIONS,
    Comparison,
    compare_runs,
    keys_to_compare,
)
from lewis_hydra.analysis.comparison.curves import curves_of
from lewis_hydra.analysis.comparison.figures import Figures
from lewis_hydra.analysis.comparison.significance import tests_of
from lewis_hydra.analysis.comparison.tables import tables_of
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.figures import new_figure
from lewis_hydra.analysis.grouping import (
    by_setting,
    count_distinct,
    group_by,
    having,
    numbers,
)
from lewis_hydra.analysis.records import Runs, converged, finished, playable
from lewis_hydra.analysis.report.parts import Analysis, Chart
from lewis_hydra.analysis.report.study import RunGroup, Study, count_runs
from lewis_hydra.analysis.settings import usual_measures
from lewis_hydra.metrics.registry import HEADLINE
from lewis_hydra.store.files import Json
from lewis_hydra.tables import CaptionedTable

_KEYS_SHOWN = 4
_METRICS_SHOWN = 8
_SCATTER = "Each language against its test accuracy, with a line through each setting."
_FINAL = "Every seed, and each condition's mean with its 95% interval."
_CURVES = "Means over training, with 95% intervals. A run that has stopped keeps its last value."


def conditions(study: Study) -> Iterator[Analysis]:
    """Compare all the runs if at most two keys vary, and else each sweep's, latest first."""
    rows = playable(study.rows)
    sweeps = list(_varied_sweeps(study, rows)) if len(Design(rows).axes) > 2 else []
    for group in sweeps or [RunGroup("all selected runs", rows)]:
        if metrics := _metrics(finished(group.rows)):
            keys = [key for key in keys_to_compare(group.rows) if _fits(group, [key])]
            if len(keys) <= 2 and _fits(group, keys):
                yield _together(group, keys, metrics, study)
            else:
                yield _key_by_key(group, keys, metrics)


def _varied_sweeps(study: Study, rows: Runs) -> Iterator[RunGroup]:
    names = {ids: name for name, ids in study.sweeps.items()}  # launches of the same runs are one
    for ids, name in reversed(names.items()):
        if len(by_setting(runs := [row for row in rows if row["run_id"] in ids])) > 1:
            yield RunGroup(f"sweep {name}", runs)


def _metrics(runs: Runs) -> list[str]:
    """Return the usual metrics that leave something to compare."""
    least = min(2, len(by_setting(runs))) or 1
    shared = [m for m in usual_measures(runs) if len(by_setting(having(runs, m))) >= least]
    return shared[:_METRICS_SHOWN] or (["train_acc"] if having(runs, "train_acc") else [])


def _fits(group: RunGroup, keys: list[str]) -> bool:
    return count_distinct(group.rows, *keys) <= MAX_CONDITIONS


def _refused(group: RunGroup, comparison: Comparison) -> Analysis:
    return Analysis(group, warnings=[f"These runs are not compared: {comparison.obstacle}."])


def _together(group: RunGroup, keys: list[str], metrics: list[str], study: Study) -> Analysis:
    """Compare the runs by all these keys at once, as `compare` would."""
    by = [] if keys else ["recipe"]  # a single setting is one condition
    comparison = compare_runs(group.rows, by, metrics)
    if comparison.obstacle:
        return _refused(group, comparison)
    charts = [Chart("final", _FINAL, Figures(comparison).final_values(metrics))]
    charts += _curves(study, "curves", group.rows, by, ["train_acc", *metrics[:3]])
    tables = tables_of(comparison, tests_of(comparison))
    languages = [metric for metric in HEADLINE if metric in metrics]
    if languages and "test_acc" in metrics:
        against = compare_runs(group.rows, ["test_acc"], languages)
        correlations = tests_of(against)
        if any(test["p"] is not None for test in correlations):
            charts.append(Chart("scatter", _SCATTER, Figures(against).final_values(languages)))
            tables.append(tables_of(against, correlations)[0])
    return Analysis(group, charts, tables, comparison.warnings)


def _key_by_key(group: RunGroup, keys: list[str], metrics: list[str]) -> Analysis:
    """Compare the runs by one key at a time, averaging over the others."""
    each = {key: compare_runs(group.rows, [key], metrics) for key in keys[:_KEYS_SHOWN]}
    for comparison in each.values():
        if comparison.differences.versioned:
            return _refused(group, comparison)
    figure, panels = new_figure("Each panel averages over the other keys.", len(each))
    tables = []
    for number, (axes, key) in enumerate(zip(panels, each, strict=True), 1):
        drawn = Figures(each[key])
        drawn.plot(legend=False).draw_along(axes, *drawn.x_axis(), metrics[0])
        for name, caption, rows in tables_of(each[key], tests_of(each[key])):
            tables.append(CaptionedTable(f"{name}-{number}", f"By {key}. {caption}", rows))
    warning = (
        f"These runs differ in {', '.join(keys)}. Each panel and table shows one key, and averages "
        "each seed's runs over the others. Where its values hold unequal mixes of those, that may "
        "explain a difference, and there are no tests. --where keeps runs apart."
    )
    return Analysis(group, [Chart("final", _FINAL, figure)], tables, [warning])


def grid(study: Study) -> Iterator[Analysis]:
    """Make the paper's Table 3 from these runs, and a table with a row for each setting."""
    for group in study.grids:
        settings = group_by(group.rows, SIZES)
        usual = mode(len(runs) for _, runs in settings)
        rows = [_line(setting, runs, usual) for setting, runs in settings]
        table3 = CaptionedTable(
            "table3", "Converged out of total, and their mean test accuracy.", _pivot(rows)
        )
        caption = f"Each setting. Missing counts the seeds short of the usual {usual}."
        yield Analysis(group, tables=[table3, CaptionedTable("settings", caption, rows)])


def _line(setting: Json, runs: Runs, usual: int) -> Json:
    line = setting | count_runs(runs) | {"missing": max(0, usual - len(runs))}
    for column in ("test_acc", *HEADLINE):
        line[column] = statistics.mean(numbers(converged(runs), column)).value
    return line


def _pivot(lines: list[Json]) -> list[Json]:
    """Arrange settings with a row for each input space and vocabulary, and a column per length."""
    lengths = sorted({line["c_len"] for line in lines})
    rows = []
    for keys, members in group_by(lines, ("i_att", "i_val", "c_voc")):
        row = keys | {f"c_len {length}": "" for length in lengths}
        for line in members:
            accuracy = "" if line["test_acc"] is None else f" ({line['test_acc']:.2f})"
            row[f"c_len {line['c_len']}"] = f"{line['converged']}/{line['runs']}{accuracy}"
        rows.append(row)
    return rows


def curves(study: Study) -> Iterator[Analysis]:
    """Draw the accuracies over training, from small input spaces to large ones."""
    key = f"({', '.join(SIZES)})"
    for group in study.grids:
        shown = chain(*_one_setting_per_space(finished(group.rows)))
        runs = [run | {key: tuple(map(run.get, SIZES))} for run in shown]
        if charts := _curves(study, "accuracy", runs, [key], ["train_acc", "test_acc"]):
            yield Analysis(RunGroup(f"{group.name}: a setting of each input space", runs), charts)


def _curves(study: Study, name: str, runs: Runs, by: list[str], metrics: list[str]) -> list[Chart]:
    """Draw the curves of these metrics, if the runs have any."""
    metrics = [metric for metric in metrics if having(runs, metric)]
    if not (study.folders and metrics):
        return []
    comparison = compare_runs(runs, by, metrics)
    points = curves_of(comparison, study.folders)
    figure = Figures(comparison).over_training(list(comparison.metrics), points)
    return [Chart(name, _CURVES, figure)] if figure else []


def _one_setting_per_space(rows: Runs) -> list[Runs]:
    """Return the setting with the most runs in each input space, for as many as have colours."""
    spaces = group_by(rows, ("n_inputs", "i_att", "i_val"))
    chosen = [
        max((runs for _, runs in group_by(space, SIZES)), key=lambda r: (len(r), r[0]["c_voc"]))
        for _, space in spaces
    ]
    stride = max(1, (len(chosen) - 1) / (len(COLOURS) - 1))
    return [chosen[round(i * stride)] for i in range(min(len(chosen), len(COLOURS)))]
