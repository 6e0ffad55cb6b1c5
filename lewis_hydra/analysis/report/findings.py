"""Test the ten findings of Chaabouni et al. (2020) on the user's runs.

Each function yields an `Analysis` for every group of runs that can test its finding.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import inf, log10
from operator import itemgetter
from statistics import fmean

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.columns import DERIVED, PARENT_SETTING, SIZES
from lewis_hydra.analysis.grouping import (
    count_distinct,
    group_by,
    has_converged,
    having,
    numbers,
    pairs,
)
from lewis_hydra.analysis.inspection import Inspection
from lewis_hydra.analysis.records import Runs, converged, finished
from lewis_hydra.analysis.report.parts import (
    Analyse,
    Analysis,
    Chart,
    ReportSection,
    Statistics,
    accuracy,
    accuracy_row,
    plot,
    statistics_table,
)
from lewis_hydra.analysis.report.study import RunGroup, Study, count_runs, run_groups, sizes_text
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import HEADLINE
from lewis_hydra.store import RunFolder
from lewis_hydra.store.files import Json
from lewis_hydra.store.languages import parse
from lewis_hydra.tables import CaptionedTable, assignments, printable

log = logging.getLogger(__name__)

FINDINGS: dict[str, ReportSection] = {}
_LARGE = 2500  # inputs: the paper's two largest spaces
_LARGE_SPACES = f"from {_LARGE:,} inputs"
_AGENT = ("agent.cell", "agent.layers", "agent.hidden")
_CAPACITY = "log10 of possible messages"
_HEADROOM = "log10 of possible messages per input"
_CORRELATIONS = "Spearman correlations over converged runs."
_CASE = "(2, 100, 100, 3)"
_MARKS = "A mark per converged run."
_MEANS = "Converged runs, and their means with 95% intervals."


def _finding(
    number: int, title: str, paper: str, launch: str = "experiment=table3"
) -> Callable[[Analyse], Analyse]:
    """Register a function as a section, with the paper's claim and a launch that can test it."""

    def register(analyse: Analyse) -> Analyse:
        FINDINGS[f"finding{number:02}"] = ReportSection(
            f"{number}. {title}", analyse, paper, launch
        )
        return analyse

    return register


@_finding(
    1,
    "Generalization and the size of the input space",
    "Generalization emerges once the input space is large.",
)
def input_size(study: Study) -> Iterator[Analysis]:
    for group in study.grids:
        if len(set(pairs(group.converged, "n_inputs", "test_acc")[0])) > 1:
            series = {
                f"{k['i_att']} attributes": r for k, r in group_by(group.converged, ["i_att"])
            }
            drawn = plot(group, series, n_inputs="size of the input space")
            figure = drawn.along("n_inputs", _levels(group.converged, "n_inputs"), "test_acc")
            trend = _correlation(group.converged, "n_inputs", "test_acc")
            chart = Chart("input-size", _MEANS, figure)
            table = statistics_table({"ρ(|I|, test accuracy)": (trend, "positive")}, _CORRELATIONS)
            spaces = _spaces(group, "n_inputs", "i_att", "i_val")
            yield Analysis(group, [chart], [table, spaces], _derived(group))


@_finding(
    2,
    "Compositionality and generalization",
    "They are uncorrelated: a language need not be compositional to generalize.",
)
def against_generalization(study: Study) -> Iterator[Analysis]:
    for group in study.grids:
        settings = [runs for _, runs in group_by(group.converged, SIZES) if len(runs) >= 3]
        overall: Statistics = {}
        each: Statistics = {}
        centred = []
        for metric in HEADLINE:
            points = [pairs(runs, metric, "test_acc") for runs in settings]
            overall[f"mean ρ({metric}, test accuracy)"] = statistics.spearman_within(points), "none"
            for runs, (x, y) in zip(settings, points, strict=True):
                if (estimate := statistics.spearman(x, y)).value is not None:
                    each[f"{sizes_text(runs[0])}: {metric}"] = estimate, "none"
                centred += [
                    {f"{metric}, centred": a - fmean(x), "test accuracy, centred": b - fmean(y)}
                    for a, b in zip(x, y, strict=True)
                ]
        if each:
            panels = [(f"{metric}, centred", "test accuracy, centred") for metric in HEADLINE]
            figure = plot(group, {"": centred}).scatter(panels)
            chart = Chart("within-settings", "Converged runs, less their setting's mean.", figure)
            caption = "Mean Spearman correlations within settings of three or more converged runs."
            tables = [
                statistics_table(overall, caption),
                statistics_table(each, "Each setting's ρ.", "settings"),
            ]
            yield Analysis(group, [chart], tables)


@_finding(
    3,
    "Ease of transmission",
    "New Receivers learn more compositional languages faster, whatever their architecture.",
    "experiment=transmission",
)
def learning_speed(study: Study) -> Iterator[Analysis]:
    """Correlate a learner's speed with its metrics, which are those of its parent's language."""
    # Languages from differently trained Senders are kept apart too.
    origin = {row["run_id"]: group.name for group in run_groups(study.games) for row in group.rows}
    learners = [row | {"senders": origin.get(row["parent"])} for row in study.learners]
    for group in run_groups(learners, ("agent.cell", "agent.hidden", PARENT_SETTING)):
        mixed = count_distinct(group.rows, "senders") > 1
        for keys, rows in group_by(group.rows, (*SIZES, "senders")):
            senders = f", Senders of {keys['senders']}" if mixed else ""
            timed = [row for row in rows if row["learning_speed"] is not None]
            if count_distinct(timed, "parent") >= 3:
                name = f"{group.name}, at {sizes_text(keys)}{senders}"
                yield _transmission(RunGroup(name, rows), timed)


def _transmission(group: RunGroup, learners: Runs) -> Analysis:
    # The language is the unit: its Receiver seeds are not independent evidence.
    languages = {}
    found: Statistics = {}
    for keys, runs in group_by(learners, ("agent.cell", "agent.hidden")):
        receiver = "-".join(map(str, keys.values())).upper()
        languages[receiver] = [
            seeds[0]
            | {
                "learning speed": fmean(numbers(seeds, "learning_speed")),
                "converged": all(map(has_converged, seeds)),
            }
            for _, seeds in group_by(runs, ["parent"])
        ]
        for metric in HEADLINE:
            rho = _correlation(languages[receiver], metric, "learning speed")
            found[f"{receiver}: ρ({metric}, speed)"] = rho, "positive"
    figure = plot(group, languages).scatter([(metric, "learning speed") for metric in HEADLINE])
    caption = "Speed is the area under a new Receiver's training accuracy, averaged over its seeds."
    table = statistics_table(found, "Spearman correlations over languages.")
    return Analysis(group, [Chart("transmission", caption, figure)], [table])


@_finding(
    4,
    "Convergence and channel capacity",
    "Large input spaces converge only with |C| strictly above |I|.",
    "experiment=threshold",
)
def convergence(study: Study) -> Iterator[Analysis]:
    # Bands of |C| / |I|, by the logarithm of their upper end.
    tops = {"< 1": -1e-12, "1": 0, "1-2": 0.302, "2-10": 1, "10-1000": 3, "> 1000": inf}

    def outcomes(rows: Runs, *bands: str) -> list[bool]:
        return [bool(row["converged"]) for row in rows if row["band"] in bands]

    for group in study.full_groups:
        ended = [
            row | {"band": next(band for band in tops if row[_HEADROOM] <= tops[band])}
            for row in _with_capacity(having(finished(group.rows), "converged"))
        ]
        series = _by_size(ended)
        large = series[_LARGE_SPACES]
        equal = outcomes(large, "1")
        above = outcomes(large, *list(tops)[2:])
        if not equal or not above:
            continue
        bands = {band: band for band in tops if outcomes(ended, band)}
        drawn = plot(group, series, band="possible messages per input")
        figure = drawn.along("band", bands, "converged")
        found = {"share converged, |C| = |I|": (statistics.share(equal), "0")}
        # Vast channels would carry the first comparison, wherever the threshold lay.
        for name, wider in [("|C| > |I|", above), ("|I| < |C| <= 2 |I|", outcomes(large, "1-2"))]:
            if wider:
                gain = statistics.share_difference(wider, equal)
                found[f"share converged, {name}"] = statistics.share(wider), "above 0"
                found[f"{name}, less |C| = |I|"] = gain, "positive"
        table = statistics_table(
            found, f"Finished runs with at least {_LARGE:,} inputs; Fisher's exact test."
        )
        yield Analysis(group, [Chart("convergence", "Over finished runs.", figure)], [table])


@_finding(5, "The metrics against each other", "They correlate weakly.")
def against_each_other(study: Study) -> Iterator[Analysis]:
    paper = {
        ("topsim", "posdis"): "0.08",
        ("topsim", "bosdis"): "0.38",
        ("posdis", "bosdis"): "0.31",
    }
    for group in study.grids:
        runs = group.converged
        found = {f"ρ({x}, {y})": (_correlation(runs, x, y), paper[x, y]) for x, y in paper}
        if any(ours.value is not None for ours, _ in found.values()):
            chart = Chart("pairs", _MARKS, plot(group, {"": runs}).scatter(paper))
            yield Analysis(group, [chart], [statistics_table(found, _CORRELATIONS)])


@_finding(
    6,
    "Agent capacity",
    "Small agents do not generalize on a small input space, large ones do on a large one, "
    "and LSTMs converge more slowly.",
    "experiment=capacity",
)
def agent_capacity(study: Study) -> Iterator[Analysis]:
    described = [row for row in study.full_games if all(row.get(key) for key in _AGENT)]
    axes = (*_AGENT, "training.max_steps")  # large agents are often capped; the table shows it
    for whole in run_groups(described, axes):
        rows = []
        for keys, runs in group_by(whole.rows, _AGENT):
            cell, layers, width = keys.values()
            agent = printable(f"{cell.upper()} {layers} x {width}")
            rows += [run | {"agent": agent, "units": layers * width} for run in runs]
        settings = [runs for _, runs in group_by(rows, SIZES) if count_distinct(runs, *_AGENT) > 1]
        group = RunGroup(whole.name, [run for runs in settings for run in runs])
        if numbers(group.converged, "test_acc"):
            series = {sizes_text(runs[0]): runs for runs in settings}
            shown = {name: converged(runs) for name, runs in series.items()}
            drawn = plot(group, shown, agent="agents (layers x units)")
            figure = drawn.along("agent", {run["agent"]: run["agent"] for run in rows}, "test_acc")
            chart = Chart("agents", _MEANS, figure)
            found = dict(item for name in series for item in _of_agents(name, series[name]).items())
            lines = [
                accuracy_row(keys, runs)
                | {"steps_to_converge": statistics.mean(numbers(runs, "steps_to_converge")).value}
                for keys, runs in group_by(group.rows, (*SIZES, *axes))
            ]
            table = statistics_table(found, "Over converged runs, by (i_att, i_val, c_voc, c_len).")
            agents = CaptionedTable("agents", "By agent and step budget.", lines)
            yield Analysis(group, [chart], [table, agents], _derived(group))


def _of_agents(name: str, runs: Runs) -> Statistics:
    paper = {(2, 10): "0", (2, 100): "high"}.get((runs[0]["i_att"], runs[0]["i_val"]), "-")
    size = _correlation(converged(runs), "units", "test_acc")
    steps = defaultdict(list)
    for run in finished(runs):
        steps[run["agent.cell"]].append(run["steps_to_converge"] or inf)  # unconverged ranks last
    lstm = steps["lstm"]
    gru = steps["gru"]
    slower = statistics.rank_test(lstm, gru) if lstm and gru else Estimate(0)
    return {
        f"{name}: test accuracy, all agents": (accuracy(runs), paper),
        f"{name}: ρ(units, test accuracy)": (size, "no effect"),
        f"{name}: LSTMs are slower (rank-biserial, all runs)": (slower, "positive"),
    }


@_finding(
    7,
    "Input density",
    "With as many inputs drawn from a larger space, generalization falls.",
    "experiment=density",
)
def density(study: Study) -> Iterator[Analysis]:
    published = {(2, 100, 3, 10_000): {100: 0.927, 140: 0.667, 200: 0.228}}  # accuracy by i_val
    sampled = [
        row | {"density": row["n_inputs"] / row["i_val"] ** row["i_att"]}
        for row in study.games
        if row["game.sample"]
    ]
    for whole in run_groups(sampled):
        for keys, rows in group_by(whole.rows, ("i_att", "c_voc", "c_len", "n_inputs")):
            group = RunGroup(f"{whole.name}, {assignments(keys)}", rows)
            spaces = {space["i_val"]: runs for space, runs in group_by(rows, ["i_val"])}
            if len(spaces) < 2 or not numbers(group.converged, "test_acc"):
                continue
            paper = published.get(tuple(keys.values()), {})
            theirs = [{"density": 10_000 / v**2, "test_acc": paper[v]} for v in paper]
            series: dict[str, Sequence[Json]] = {"ours": group.converged}
            if theirs:
                series["paper"] = theirs
            drawn = plot(group, series, density="share of the input space that was sampled")
            figure = drawn.along("density", _levels([*rows, *theirs], "density"), "test_acc")
            found = {
                f"test accuracy, i_val {i_val}": (accuracy(runs), str(paper.get(i_val, "-")))
                for i_val, runs in spaces.items()
            }
            trend = _correlation(group.converged, "density", "test_acc")
            found["ρ(density, test accuracy)"] = trend, "positive"
            # Sparse samples are slow to converge, and would else drop out of their own finding.
            for i_val, runs in spaces.items():
                if count_runs(runs)["unconverged"]:
                    of_all = statistics.mean(numbers(runs, "test_acc"), (0, 1))
                    found[f"test accuracy, i_val {i_val}, with unconverged runs"] = of_all, "-"
            chart = Chart("density", _MEANS, figure)
            table = statistics_table(found, "Over converged runs, unless it says otherwise.")
            yield Analysis(group, [chart], [table, _spaces(group, "i_val")])


@_finding(
    8,
    "Generalization and channel capacity",
    "Large input spaces need |C| above |I|, and excess capacity does no harm.",
)
def capacity_and_accuracy(study: Study) -> Iterator[Analysis]:
    for group in study.grids:
        runs = _with_capacity(group.converged)
        if len(set(pairs(runs, _CAPACITY, "test_acc")[0])) > 1:
            series = _by_size(runs)
            excess = _correlation(series[_LARGE_SPACES], _HEADROOM, "test_acc")
            found = {
                "ρ(|C|, test accuracy)": (_correlation(runs, _CAPACITY, "test_acc"), "0.14"),
                f"ρ(|C| / |I|, test accuracy), |I| from {_LARGE:,}": (excess, "not negative"),
            }
            chart = Chart(
                "capacity", _MARKS, plot(group, series).scatter([(_HEADROOM, "test_acc")])
            )
            yield Analysis(
                group, [chart], [statistics_table(found, _CORRELATIONS)], _derived(group)
            )


@_finding(9, "Compositionality and channel capacity", "topsim and bosdis fall as |C| grows.")
def capacity_and_compositionality(study: Study) -> Iterator[Analysis]:
    paper = {"topsim": "negative", "posdis": "-", "bosdis": "negative"}
    for group in study.grids:
        runs = _with_capacity(group.converged)
        if len(set(pairs(runs, _CAPACITY, "topsim")[0])) > 1:
            found = {f"ρ(|C|, {m})": (_correlation(runs, _CAPACITY, m), paper[m]) for m in paper}
            figure = plot(group, {"": runs}).scatter((_CAPACITY, metric) for metric in paper)
            chart = Chart("metrics", _MARKS, figure)
            yield Analysis(
                group, [chart], [statistics_table(found, _CORRELATIONS)], _derived(group)
            )


@_finding(
    10,
    "Case study",
    "At (2, 100, 100, 3), a language with posdis 0.05 generalizes above 99%, "
    "like one of medium posdis.",
    "game.i_val=100 channel.c_len=3 'seed=range(10)'",
)
def case_study(study: Study) -> Iterator[Analysis]:
    for whole in study.full_groups:
        rows = [row for row in whole.rows if sizes_text(row) == _CASE]
        group = RunGroup(f"{whole.name}, at {_CASE}", rows)
        runs = having(having(group.converged, "posdis"), "test_acc")
        runs.sort(key=itemgetter("posdis"))
        if len(runs) < 2:
            continue
        accuracies = numbers(runs, "test_acc")
        lower = accuracies[: len(runs) // 2]
        upper = accuracies[len(runs) // 2 :]
        of_lower = statistics.mean(lower, (0, 1))
        found = {
            "test accuracy, lower half by posdis": (of_lower, "can be above 0.99"),
            "test accuracy, upper - lower half": (statistics.difference(upper, lower), "none"),
        }
        cases = {"lowest posdis": runs[0], "highest posdis": runs[-1]}
        shown = ("run_id", "seed", "test_acc", *HEADLINE)
        lines = [{"case": case} | {key: run[key] for key in shown} for case, run in cases.items()]
        tables = [
            statistics_table(found, "Over converged runs."),
            CaptionedTable("cases", "The extremes.", lines),
        ]
        tables += [
            CaptionedTable(
                f"{case.split()[0]}-{table.name}", f"{table.caption}: {case}.", table.rows
            )
            for case, run in cases.items()
            for table in _positions(study.folders.get(run["run_id"]))
        ]
        series = {"": runs[1:-1]} | {case: [run] for case, run in cases.items()}
        figure = plot(group, series).scatter([("posdis", "test_acc")])
        yield Analysis(group, [Chart("case-study", _MARKS, figure)], tables)


def _positions(folder: RunFolder | None) -> list[CaptionedTable]:
    """Tabulate what each position of a stored language tells, as `show` does."""
    if folder is None:
        return []
    try:
        language = parse(folder.read("language.csv"))[0]
        return Inspection(language, ablations=(folder.result() or {}).get("ablations")).positions()
    except UserError as error:
        log.warning("left out: %s", error)
        return []


def _derived(group: RunGroup) -> list[str]:
    """Warn if values that the recipe derives change along with the axes of an analysis."""
    varying = [column for column in DERIVED if len({r[column] for r in group.rows} - {None}) > 1]
    return [f"These runs also differ in {', '.join(varying)}, by their recipe."] if varying else []


def _with_capacity(rows: Runs) -> Runs:
    """Add log10 |C| to each row, and log10 (|C| / |I|), which is exactly 0 if they are equal."""
    rows = [row | {_CAPACITY: log10(row["c_voc"] ** row["c_len"])} for row in rows]
    return [row | {_HEADROOM: round(row[_CAPACITY] - log10(row["n_inputs"]), 12)} for row in rows]


def _by_size(rows: Runs) -> dict[str, Runs]:
    return {
        f"under {_LARGE:,} inputs": [row for row in rows if row["n_inputs"] < _LARGE],
        _LARGE_SPACES: [row for row in rows if row["n_inputs"] >= _LARGE],
    }


def _levels(rows: Sequence[Json], column: str) -> dict[float, str]:
    return {level: f"{round(level, 2):,g}" for level in sorted(numbers(rows, column))}


def _correlation(rows: Runs, x: str, y: str) -> Estimate:
    return statistics.spearman(*pairs(rows, x, y))


def _spaces(group: RunGroup, *keys: str) -> CaptionedTable:
    rows = [accuracy_row(*space) for space in group_by(group.rows, keys)]
    return CaptionedTable("spaces", "By input space.", rows)
