"""Explain the columns of results, histories and comparisons, and the metrics."""

from collections.abc import Iterable, Iterator
from inspect import cleandoc
from math import inf

from lewis_hydra.analysis.columns import DECLARED, fits
from lewis_hydra.help.texts import Entry, Section, in_range, read_texts
from lewis_hydra.metrics.registry import REGISTRY, Metric, metric_of

_NEEDS = {
    "messages": "It needs only messages.",
    "inputs": "It needs attributes or features.",
    "attributes": "It needs attributes.",
    "symbols": "It needs attributes.",
}


def column_sections() -> list[Section]:
    """Return a section for each kind of table, and one for the metrics."""
    sections = []
    for title, texts in read_texts("columns").items():
        about = texts.pop("about")
        entries = [
            Entry(name, text, " ".join(_facts(REGISTRY[name])) if name in REGISTRY else "")
            for name, text in texts.items()
        ]
        if title == "results":
            entries = [Entry(column.name, cleandoc(column.doc)) for column in DECLARED]
        sections.append(Section(title, about, entries))
    return sections


def _facts(metric: Metric) -> Iterator[str]:
    low, high = metric.range
    yield in_range(low, None if high == inf else high)
    if metric.lower_is_better:
        yield "Lower is better."
    yield _NEEDS[metric.needs]
    if metric.source:
        yield f"It follows {metric.source}."


def entries_for(column: str, entries: Iterable[Entry]) -> list[Entry]:
    """Find the entries for a column: by its own name, or else by a pattern like `metric_NAME`."""
    metric = metric_of(column)
    name = metric.name if metric else column
    fitting = [entry for entry in entries if name == entry.name or fits(column, entry.name)]
    return [entry for entry in fitting if entry.name == name] or fitting
