"""A run's whole language, with a search, and what its positions and symbols stand for.

The table goes by the columns that the language has. A message, or a dialogue's transcript, is laid
out symbol by symbol, and any other column can be searched by its values.
"""

import shlex
from collections.abc import Sequence
from typing import Any

from dash import html

from lewis_hydra.analysis.inspection import Inspection, SpokenTurn, inspect_run
from lewis_hydra.analysis.records import RunRecord
from lewis_hydra.analysis.selection import one_of
from lewis_hydra.errors import UserError
from lewis_hydra.store.files import Json
from lewis_hydra.store.languages import message_column
from lewis_hydra.tables import CaptionedTable, as_typed
from lewis_hydra.viewer import parts
from lewis_hydra.viewer.address import Address
from lewis_hydra.viewer.pages.pair import heading, runs_named
from lewis_hydra.viewer.watching import WatchedStore

_INPUTS = {"": "all inputs", "held-out": "held-out inputs", "mistakes": "held-out mistakes"}
_OUTCOME = ("split", "guess", "correct")
_RIGHT = "✓"
_ROWS_SENT = 20_000
_ENTRIES = 400
_LINES = 16
_NARROWEST = 32  # pixels, of a symbol's column
_LETTER = 7  # and of a header's letter
_MARGIN = 20
_TURNS_IN_A_COLUMN = 4  # a longer transcript takes the page's whole width
_SHADED_CELLS = 400  # a larger table by position is not shaded, as that is slow
# Neighbouring symbols are a golden angle apart in hue.
_TINT = """({background: params.value == null ? ''
    : 'hsl(' + 137.5 * params.value + ' 55% ' + (92 - 4 * (params.value % 3)) + '%)'})"""


def page(address: Address, watched: WatchedStore) -> list[Any]:
    runs = runs_named(address, watched)
    senders = [str(n + 1) for n in range(max(run["population.senders"] for run in runs))]
    controls = [
        parts.field("Value", "value", address["value"], "red, or a1=3"),
        parts.field("Symbol", "symbol", address["symbol"], "7, or 7@2 (position)"),
        parts.choice("Show", "inputs", _INPUTS, address["inputs"]),
    ]
    if len(senders) > 1:
        controls.append(parts.choice("Sender", "sender", senders, address["sender"] or "1"))
    speakers = list(dict.fromkeys(name for run in runs for name in run.setting.config.speakers))
    if len(speakers) > 1:
        chosen = address["speaker"] or "sender"
        controls.append(parts.choice("Speaker", "speaker", speakers, chosen))
    languages = []
    for run in runs:
        try:
            languages.append(_language(run, address, watched))
        except UserError as error:
            languages.append(html.Div(parts.problem(error)))
    return [
        *heading("Language", runs, watched),
        html.Div(controls, className="controls search"),
        parts.columns(*languages),
    ]


def _language(run: RunRecord, address: Address, watched: WatchedStore) -> Any:
    run_id = run["run_id"]
    if not run.done:
        raise UserError(f"run {run_id} is {run['status']}, so it has no language yet")
    sender = address["sender"] or "1"
    if not sender.isdecimal() or len(sender) > 9:
        raise UserError(f"a Sender goes by its number, and not by {sender!r}")
    speaker = address["speaker"] or "sender"
    seen = inspect_run(watched.store, watched.folders[run_id], int(sender), speaker=speaker)
    options = ["--sender", sender] if sender != "1" else []
    if speaker != "sender":
        options += ["--speaker", speaker]
    command = parts.command(watched.command("show", run_id, options=options))
    messages = _messages(seen, address, command, name=f"messages {run_id}")
    if not seen.attributes:
        return html.Div(messages)
    cards = [_positions(seen.positions()), _dictionary(seen, address, name=f"dictionary {run_id}")]
    if len(seen.turns) > _TURNS_IN_A_COLUMN or (seen.names and seen.names.objects):
        return html.Div([messages, parts.columns(*cards)])
    return parts.columns(messages, html.Div(cards))


def _messages(seen: Inspection, address: Address, command: Any, name: str) -> Any:
    everything = seen.rows()
    longest = max(len(row["message"].split()) for row in everything)
    turns = seen.turns or [SpokenTurn("sender", range(longest))]
    spoken = list(dict.fromkeys(message_column(turn.speaker) for turn in turns))
    described = [column for column in everything[0] if column not in (*spoken, *_OUTCOME)]
    if seen.attributes and "object" in described:  # its place in the user's file
        described.remove("object")
    found = _search(seen, address, [*described, "split"])

    rows = [_cells(row, spoken) for row in found[:_ROWS_SENT]]
    columns = [parts.grid_column(column, rows) for column in described]
    for speaker, positions in turns:
        symbols = [_symbol_column(message_column(speaker), position + 1) for position in positions]
        if seen.turns:  # its speaker's name must fit above it
            width = max(_LETTER * len(speaker) + _MARGIN, _NARROWEST * len(symbols)) // len(symbols)
            symbols = [each | {"minWidth": width, "maxWidth": width} for each in symbols]
        columns.append({"headerName": speaker if seen.turns else "message", "children": symbols})
    columns.append(parts.grid_column("split", rows))
    if any(row["correct"] is not None for row in everything):
        wrong = {"cellClassRules": {"wrong": f"params.value != '{_RIGHT}'"}}
        mistakes = [row for row in rows if not row["correct"]]
        columns.append(parts.grid_column("guess", mistakes) | wrong)
    return parts.card(
        f"Messages for {len(found):,} of {len(everything):,} {seen.unit}",
        parts.grid(name, columns, rows, _LINES + 6),
        parts.note(_caption(seen, len(found))),
        command,
    )


def _caption(seen: Inspection, found: int) -> str:
    held_out = [row for row in seen.rows() if row["split"] != "train"]
    wrong = len(seen.mistakes())
    caption = f"Receiver gets {wrong:,} of {len(held_out):,} held-out {seen.unit} wrong."
    if not held_out:
        caption = "This Sender has no stored messages for held-out inputs."
    elif held_out[0]["correct"] is None:
        caption = "The release that trained this run did not store Receiver's guesses."
    if found > _ROWS_SENT:
        caption += f" The first {_ROWS_SENT:,} rows are listed, and a search covers them all."
    return caption


def _search(seen: Inspection, address: Address, columns: list[str]) -> list[Json]:
    """Keep the rows that have every value and every symbol that the address names."""
    rows = seen.mistakes() if address["inputs"] == "mistakes" else list(seen.rows())
    if address["inputs"] == "held-out":
        rows = [row for row in rows if row["split"] != "train"]
    for word in address.words("value"):
        name, equals, value = word.partition("=")
        searched = [column for column in columns if column.casefold() == name.casefold()]
        if not equals:
            searched = [c for c in columns if c != "frequency"]
            value = word
        elif not searched:
            raise UserError(f"this language has no column {name!r}: it has {', '.join(columns)}")
        accepts = one_of([value, *value.split(",")])
        rows = [row for row in rows if any(accepts(row[column]) for column in searched)]
    for word in address["symbol"].replace(",", " ").split():
        rows = [row for row in rows if _says(row[message_column(seen.speaker)], word)]
    return rows


def _says(message: str, word: str) -> bool:
    """Return whether a message has a symbol, which is typed as `7`, or as `7@2` at a position."""
    return any(word in (s, f"{s}@{position}") for position, s in enumerate(message.split(), 1))


def _cells(row: Json, spoken: Sequence[str]) -> Json:
    """Add a cell for each symbol, and write Receiver's guess out only if it is wrong."""
    row = dict(row)
    for column in spoken:
        for position, symbol in enumerate(row[column].split(), 1):
            row[f"{column} {position}"] = int(symbol)
    if row["correct"]:
        row["guess"] = _RIGHT
    elif isinstance(row["guess"], tuple):
        row["guess"] = " ".join(map(as_typed, row["guess"]))
    else:
        row["guess"] = "wrong" if row["guess"] is None else as_typed(row["guess"])
    return row


def _symbol_column(message: str, position: int) -> Json:
    look = {"cellClass": "symbol", "headerClass": "symbol", "cellStyle": {"function": _TINT}}
    size = {"minWidth": _NARROWEST, "maxWidth": 52}
    return {"field": f"{message} {position}", "headerName": str(position)} | look | size


def _positions(tables: list[CaptionedTable]) -> Any:
    drawn = []
    for table in tables:
        corner, *names = table.columns
        names = [name for name in names if name != "entropy"][: _SHADED_CELLS // len(table.rows)]
        # Attributes go down, so that positions go across as they do in a message.
        rows = [(name, [parts.Cell(row[name]) for row in table.rows]) for name in names]
        header = [corner, *(str(row[corner]) for row in table.rows)]
        shaded = html.Div(parts.heat_map(header, rows, 0 if table is tables[0] else 1))
        if table is tables[0]:
            drawn += [shaded, parts.note(table.caption)]
        else:
            drawn.append(html.Details([html.Summary(table.caption, className="note"), shaded]))
    return parts.card("What each position stands for", *drawn)


def _dictionary(seen: Inspection, address: Address, name: str) -> Any:
    table = seen.dictionary(_ENTRIES)
    caption = parts.note(table.caption)
    if not table.rows:
        return parts.card("What each symbol stands for", caption)
    rows = []
    for row in table.rows:
        value = shlex.quote(f"{row['attribute']}={row['value']}")
        link = address.changed(value=value, symbol="", inputs="")
        rows.append(row | {"symbol": int(row["symbol"]), parts.LINK: link})
    columns = {column: parts.grid_column(column, rows) for column in table.columns}
    columns["symbol"] = _symbol_column("", 0) | {"field": "symbol", "headerName": "symbol"}
    columns["symbol"] |= {"minWidth": 64, "maxWidth": 64}
    grid = parts.grid(name, list(columns.values()), rows, _LINES - 4)
    return parts.card("What each symbol stands for", grid, caption)
