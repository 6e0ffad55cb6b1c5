"""Write a comparison as captioned tables for people, or as CSV and JSON for programs."""

import json
from collections.abc import Callable, Sequence
from html import escape

from lewis_hydra.analysis.comparison.conditions import Comparison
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
    assignments,
    in_markdown,
    paragraph,
    printable,
    show,
)

_METHODS = {
    "spearman": "ρ is Spearman's.",
    "welch": "Differences have Welch's test and Hedges' g.",
    "fisher": "Differences of shares have Fisher's exact test.",
    "mann_whitney": "Differences in steps have the Mann-Whitney test.",
}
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
    if largest < 0.001:
        return [show(float(number)) for number in numbers]
    return [f"{number:z.{1 if largest >= 100 else 3}f}" for number in numbers]


def tables_of(
    comparison: Comparison, tests: list[Json], *, pairs: bool = True
) -> list[CaptionedTable]:
    """Make the tables for people. Beside main effects, the pairs come only on request."""
    means = _means(comparison)
    effects = [test for test in tests if test["test"] in EFFECTS]
    if comparison.against:
        return [_correlations(tests), means]
    rest = tests[len(effects) :]
    if not (pairs or comparison.baseline is not None):
        rest = [test for test in rest if test["metric"] not in {e["metric"] for e in effects}]
    return [table for table in (means, _effects(effects), _pairs(comparison, rest)) if table.rows]


def _means(comparison: Comparison) -> CaptionedTable:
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
        named = {
            k: comparison.name_of(v) if isinstance(v, str | list) else v
            for k, v in condition.values.items()
        }
        rows.append(named | row | named)
    counted = "converged" if comparison.converged_only else "finished"
    caption = f"Means over {counted} runs, with 95% intervals."
    if comparison.control:
        caption += f" The control has {assignments(comparison.control)}."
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


def _effects(tests: list[Json]) -> CaptionedTable:
    rows = [
        {
            "metric": test["metric"],
            "effect": "interaction" if test["test"] == "interaction" else test["key"],
            "F": test["F"],
            "df": f"{test['df1']:.1f}, {test['df2']:.1f}",
            "partial η²": test["effect_size"],
            **_p(test),
        }
        for test in tests
    ]
    caption = "Main effects and interaction, by a two-way ANOVA for unequal variances."
    return CaptionedTable("effects", f"{caption} {_HOLM}", rows)


def _pairs(comparison: Comparison, tests: list[Json]) -> CaptionedTable:
    rows = []
    for test in tests:
        key = test["key"]
        a = comparison.name_of(test["a"])
        b = comparison.name_of(test["b"])
        said = f"ρ from {a} to {b}" if test["test"] == "spearman" else f"{b} vs {a}"
        at = assignments(
            {other: comparison.name_of(test[other]) for other in comparison.keys if other != key}
        )
        what = {"at": at, "test": f"{key}: {said}"} if at else {key: said}
        g = test["effect_size"] if test["test"] == "welch" else None
        rows.append({"metric": test["metric"]} | what | _shown(test, g=g))
    used = [_METHODS[name] for name in _METHODS if any(test["test"] == name for test in tests)]
    return CaptionedTable("tests", " ".join([*used, _HOLM]), rows)


def _correlations(tests: list[Json]) -> CaptionedTable:
    over = {"spearman_within": "within settings", "spearman": "over all runs"}
    rows = [
        {"metric": test["metric"], f"ρ with {test['key']}": over[test["test"]]} | _shown(test, "ρ")
        for test in tests
    ]
    caption = (
        "Spearman's ρ within settings is the mean over those with three seeds or more. "
        "Over all runs, it also reflects how the settings differ."
    )
    return CaptionedTable("correlations", f"{caption} {_HOLM}", rows)


def as_format(comparison: Comparison, tests: list[Json], form: str, *, pairs: bool = False) -> str:
    """Write the comparison in one of the formats of `--format`, or as HTML."""
    if form == "json":
        return as_document(comparison, tests)
    if form == "csv":
        return as_csv(comparison.groups, list(comparison.groups[0]))
    tables = tables_of(comparison, tests, pairs=pairs)
    if form == "latex":
        return for_a_paper(tables, comparison)
    prose = _PROSE[form]
    parts = []
    for table in tables:
        if form == "table":
            labels = len(comparison.keys) if table.name == "groups" else 2 + ("at" in table.columns)
            body = as_text(table.rows, table.columns, labels)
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
            "There are no tests: a difference needs two seeds in each condition, "
            "and a trend needs three values of a key."
        ]
    if names == ["groups", "tests"] and len(comparison.keys) == 2:
        return ["Main effects need two independent runs of every combination of values."]
    if names == ["groups", "effects"]:
        return ["--pairs also tests the conditions against each other."]
    return []


def for_a_paper(tables: list[CaptionedTable], comparison: Comparison) -> str:
    """Write tables as LaTeX, each with its caption and the comparison's warnings."""
    return "\n".join(
        as_latex(table.rows, table.columns, " ".join([table.caption, *comparison.warnings]))
        for table in tables
    )


def as_document(comparison: Comparison, tests: list[Json]) -> str:
    """Write the whole comparison as JSON."""
    pooled, confounded, _, derived = comparison.differences
    document = {
        "by": list(comparison.against or comparison.keys),
        "control": comparison.control,
        "groups": comparison.groups,
        "tests": tests,
        "pooled": pooled,
        "confounded": confounded,
        "derived": derived,
        "warnings": comparison.warnings,
    }
    return json.dumps(document, indent=1) + "\n"
