"""Write a report: one self-contained page, and each figure and table as files."""

import base64
from collections import Counter
from itertools import chain, islice
from pathlib import Path
from string import ascii_lowercase

import jinja2

from lewis_hydra.analysis.figures import StyledFigure, render_all, styled
from lewis_hydra.analysis.report import overview
from lewis_hydra.analysis.report.findings import FINDINGS
from lewis_hydra.analysis.report.parts import Analysis, ReportSection
from lewis_hydra.analysis.report.study import Study, count_runs
from lewis_hydra.analysis.saving import write_files
from lewis_hydra.tables import as_csv, as_html, as_latex, encodable, plural

GROUPS_SHOWN = 4  # per section with figures, which take most of the time
_UNFINISHED = ("running", "queued", "unstarted", "interrupted")


SECTIONS = {  # by the word that begins their files' names
    "compare": ReportSection("Your conditions", overview.conditions),
    "grid": ReportSection("The grid", overview.grid),
    "curves": ReportSection("Learning curves", overview.curves),
} | FINDINGS


def analyse(study: Study) -> dict[str, list[Analysis]]:
    """Analyse each section that has data, for one group more than is shown, if there is one."""
    with styled():
        found = {
            name: [*islice(s.analyse(study), GROUPS_SHOWN + 1)] for name, s in SECTIONS.items()
        }
    return {name: analyses for name, analyses in found.items() if analyses}


def write_report(study: Study, folder: Path) -> Path:
    """Write the report into a folder, and return its page."""
    analysed = analyse(study)
    shown = {  # by section, and then by the start of its files' names
        name: {f"{name}-{ascii_lowercase[i]}": a for i, a in enumerate(analyses[:GROUPS_SHOWN])}
        for name, analyses in analysed.items()
    }
    files: dict[str, bytes] = {}
    figures: dict[str, StyledFigure] = {}
    for stem, analysis in chain(*(section.items() for section in shown.values())):
        figures |= {f"figures/{stem}-{chart.name}": chart.figure for chart in analysis.charts}
        note = ". ".join([analysis.group.name, *analysis.warnings])
        for table in (table for table in analysis.tables if table.rows):
            labelled = [{"runs of": note} | row for row in table.rows]
            path = f"tables/{stem}-{table.name}"
            files[f"{path}.csv"] = as_csv(labelled, list(labelled[0])).encode()
            files[f"{path}.tex"] = as_latex(table.rows, table.columns, note).encode()
    files |= render_all(figures)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    states = Counter(row["status"] for row in study.rows)
    page = environment.get_template("page.html").render(
        study=study,
        sections=SECTIONS,
        shown=shown,
        unfinished=[plural(states[s], f"{s} run") for s in _UNFINISHED if states[s]],
        cut_short=[name for name in shown if len(shown[name]) < len(analysed[name])],
        count_runs=count_runs,
        as_html=as_html,
        png=lambda name: base64.b64encode(files[f"figures/{name}.png"]).decode(),
    )
    files["index.html"] = encodable(page).encode()
    write_files(folder, files)
    return folder / "index.html"
