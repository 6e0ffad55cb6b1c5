"""Write a comparison as captioned tables for people, or as CSV and JSON for programs."""

import json
from collections.abc import Sequence
from html import escape

from lewis_hydra.analysis.comparison.conditions import Comparison
from lewis_hydra.analysis.comparison.significance import EFFECTS
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.store.files import Json
from lewis_hydra.tables import (
    Table,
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


def interval_text(interval: Sequence[float] | None) -> str | None:
    return "[{}, {}]".format(*_alike(*interval)) if interval else None


def _alike(*numbers: float) -> list[str]:
    """Format numbers to the precision that suits the largest."""
    largest = max(map(abs, numbers))
    if largest < 0.001:
        return [show(float(number)) for number in numbers]
    return [f"{number:z.{1 if largest >= 100 else 3}f}" for number in numbers]


def tables_of(comparison: Comparison, tests: list[Json], *, pairs: bool = True) -> list[Table]:
    """Make the tables for people. Beside main effects, the pairs come only on request."""
    means, effects = _means(comparison), [test for test in tests if test["test"] in EFFECTS]
    if comparison.against:
        return [_correlations(tests), means]
    rest = tests[len(effects) :]
    if not (pairs or comparison.baseline is not None):
        rest = [test for test in rest if test["metric"] not in {e["metric"] for e in effects}]
    return [table for table in (means, _effects(effects), _pairs(comparison, rest)) if table.rows]


def _means(comparison: Comparison) -> Table:
    """Make the table of means, with a row for each condition and a column for each metric."""
    rows, discriminating = [], any(run["n_candidates"] for run in comparison.runs)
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
            row[name] = _with_interval(comparison.estimate(condition, column), n)
        named = {
            k: comparison.name_of(v) if isinstance(v, str | list) else v
            for k, v in condition.values.items()
        }
        rows.append(named | row | named)
    counted = "converged" if comparison.converged_only else "finished"
    caption = f"Means over {counted} runs, with 95% intervals."
    if comparison.control:
        caption += f" The control has {assignments(comparison.control)}."
    return Table("groups", caption, rows)


def _with_interval(estimate: Estimate, samples: int) -> str | None:
    if estimate.value is None:
        return None
    mean, *ends = _alike(estimate.value, *(estimate.interval or ()))
    text = f"{mean} [{', '.join(ends)}]" if ends else mean
    return f"{text} (n={estimate.n})" if estimate.n < samples else text


def _estimate(test: Json, name: str = "estimate") -> Json:
    interval = None if test["low"] is None else [test["low"], test["high"]]
    return {"n": test["n"], name: test["estimate"], "95% CI": interval_text(interval)}


def _p(test: Json) -> Json:
    return {"p": test["p"], "p (Holm)": test["p_holm"]}


def _effects(tests: list[Json]) -> Table:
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
    return Table("effects", f"{caption} {_HOLM}", rows)


def _pairs(comparison: Comparison, tests: list[Json]) -> Table:
    rows = []
    for test in tests:
        key, a, b = test["key"], comparison.name_of(test["a"]), comparison.name_of(test["b"])
        said = f"ρ from {a} to {b}" if test["test"] == "spearman" else f"{b} vs {a}"
        at = assignments(
            {other: comparison.name_of(test[other]) for other in comparison.keys if other != key}
        )
        what = {"at": at, "test": f"{key}: {said}"} if at else {key: said}
        size = {"g": test["effect_size"] if test["test"] == "welch" else None}
        rows.append({"metric": test["metric"]} | what | _estimate(test) | size | _p(test))
    used = [_METHODS[name] for name in _METHODS if any(test["test"] == name for test in tests)]
    return Table("tests", " ".join([*used, _HOLM]), rows)


def _correlations(tests: list[Json]) -> Table:
    over = {"spearman_within": "within settings", "spearman": "over all runs"}
    rows = [
        {"metric": test["metric"], f"ρ with {test['key']}": over[test["test"]]}
        | _estimate(test, "ρ")
        | _p(test)
        for test in tests
    ]
    caption = (
        "Spearman's ρ within settings is the mean over those with three seeds or more. "
        "Over all runs, it also reflects how the settings differ."
    )
    return Table("correlations", f"{caption} {_HOLM}", rows)


def as_format(comparison: Comparison, tests: list[Json], form: str, *, pairs: bool = False) -> str:
    if form == "json":
        return as_document(comparison, tests)
    if form == "csv":
        return as_csv(comparison.groups, list(comparison.groups[0]))
    tables, notes = tables_of(comparison, tests, pairs=pairs), list(comparison.warnings)
    if form == "latex":
        return for_a_paper(tables, comparison)
    if not tests:
        notes.append(
            "There are no tests: a difference needs two seeds in each condition, "
            "and a trend needs three values of a key."
        )
    elif len(comparison.keys) == 2 and not comparison.against and tests[0]["test"] not in EFFECTS:
        notes.append("Main effects need two independent runs of every combination of values.")
    elif tests[0]["test"] in EFFECTS and tables[-1].name == "effects":
        notes.append("--pairs also tests the conditions against each other.")
    parts = []
    for name, caption, rows in tables:
        labels = len(comparison.keys) if name == "groups" else 2 + ("at" in rows[0])
        if form == "html":
            parts.append(f"<p>{escape(printable(caption))}</p>{as_html(rows, list(rows[0]))}")
        elif form == "markdown":
            parts.append(f"{in_markdown(caption)}\n\n{as_markdown(rows, list(rows[0]))}")
        else:
            parts.append(paragraph(caption) + as_text(rows, list(rows[0]), labels))
    note = " ".join(notes)
    if form == "html":
        body = f"{''.join(parts)}<p>{escape(printable(note))}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
    if note:
        parts.append(in_markdown(note) + "\n" if form == "markdown" else paragraph(note))
    return "\n".join(parts)


def for_a_paper(tables: list[Table], comparison: Comparison) -> str:
    """Write tables as LaTeX, each with its caption and the comparison's warnings."""
    return "\n".join(
        as_latex(rows, list(rows[0]), " ".join([caption, *comparison.warnings]))
        for _, caption, rows in tables
    )


def as_document(comparison: Comparison, tests: list[Json]) -> str:
    """Write the whole comparison as JSON."""
    document = {
        "by": list(comparison.against or comparison.keys),
        "control": comparison.control,
        "groups": comparison.groups,
        "tests": tests,
        "pooled": comparison.differences.pooled,
        "confounded": comparison.differences.confounded,
        "derived": comparison.differences.derived,
        "warnings": comparison.warnings,
    }
    return json.dumps(document, indent=1) + "\n"
