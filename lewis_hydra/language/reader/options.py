"""What a user can say about a file, and the limits on its size."""

from dataclasses import dataclass

MAX_FILE_MB = 100
MAX_UNPACKED_MB = 400
MAX_ROWS = 500_000
MAX_COLUMNS = 1024
MAX_ATTRIBUTES = 64
MAX_MESSAGE_LENGTH = 256
MAX_SYMBOLS = 10_000_000  # in all messages together
MAX_VOCABULARY = 1_000_000


@dataclass(frozen=True)
class ReadOptions:
    attributes: tuple[str, ...] = ()
    message: tuple[str, ...] = ()  # one column, or one per position
    separator: str | None = None  # space, comma, dot, chars, none, or the separator itself
    end: str | None = None
    pad: str | None = None
    sheet: str | None = None
