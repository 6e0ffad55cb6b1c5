"""Write a comparison as captioned tables for people, or as CSV and JSON for programs."""

import json
from collections.abc import Callable, Sequence
from html import escape

from lewis_hydra.analysis.comparison.conditions import Comparison
from lewis_hydra.analysis.comparison.labels import NO_LABELS, Labels
from lewis_hydra.analysis.comparison.runs import lacks_class
from lewis_hydra.analysis.comparison.significance import EFFECTS
from lewis_hydra.analysis.grouping import having
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.store.files import Json
from lewis_hydra.tables import (
    CaptionedTable,
    as_csv,
    as_html,
    as_latex,
    as_markdown,
    as_text,
    as_typed,
    assignments,
    in_markdown,
    paragraph,
    printable,
    show,
)

_METHODS = {
    "spearman": "ρ is Spearman's.",
    "welch": "Differences have Welch's test and Hedges' g.",
    "paired_trend": "A trend is each {unit}'s mean change from one value to the next.",
    "paired_t": "Differences within each {unit} have the paired t-test and Hedges' g.",
    "mcnemar": "Differences of shares within each {unit} have McNemar's exact test.",
    "fisher": "Differences of shares have Fisher's exact test.",
    "mann_whitney": "Differences in steps have the Mann-Whitney test.",
}
_TRENDS = {"spearman": "ρ", "paired_trend": "trend"}
_HOLM = "Holm's correction covers this table."
_PROSE: dict[str, Callable[[str], str]] = {  # how each format writes a paragraph
    "table": paragraph,
    "markdown": lambda text: in_markdown(text) + "\n",
    "html": lambda text: f"<p>{escape(printable(text))}</p>",
}


def interval_text(interval: Sequence[float] | None) -> str | None:
    return "[{}, {}]".format(*_alike(*interval)) if interval else None


def _alike(*numbers: float) -> list[str]:
    """Format numbers to the precision that suits the largest."""
    largest = max(map(abs, numbers))
    if not 0.001 <= largest < 1e15:
        return [show(float(number)) for number in numbers]
    return [f"{number:z.{1 if largest >= 100 else 3}f}" for number in numbers]


def tables_of(
    comparison: Comparison, tests: list[Json], labels: Labels = NO_LABELS, *, pairs: bool = True
) -> list[CaptionedTable]:
    """Make the tables for people. Beside main effects, the pairs come only on request."""
    means = _means(comparison, labels)
    effects = [test for test in tests if test["test"] in EFFECTS]
    if comparison.against:
        return [_correlations(tests, labels), means]
    rest = tests[len(effects) :]
    if not (pairs or comparison.baseline is not None):
        rest = [test for test in rest if test["metric"] not in {e["metric"] for e in effects}]
    tables = [means, _effects(comparison, effects, labels), _pairs(comparison, rest, labels)]
    return [table for table in tables if table.rows]


def _means(comparison: Comparison, labels: Labels) -> CaptionedTable:
    """Make the table of means, with a row for each condition and a column for each metric."""
    rows = []
    discriminating = having(comparison.runs, "n_candidates")
    for condition in comparison.conditions:
        n = len(condition.samples)
        row: Json = {"n": n}
        if comparison.converged_only or comparison.differences.pooled:
            row["finished"] = len(condition.finished)
        row["converged"] = condition.converged
        if (steps := condition.mean("steps")) is not None:
            row["steps"] = round(steps)
        if discriminating:
            candidates = condition.mean("n_candidates")
            row["candidates"] = candidates and round(candidates)
            row["chance"] = condition.mean("chance")
        for metric, column in comparison.measured.items():
            name = "share converged" if metric == "converged" else metric
            row[name] = _with_interval(condition.estimate(column), n)
        named = {}
        for key, value in condition.values.items():
            name = labels.of_value(comparison, key, value)
            # A number stays one, so that its column is flush right.
            named[key] = value if name == as_typed(value) else name
        rows.append(named | row | named)
    counted = "converged" if comparison.converged_only else "finished"
    caption = f"Means over {counted} runs, with 95% intervals."
    if comparison.sampling.unit == "parent":
        caption += " n counts parents."
    if comparison.ablation and comparison.ablation.control:
        control = comparison.ablation.control
        has = {
            key: value
            for key, value in control.items()
            if value is not None or not lacks_class(key, control)
        }
        caption += f" The control has {assignments(has) or 'no class of yours'}."
    return CaptionedTable("groups", caption, rows)


def _with_interval(estimate: Estimate, samples: int) -> str | None:
    if estimate.value is None:
        return None
    mean, *ends = _alike(estimate.value, *(estimate.interval or ()))
    text = f"{mean} [{', '.join(ends)}]" if ends else mean
    return f"{text} (n={estimate.n})" if estimate.n < samples else text


def _shown(test: Json, estimate: str = "estimate", **more: object) -> Json:
    """Return the cells of a test's estimate, interval and p-values."""
    interval = None if test["low"] is None else [test["low"], test["high"]]
    cells = {"n": test["n"], estimate: test["estimate"], "95% CI": interval_text(interval)}
    return cells | more | _p(test)


def _p(test: Json) -> Json:
    return {"p": test["p"], "p (Holm)": test["p_holm"]}


def _effects(comparison: Comparison, tests: list[Json], labels: Labels) -> CaptionedTable:
    rows = [
        {
            "metric": labels.of(test["metric"]),
            "effect": "interaction" if test["test"] == "interaction" else labels.of(test["key"]),
            "F": test["F"],
            "df": f"{test['df1']:.1f}, {test['df2']:.1f}",
            "partial η²": test["effect_size"],
            **_p(test),
        }
        for test in tests
    ]
    caption = "Main effects and interaction, by a two-way ANOVA for unequal variances."
    if comparison.sampling.unit != "seed":
        caption += f" Each {comparison.sampling.unit} counts once."
    return CaptionedTable("effects", f"{caption} {_HOLM}", rows)


def _pairs(comparison: Comparison, tests: list[Json], labels: Labels) -> CaptionedTable:
    rows = []
    for test in tests:
        key = test["key"]
        a = labels.of_value(comparison, key, test["a"])
        b = labels.of_value(comparison, key, test["b"])
        trend = _TRENDS.get(test["test"])
        said = f"{trend} from {a} to {b}" if trend else f"{b} vs {a}"
        others = [other for other in comparison.keys if other != key]
        at = assignments({labels.of(k): labels.of_value(comparison, k, test[k]) for k in others})
        what = {"at": at, "test": f"{labels.of(key)}: {said}"} if at else {key: said}
        g = test["effect_size"] if test["test"] in ("welch", "paired_t") else None
        rows.append({"metric": labels.of(test["metric"])} | what | _shown(test, g=g))
    used = [_METHODS[name] for name in _METHODS if any(test["test"] == name for test in tests)]
    return CaptionedTable(
        "tests", " ".join([*used, _HOLM]).format(unit=comparison.sampling.unit), rows
    )


def _correlations(tests: list[Json], labels: Labels) -> CaptionedTable:
    over = {"spearman_within": "within settings", "spearman": "over all runs"}
    rows = [
        {
            "metric": labels.of(test["metric"]),
            f"ρ with {labels.of(test['key'])}": over[test["test"]],
        }
        | _shown(test, "ρ")
        for test in tests
    ]
    caption = (
        "Spearman's ρ within settings is the mean over those with three seeds or more. "
        "Over all runs, it also reflects how the settings differ."
    )
    return CaptionedTable("correlations", f"{caption} {_HOLM}", rows)


def as_format(
    comparison: Comparison, tests: list[Json], form: str, labels: Labels, *, pairs: bool
) -> str:
    """Write the comparison in one of the formats of `--format`, or as HTML."""
    if form == "json":
        return as_document(comparison, tests)
    if form == "csv":
        return as_csv(comparison.groups, list(comparison.groups[0]))
    if form == "latex":
        return for_a_paper(tables_of(comparison, tests, labels, pairs=pairs), comparison, labels)
    tables = tables_of(comparison, tests, pairs=pairs)
    prose = _PROSE[form]
    parts = []
    for table in tables:
        if form == "table":
            repeated = (
                len(comparison.keys) if table.name == "groups" else 2 + ("at" in table.columns)
            )
            body = as_text(table.rows, table.columns, repeated)
        else:
            body = "\n" + (as_html if form == "html" else as_markdown)(table.rows, table.columns)
        parts.append(prose(table.caption) + body)
    if notes := comparison.warnings + _advice(comparison, tables):
        parts.append(prose(" ".join(notes)))
    return "\n".join(parts)


def _advice(comparison: Comparison, tables: list[CaptionedTable]) -> list[str]:
    """Say why a table of tests is missing."""
    names = [table.name for table in tables]
    if names == ["groups"]:
        return [
            f"There are no tests: a difference needs two {comparison.sampling.unit}s in each "
            "condition, and a trend needs three values of a key."
        ]
    if names == ["groups", "tests"] and len(comparison.keys) == 2:
        return ["Main effects need two independent runs of every combination of values."]
    if names == ["groups", "effects"]:
        return ["--pairs also tests the conditions against each other."]
    return []


def for_a_paper(tables: list[CaptionedTable], comparison: Comparison, labels: Labels) -> str:
    """Write tables as LaTeX, each with its caption and the comparison's warnings."""
    return "\n".join(
        as_latex(
            table.rows,
            table.columns,
            " ".join([table.caption, *comparison.warnings]),
            [labels.of(name) for name in table.columns],
        )
        for table in tables
    )


def as_document(comparison: Comparison, tests: list[Json]) -> str:
    """Write the whole comparison as JSON."""
    pooled, confounded, _, derived, _ = comparison.differences
    document = {
        "by": list(comparison.against or comparison.keys),
        "unit": comparison.sampling.unit,
        "control": comparison.ablation and comparison.ablation.control,
        "groups": comparison.groups,
        "tests": tests,
        "pooled": pooled,
        "confounded": confounded,
        "derived": derived,
        "warnings": comparison.warnings,
    }
    return json.dumps(document, indent=1) + "\n"
