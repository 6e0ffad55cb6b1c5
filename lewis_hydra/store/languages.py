"""Write and read a run's language files.

A row has an input's attributes, and last its message. Between them may stand `frequency`, and for a
user's data `object` and `name`. If Sender sees what is dealt, a row is a round, and its number and
its labels come just before the message.
"""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config import Config
from lewis_hydra.metrics.features import Standardizer
from lewis_hydra.metrics.language import PAD, ROUND, Codes, Language, padded, row_numbers
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.formats import checksums
from lewis_hydra.store.objects import Arrays, ObjectNames, load_arrays, load_names
from lewis_hydra.tables import as_csv

GUESSES = "guesses.json"  # the first Receiver's, for each row of the first Sender's files
# An attribute with one of these names gets " (attribute)" after it, to tell it from our column.
OUR_COLUMNS = ("object", "name", "frequency", "message", "message_1", "split", "guess", "correct")


def file_name(split: str = "train", speaker: int | str = 1) -> str:
    """Name the language file of a Sender by its number, or of a dialogue's speaker by its name."""
    name = f"sender{speaker}" if isinstance(speaker, int) else speaker
    words = ["language"]
    if speaker not in (1, "sender"):
        words.append(name)
    if split != "train":
        words.append(split)
    return f"{'_'.join(words)}.csv"


def message_column(speaker: str) -> str:
    """Name the column of `language_rows` that has a speaker's symbols."""
    return "message" if speaker == "sender" else f"message_{speaker}"


def input_columns(
    language: Language, objects: Codes | None, names: ObjectNames | None
) -> dict[str, list[Any]]:
    """Return the columns that describe the inputs. `objects` are their rows in a user's data."""
    by_attribute = enumerate(language.inputs.T.tolist(), 1)
    columns: dict[str, Any] = {f"a{i}": codes for i, codes in by_attribute}
    if names:
        named = zip(names.attributes, map(_typed, names.values), columns.values(), strict=True)
        columns = {
            name + " (attribute)" * (name in OUR_COLUMNS): [values[code] for code in codes]
            for name, values, codes in named
        }
    if objects is not None:
        columns["object"] = objects.tolist()
    if names and names.objects:
        columns["name"] = names.objects
    if language.weights is not None:
        columns["frequency"] = language.weights.tolist()
    return columns | {name: values.tolist() for name, values in language.labels.items()}


def _typed(values: list[str]) -> list[Any]:
    """Return an attribute's values, as numbers if all are whole ones."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values)
    return [*map(int, values)] if whole else values


def _spaced(messages: Codes) -> list[str]:
    return [" ".join(str(s) for s in row if s != PAD) for row in messages.tolist()]


def to_csv(
    language: Language, objects: Codes | None = None, names: ObjectNames | None = None
) -> bytes:
    columns = input_columns(language, objects, names)
    # Under `message`, a lone symbol 57 could as well be the symbols 5 and 7.
    several = not len(language) or language.lengths.max() > 1
    columns["message" if several else "message_1"] = _spaced(language.messages)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return as_csv(rows, list(columns)).encode()


def parse(content: bytes, width: int = 0) -> tuple[Language, Codes | None]:
    """Read what `to_csv` wrote, with the agents' own symbols, and messages padded to `width`.

    A user's values are numbered afresh: `stored_language` has the game's own numbers.
    """
    header, *rows = csv.reader(io.StringIO(content.decode(), newline=""))
    *named, (_, said) = zip(header, zip(*rows, strict=True), strict=True)
    columns: dict[str, Any] = {name: cells for name, cells in named if name != "name"}
    labelled = header[header.index(ROUND) : -1] if ROUND in header else []
    labels = {name: np.array(columns.pop(name), dtype=np.int64) for name in labelled}
    objects = np.array(columns.pop("object"), dtype=np.int64) if "object" in columns else None
    weights = np.array(columns.pop("frequency"), dtype=float) if "frequency" in columns else None
    if objects is not None:
        columns = {name: np.unique(v, return_inverse=True)[1] for name, v in columns.items()}
    inputs = np.array(list(columns.values()), dtype=np.int64).reshape(len(columns), len(rows)).T
    symbols = np.array(" ".join(said).split(), dtype=np.int64)
    messages = padded(symbols, np.array([text.count(" ") + bool(text) for text in said]))
    messages = np.pad(
        messages, [(0, 0), (0, max(0, width - messages.shape[1]))], constant_values=PAD
    )
    round_of = None
    if labels:
        round_of = row_numbers(inputs) if objects is None else objects
    return Language(inputs, messages, weights=weights, labels=labels, round_of=round_of), objects


class SomeRows:
    """Rows of a mapped array of features or pixels, which are read only when asked for."""

    def __init__(self, array: NDArray[Any], rows: Codes) -> None:
        self.array = array
        self.rows = rows
        self.shape = (len(rows), array[0].size)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return np.asarray(self.array.reshape(len(self.array), -1)[self.rows[rows]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


def stored_languages(store: Store, folder: RunFolder) -> list[Language]:
    """Read each Sender's language on the training inputs."""
    return _training_languages(store, folder, range(1, folder.config().population.senders + 1))


def other_speakers(store: Store, folder: RunFolder) -> dict[str, Language]:
    """Read the language of each speaker of a dialogue but `sender`, on the training inputs."""
    speakers = folder.config().speakers[1:]
    languages = _training_languages(store, folder, speakers) if speakers else []
    return dict(zip(speakers, languages, strict=True))


def _training_languages(
    store: Store, folder: RunFolder, speakers: Iterable[int | str]
) -> list[Language]:
    config = folder.config()
    result = folder.result()
    arrays = load_arrays(config.game, store)
    names = (file_name(speaker=speaker) for speaker in speakers)
    read = [stored_language(folder.read(name, result), config, arrays) for name in names]
    standardizer = None
    if "features" in arrays and config.game.standardize:
        standardizer = Standardizer(arrays["features"], np.unique(read[0][1]))
    return [replace(language, standardizer=standardizer) for language, _ in read]


def stored_language(content: bytes, config: Config, arrays: Arrays) -> tuple[Language, Any]:
    """Parse a run's file with the game's own values and features, and its rows in `arrays`."""
    language, objects = parse(content, config.channel.c_len if config.channel.variable else 0)
    if objects is None:
        return language, None
    items = np.searchsorted(arrays["rows"], objects)
    features: Any = SomeRows(arrays["features"], items) if "features" in arrays else None
    return replace(language, inputs=arrays["attributes"][items], features=features), items


def stored_guesses(folder: RunFolder) -> Json | None:
    """Read Receiver's guesses, or return None for a run of a release that stored none."""
    if GUESSES not in folder.final_result().get("provenance", {}).get("files", ()):
        return None
    return dict(json.loads(folder.read(GUESSES)))


def language_rows(store: Store, folder: RunFolder, guesses: Json | None) -> list[Json]:
    """Make a row for every input or round: its values, `message`, `split`, `guess`, `correct`."""
    config = folder.config()
    arrays = load_arrays(config.game, store)
    names = load_names(config.game, store)
    rows: defaultdict[Any, list[Json]] = defaultdict(list)  # by input
    words = [*map(_typed, names.values)] if names else [*map(range, config.game.sizes)]

    def shown(guess: Any) -> Any:
        """Put a guess, which is attributes' numbers or a row of `arrays`, in the user's terms."""
        if isinstance(guess, list):
            return tuple(values[code] for values, code in zip(words, guess, strict=True))
        if guess is None:
            return None
        if names and names.objects:
            return names.objects[guess]
        if "features" in arrays:
            return int(arrays["rows"][guess])
        return shown(arrays["attributes"][guess].tolist())

    written = checksums(folder.final_result())  # an empty split has no file
    for split in (split for split in config.game.splits if file_name(split) in written):
        language, items = stored_language(folder.read(file_name(split)), config, arrays)
        objects = None if items is None else arrays["rows"][items]
        columns = input_columns(language, objects, names and names.take(items))
        columns["message"] = _spaced(language.messages)
        for speaker in config.speakers[1:]:
            said, _ = parse(folder.read(file_name(split, speaker)))
            columns[message_column(speaker)] = _spaced(said.messages)
        columns["split"] = [split] * len(language)
        unknown = [None] * len(language)
        answers = (guesses or {}).get(split, {})
        columns["guess"] = [*map(shown, answers.get("guess", unknown))]
        columns["correct"] = answers.get("correct", unknown)
        places = map(tuple, language.inputs.tolist()) if items is None else items.tolist()
        for place, *cells in zip(places, *columns.values(), strict=True):
            rows[place].append(dict(zip(columns, cells, strict=True)))
    return [row for place in sorted(rows) for row in rows[place]]
