"""Explain the columns of results, histories and comparisons, and the metrics."""

import re
from collections.abc import Iterable, Iterator
from math import inf

from lewis_hydra.help.texts import Entry, Section, in_range, read_texts
from lewis_hydra.metrics.registry import REGISTRY, Metric, metric_of

_NEEDS = {
    "messages": "It needs only messages.",
    "inputs": "It needs attributes or features.",
    "attributes": "It needs attributes.",
}


def column_sections() -> list[Section]:
    """Give a section for each kind of table, and one for the metrics."""
    sections = []
    for title, texts in read_texts("columns").items():
        about = texts.pop("about")
        entries = [
            Entry(name, text, " ".join(_facts(REGISTRY[name])) if name in REGISTRY else "")
            for name, text in texts.items()
        ]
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
    name, entries = metric.name if (metric := metric_of(column)) else column, list(entries)
    return [entry for entry in entries if entry.name == name] or [
        entry
        for entry in entries
        if re.fullmatch(re.sub(r"[A-Z]{2,}", ".+", entry.name).replace("_N", r"_\d+"), name)
    ]
