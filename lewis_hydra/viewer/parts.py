"""Make the components that pages are built from. Whatever text they are given stays text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dash import dcc, html
from dash_ag_grid import AgGrid

from lewis_hydra.analysis.columns import is_key
from lewis_hydra.analysis.grouping import is_number
from lewis_hydra.store.claims import STATES
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed, encodable, plural, show

LINK = "_link"  # in a row of a grid: where a click on it leads
_WARNINGS_SHOWN = 20
_ROW_PIXELS = 28
_THEME = """themeQuartz.withParams({accentColor: '#0072B2', fontFamily: 'inherit', fontSize: 13,
    headerBackgroundColor: '#f3f5f7', borderColor: '#e4e8ec', spacing: 5, wrapperBorderRadius: 6,
    cellHorizontalPadding: 8, headerColumnResizeHandleColor: 'transparent'})"""


def text(value: object) -> str:
    return encodable(as_typed(value))


def cell_text(column: str, value: object) -> str:
    """Format a value as our tables do. A key's is shown whole, or two could look like one."""
    return text(value) if is_key(column) else show(value)


def link(label: object, href: str, kind: str = "") -> Any:
    return dcc.Link(text(label), href=href, className=kind)


def note(words: object, kind: str = "") -> Any:
    return html.P(text(words), className=f"note {kind}")


def problem(error: Exception) -> Any:
    sentence = str(error)
    return note(f"{sentence[:1].upper()}{sentence[1:]}.", "problem")


def dead_end(error: Exception) -> list[Any]:
    return [html.H1("Nothing to show"), problem(error), link("Back to the store", "/")]


def warnings(lines: Sequence[str]) -> Any:
    if not lines:
        return html.Div()
    summary = html.Summary(f"{plural(len(lines), 'warning')} about the store's files")
    listed = [note(line) for line in lines[:_WARNINGS_SHOWN]]
    return html.Details([summary, *listed], className="warnings", open=len(lines) < 4)


def card(title: str, *content: Any, controls: Sequence[Any] = (), kind: str = "") -> Any:
    top = [html.H2(text(title)), html.Div(list(controls), className="controls")]
    return html.Section([html.Div(top, className="top"), *content], className=f"card {kind}")


def columns(*cards: Any) -> Any:
    """Set cards side by side, as far as the window allows."""
    return html.Div(list(cards), className="columns")


def tabs(current: str, links: Mapping[str, str], *controls: Any) -> Any:
    listed = [link(name, href, "current" * (name == current)) for name, href in links.items()]
    return html.Div([html.Nav(listed), html.Div(controls, className="controls")], className="tabs")


def command(line: str) -> Any:
    copy = dcc.Clipboard(content=text(line), title="Copy")
    return html.Div([html.Code(text(line)), copy], className="command")


def choice(label: str, parameter: str, options: Iterable[str] | Json, shown: str) -> Any:
    """Make a menu that sets a parameter of the address. A dictionary has the options' labels."""
    labels = options if isinstance(options, dict) else {option: option for option in options}
    menu = dcc.Dropdown(
        [{"value": value, "label": text(name)} for value, name in labels.items()],
        shown,
        id={"parameter": parameter, "shown": shown, "page": ""},
        clearable=False,
        searchable=len(labels) > 8,
    )
    return html.Div([html.Span(label), menu], className=f"control {parameter}")


def field(label: str, parameter: str, shown: str, example: str, page: str = "") -> Any:
    """Make a box whose text, on Enter, becomes a parameter of this page or of another."""
    name = {"parameter": parameter, "shown": shown, "page": page}
    box = dcc.Input(shown, id=name, placeholder=text(example), debounce=True, spellCheck=False)
    return html.Label([html.Span(label), box], className=f"control {parameter}")


def status(state: str) -> Any:
    return html.Span(state, className=f"status {state}")


def progress_bar(states: Counter[str]) -> Any:
    order = sorted(STATES, key=lambda state: (state != "done", state == "queued"))
    shares = [
        html.Span(className=state, style={"flex": states[state]}, title=f"{states[state]} {state}")
        for state in order
        if states[state]
    ]
    return html.Div(shares, className="bar")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], kind: str = "") -> Any:
    """Lay out a few rows of texts or components."""
    head = html.Thead(html.Tr([html.Th(text(name)) for name in header]))
    body = html.Tbody([html.Tr([html.Td(cell) for cell in row]) for row in rows])
    return html.Div(html.Table([head, body], className=kind), className="scroll")


class Cell(NamedTuple):
    """A cell of a heat map."""

    value: float | None
    detail: str = ""
    href: str = ""


def heat_map(
    header: Sequence[str], rows: Sequence[tuple[str, Sequence[Cell | None]]], most: float = 0
) -> Any:
    """Lay out named rows of numbers, shaded from 0 up to `most` or to the largest."""
    values = [cell.value for _, cells in rows for cell in cells if cell and cell.value is not None]
    low = min([0, *values])
    span = max([most, *values]) - low or 1

    def shaded(cell: Cell | None) -> Any:
        if cell is None:
            return ""
        share = 0 if cell.value is None else (cell.value - low) / span
        content: Any = (
            [show(cell.value), html.Small(cell.detail)] if cell.detail else show(cell.value)
        )
        look: Json = {"style": {"--share": share}, "className": "cell" + " dark" * (share > 0.7)}
        return dcc.Link(content, cell.href, **look) if cell.href else html.Span(content, **look)

    return table(header, ([text(name), *map(shaded, cells)] for name, cells in rows), "heat")


def grid_column(name: str, rows: Sequence[Json]) -> Json:
    """Define a column of a grid, in which measured numbers are rounded."""
    values = [row[name] for row in rows if row.get(name) is not None]
    column: Json = {"field": name, "headerName": text(name)}
    widest = max((len(cell_text(name, value)) for value in values[:200]), default=0)
    column["minWidth"] = min(320, max(32 + 7 * len(name), 26 + 8 * widest))
    if values and all(map(is_number, values)):
        column["type"] = "rightAligned"
        if not is_key(name) and any(isinstance(value, float) for value in values):
            column["valueFormatter"] = {
                "function": "params.value == null ? '' : params.value.toFixed(3)"
            }
    return column


def grid(name: str, definitions: list[Json], rows: Sequence[Json], lines: int = 14) -> Any:
    """Make a table of any length, which a click on a header sorts. It shows so many lines."""

    def plain(value: object) -> object:
        if isinstance(value, bool):
            return show(value)
        return value if value is None or isinstance(value, int | float) else text(value)

    fields = [column["field"] for group in definitions for column in group.get("children", [group])]
    data = [
        {field: plain(row.get(field)) for field in fields} | {LINK: row.get(LINK, str(place))}
        for place, row in enumerate(rows)
    ]
    headers = 1 + any("children" in column for column in definitions)
    linked = bool(rows) and LINK in rows[0]
    return AgGrid(
        id={"grid": name},
        columnDefs=definitions,
        rowData=data,
        getRowId=f"params.data.{LINK}",
        defaultColDef={"flex": 1, "cellDataType": False, "suppressMovable": True},
        dashGridOptions={
            "theme": {"function": _THEME},
            "rowHeight": _ROW_PIXELS,
            "headerHeight": _ROW_PIXELS + 4,
            "suppressFieldDotNotation": True,
            "enableCellTextSelection": not linked,
            "animateRows": False,
            "ensureDomOrder": True,
            "localeText": {"noRowsToShow": "Nothing matches"},
        },
        className="linked" * linked,
        style={"height": _ROW_PIXELS * (min(max(len(rows), 2), lines) + headers) + 24},
    )
