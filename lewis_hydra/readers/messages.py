"""Read the messages of a language's table as lists of symbols, and check for misreadings."""

import re

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import PAD, Language
from lewis_hydra.readers.cells import canonical, folded, scalars, split_column, two_spellings
from lewis_hydra.readers.options import ReadOptions, hint
from lewis_hydra.readers.table import MAX_SYMBOLS, Table

MAX_MESSAGE_LENGTH = 256  # topsim's edit distances cost the square of it
MAX_CORPUS_MESSAGE_LENGTH = 4096
_ENDINGS = ("0", "-1", "-100", "<eos>", "eos", "</s>", "<pad>", "pad")


def read_messages(
    table: Table, columns: list[int], options: ReadOptions, *, per_position: bool
) -> tuple[list[list[str]], str]:
    """Return each row's symbols, and how they were told apart."""
    first = table.columns[columns[0]]
    if len(columns) > 1 or (per_position and not any(" " in str(cell) for cell in first)):
        messages = _by_position(table, columns)
        how = "a column per position"
    else:
        messages, how = split_column(first, options.separator, table)

    for role, symbol in (("end", options.end), ("padding", options.pad)):
        if symbol not in (None, "none") and not any(canonical(symbol) in m for m in messages):
            table.warnings.append(f"no message has the symbol {symbol!r} for its {role}")
    if options.end not in (None, "none"):
        end = canonical(str(options.end))
        messages = [m[: m.index(end)] if end in m else m for m in messages]
    if options.pad is not None:
        pad = canonical(options.pad)
        messages = [[symbol for symbol in message if symbol != pad] for message in messages]
    return messages, how


def _by_position(table: Table, columns: list[int]) -> list[list[str]]:
    positions = [scalars(table.columns[column], table) for column in columns]
    messages = [list(row) for row in zip(*positions, strict=True)]
    for i, message in enumerate(messages):
        while message and not message[-1]:
            message.pop()
        if "" in message:
            raise UserError(f"{table.place(i)} has an empty position inside its message")
    return messages


def check_size(messages: list[list[str]], table: Table, *, corpus: bool) -> None:
    lengths = list(map(len, messages))
    limit = MAX_CORPUS_MESSAGE_LENGTH if corpus else MAX_MESSAGE_LENGTH
    if (longest := max(lengths)) > limit:
        place = table.place(lengths.index(longest))
        raise UserError(f"{place} has {longest:,} symbols; the limit is {limit:,}")
    if longest * len(lengths) > MAX_SYMBOLS:
        raise UserError(f"rows times the longest message exceed the limit of {MAX_SYMBOLS:,}")


def check_symbols(table: Table, symbols: list[str], options: ReadOptions) -> None:
    """Refuse symbols that differ only in spelling, or that look like probabilities."""
    first: dict[str, str] = {}
    for symbol in symbols:
        usual = first.setdefault(folded(symbol), symbol)
        if usual != symbol and not options.keep_case and not table.in_memory:
            raise UserError(two_spellings(usual, symbol))
    if soft := next((s for s in symbols if re.fullmatch(r"-?\d\.\d{4,}(e-\d+)?", s)), None):
        raise UserError(f"{soft} is no symbol: if messages are soft, save their likeliest symbols")


def check_endings(language: Language, symbols: list[str]) -> None:
    """Look for a symbol that closes every message, or that fills them up at several positions."""
    messages = language.messages
    lengths = language.lengths
    for code, symbol in enumerate(symbols):
        if symbol.lower() not in _ENDINGS:
            continue
        said = messages == code
        closes = said[np.arange(len(said)), lengths - 1].all()
        goes_on = said[:, :-1] & ~said[:, 1:] & (messages[:, 1:] != PAD)
        fills = not goes_on.any() and said.any(axis=0).sum() > (symbol == "0")
        if closes or fills:
            raise UserError(
                f"{symbol} may end the messages: say {hint('--end', symbol)} to cut them there, or "
                "`--end none` if it is an ordinary symbol"
            )
