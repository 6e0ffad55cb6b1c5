"""Rebuild the tables and figures of replication.md and recipes.md from their CSV files.

`make replication` runs it. The statistics are those of `lewis-hydra report`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path

import pandas

from lewis_hydra.analysis import figures
from lewis_hydra.analysis.plots import Plot, Series
from lewis_hydra.analysis.records import Runs, converged
from lewis_hydra.analysis.report.findings import FINDINGS
from lewis_hydra.analysis.report.parts import Analysis
from lewis_hydra.analysis.report.study import Study
from lewis_hydra.analysis.result_tables import read_results
from lewis_hydra.analysis.statistics import spearman

HERE = Path(__file__).parent
RECIPES = ("faithful", "robust")
ALL_RECIPES = ("paper", *RECIPES)
METRICS = ["test_acc", "topsim", "posdis", "bosdis"]
SIZES = ["i_att", "i_val", "c_voc", "c_len"]
HEADLINE = (2, 100, 100, 3)
Rows = list[list[str]]  # of a table, with its header

# The files behind a finding, where they are not the grid's alone.
FILES = {3: "grid transmission", 4: "grid threshold", 6: "capacity", 7: "density"}
# Of each finding's statistics, those that the page shows.
SHOWN = {3: "GRU-500", 4: "share", 6: "all agents|LSTMs", 7: r"i_val \d+$"}
FIGURES = {"input-size": 1, "transmission": 3}  # of recipe=faithful
IN_SMALL_GAMES = (1, 2, 5, 8, 9)  # the findings that they can test

Grid = Callable[[str, int], Runs]  # gives a recipe's runs for a finding


@cache
def read(recipe: str, *names: str) -> Runs:
    return read_results([HERE / f"replication/{recipe}/{name}.csv" for name in names])


def whole_grid(recipe: str, finding: int) -> Runs:
    return read(recipe, *FILES.get(finding, "grid").split())


def small_games(recipe: str, _finding: int = 0) -> Runs:
    """Return a recipe's runs with the settings and the seeds that recipe=paper was trained on."""
    which = itemgetter(*SIZES, "seed")
    trained = set(map(which, read("paper", "grid")))
    return [run for run in read(recipe, "grid") if which(run) in trained]


@cache
def analyses(recipe: str, finding: int, grid: Grid = whole_grid) -> list[Analysis]:
    with figures.styled():
        return list(FINDINGS[f"finding{finding:02}"].analyse(Study(grid(recipe, finding))))


def statistics(recipe: str, finding: int, grid: Grid) -> Iterator[tuple[str, str, str]]:
    """Yield each statistic's name, the paper's claim, and our estimate."""
    for analysis in analyses(recipe, finding, grid):
        length = f", c_len {analysis.group.rows[0]['c_len']}" if finding == 3 else ""
        for row in analysis.tables[0].rows:
            if re.search(SHOWN.get(finding, ""), row["statistic"]):
                ours = "-" if row["ours"] is None else f"{row['ours']:.3f} {row['95% CI'] or ''}"
                yield row["statistic"] + length, row["paper"], ours.strip()


def findings(numbers: Iterable[int], recipes: Sequence[str], grid: Grid) -> Rows:
    table = [["#", "Statistic", "The paper", *(f"`{recipe}`" for recipe in recipes)]]
    for finding in numbers:
        found: dict[tuple[str, str], dict[str, str]] = {}
        for recipe in recipes:
            for name, paper, ours in statistics(recipe, finding, grid):
                if ours != "-":
                    found.setdefault((name, paper), {})[recipe] = ours
        for (name, paper), ours in found.items():
            table.append([str(finding), name, paper, *(ours.get(r, "-") for r in recipes)])
    return table


@cache
def runs(file: str) -> pandas.DataFrame:
    return pandas.read_csv(HERE / f"{file}.csv", usecols=lambda column: "." not in column)


def at(setting: tuple[int, ...], file: str) -> pandas.DataFrame:
    rows = runs(file)
    return rows[(rows[SIZES] == list(setting)).all(axis=1)]


def headline_languages() -> dict[str, pandas.DataFrame]:
    return {
        "Published": runs("recipes/published").assign(converged=True),
        "`faithful`": at(HEADLINE, "recipes/faithful"),
        "`robust`": at(HEADLINE, "replication/robust/grid"),
    }


def languages(groups: dict[str, pandas.DataFrame]) -> Rows:
    table = [["", "Converged", *METRICS, "posdis > bosdis"]]
    for name, rows in groups.items():
        means = [f"{rows[metric].mean():.2f} ± {rows[metric].std():.2f}" for metric in METRICS]
        converged, above = rows.converged.sum(), (rows.posdis > rows.bosdis).sum()
        table.append([name, f"{converged} of {len(rows)}", *means, str(above)])
    return table


def small_languages() -> dict[str, pandas.DataFrame]:
    return {f"`{recipe}`": pandas.DataFrame(small_games(recipe)) for recipe in ALL_RECIPES}


def small_languages_by_size() -> dict[str, pandas.DataFrame]:
    sizes = {"16 or 25": "n_inputs < 100", "100": "n_inputs == 100"}
    by_recipe = small_languages().items()
    return {
        f"{size} inputs, {recipe}": rows.query(kept)
        for size, kept in sizes.items()
        for recipe, rows in by_recipe
    }


def agreement() -> Rows:
    """Correlate each quick recipe's means with those of recipe=paper, over the settings."""
    means = {
        name: rows[rows.converged].groupby(SIZES)[METRICS].mean()
        for name, rows in small_languages().items()
    }
    paper = means.pop("`paper`")
    table = [["", *METRICS]]
    for name, quick in means.items():
        theirs, ours = paper.align(quick, join="inner")
        found = (spearman(list(theirs[metric]), list(ours[metric])) for metric in METRICS)
        cells = ("{:.2f} [{:.2f}, {:.2f}]".format(each.value, *each.interval) for each in found)
        table.append([name, *cells])
    return table


def convergence() -> Rows:
    bands = {"2 or more": "room >= 2", "Between 1 and 2": "1 < room < 2", "1": "room == 1"}
    table = [["Messages per input", *(f"`{recipe}`" for recipe in RECIPES)]]
    grids = [runs(f"replication/{recipe}/grid") for recipe in RECIPES]
    grids = [grid.assign(room=grid.c_voc**grid.c_len / grid.n_inputs) for grid in grids]
    for name, band in bands.items():
        outcomes = [grid.query(band).converged for grid in grids]
        table.append([name, *(f"{each.sum():,} of {len(each):,}" for each in outcomes)])
    return table


def pages() -> dict[Path, str]:
    """Each page, with the first table under each of these headings made anew."""
    tables = {
        "replication.md": {
            "The numbers": findings(range(1, 11), RECIPES, whole_grid),
            "The paper's own training": findings(IN_SMALL_GAMES, ALL_RECIPES, small_games),
        },
        "recipes.md": {
            "The kind of language": languages(headline_languages()),
            "Small games": languages(small_languages_by_size()),
            "From one setting to another": agreement(),
            "Convergence and time": convergence(),
        },
    }
    texts = {}
    for name, by_heading in tables.items():
        text = (HERE / name).read_text()
        for heading, (header, *rows) in by_heading.items():
            cells = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
            lines = [f"| {' | '.join(row)} |\n" for row in cells]
            lines.insert(1, "|---" * len(header) + "|\n")
            old = re.compile(r"(?:^\|.*\n)+", re.M).search(text, text.index(f"# {heading}\n"))
            assert old, heading
            text = text[: old.start()] + "".join(lines) + text[old.end() :]
        texts[HERE / name] = text
    return texts


def plane() -> figures.StyledFigure:
    """Draw each language of the headline setting by its posdis and bosdis."""
    series = [
        Series(name.strip("`"), rows.to_dict("records"))
        for name, rows in headline_languages().items()
    ]
    with figures.styled():
        plot = Plot(series, f"Languages at {HEADLINE}", size=(3.4, 4))
        figure = plot.scatter([("posdis", "bosdis")])
        figure.axes[0].axline((0, 0), slope=1, color="lightgrey", linewidth=0.8)
        figure.axes[0].set(xlim=(0, 0.8), ylim=(0, 0.8))
    return figure


def three_recipes() -> figures.StyledFigure:
    """Draw the small games' languages under each recipe, by the size of the vocabulary."""
    series = [Series(recipe, converged(small_games(recipe))) for recipe in ALL_RECIPES]
    levels = {c_voc: str(c_voc) for c_voc in sorted({run["c_voc"] for run in series[0].points})}
    with figures.styled():
        return Plot(series, "Games of up to 100 inputs", "recipe").along("c_voc", levels, *METRICS)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
    drawn = {"recipes/plane": plane(), "replication/recipes": three_recipes()}
    for name, finding in FIGURES.items():
        drawn[f"replication/{name}"] = analyses("faithful", finding)[0].charts[0].figure
    for name, content in figures.render_all(drawn, ["png"]).items():
        (HERE / name).write_bytes(content)
