"""The language CSV that every run writes: a column per attribute, then the message."""

from pathlib import Path

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.language.arrays import Language


def to_csv(language: Language) -> bytes:
    attributes = [f"a{i + 1}" for i in range(language.inputs.shape[1])]
    # Under `message`, a lone symbol 57 could as well be the symbols 5 and 7.
    header = [*attributes, "message" if language.messages.shape[1] > 1 else "message_1"]
    rows = sorted(zip(language.inputs.tolist(), language.messages.tolist(), strict=True))
    lines = (",".join([*map(str, values), " ".join(map(str, said))]) for values, said in rows)
    return "\n".join([",".join(header), *lines, ""]).encode()


def from_csv(path: Path) -> Language:
    """Keeps the agents' own numbering, which the reader of arbitrary files does not."""
    try:
        header, *lines = path.read_text().splitlines()
        table = np.array([line.replace(",", " ").split() for line in lines], dtype=np.int64)
        return Language(table[:, : header.count(",")], table[:, header.count(",") :])
    except (OSError, ValueError, IndexError):
        raise UserError(f"{path} is missing or damaged") from None
