"""Define a report's parts, and build the tables and figures that several share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.comparison.tables import interval_text
from lewis_hydra.analysis.figures import StyledFigure
from lewis_hydra.analysis.grouping import numbers
from lewis_hydra.analysis.plots import Plot, Series
from lewis_hydra.analysis.records import Runs, converged
from lewis_hydra.analysis.report.study import RunGroup, Study, count_runs
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.store.files import Json
from lewis_hydra.tables import CaptionedTable

Statistics = dict[str, tuple[Estimate, str]]  # by name: our estimate, and what the paper says


class Chart(NamedTuple):
    """A figure of the report. Its files' names end in its `name`."""

    name: str
    caption: str
    figure: StyledFigure


@dataclass
class Analysis:
    """The figures and tables of one section for one group of runs."""

    group: RunGroup
    charts: list[Chart] = field(default_factory=list)
    tables: list[CaptionedTable] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


Analyse = Callable[[Study], Iterator[Analysis]]


class ReportSection(NamedTuple):
    """A heading of the report, and the function that fills it."""

    title: str
    analyse: Analyse
    paper: str | None = None  # what the paper found
    launch: str | None = None  # the arguments of a launch that can test that


def statistics_table(found: Statistics, caption: str, name: str = "statistics") -> CaptionedTable:
    """Tabulate our estimates beside the paper's."""
    corrected = statistics.holm([ours.p for ours, _ in found.values()])
    rows = [
        {"statistic": label, "n": n, "ours": value, "95% CI": interval_text(interval)}
        | {"p": p, "p (Holm)": p_holm, "paper": paper}
        for (label, ((n, value, interval, p), paper)), p_holm in zip(
            found.items(), corrected, strict=True
        )
    ]
    return CaptionedTable(name, caption, rows)


def accuracy(runs: Runs) -> Estimate:
    """Estimate the mean test accuracy of the runs that converged."""
    return statistics.mean(numbers(converged(runs), "test_acc"), (0, 1))


def accuracy_row(keys: Json, runs: Runs) -> Json:
    _, value, interval, _ = accuracy(runs)
    return keys | count_runs(runs) | {"test_acc": value, "95% CI": interval_text(interval)}


def plot(group: RunGroup, series: Mapping[str, Sequence[Json]], **labels: str) -> Plot:
    """Prepare a figure of a group's runs, which are given by their entry in the legend."""
    return Plot(list(map(Series._make, series.items())), group.name, labels=labels)
