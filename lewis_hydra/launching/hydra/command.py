"""Read a launch's overrides and flags, from the shell or from Python."""

import json
import os
import re
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Override, Quote, QuotedString
from hydra.errors import OverrideParseException

from lewis_hydra.config import flatten
from lewis_hydra.config.parts import USER_CLASS_GROUPS, USER_CLASS_KEYS
from lewis_hydra.config.schema import DECLARED
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.private import get_args_parser
from lewis_hydra.launching.hydra.schema import CONF, similar_key
from lewis_hydra.tables import as_typed

_PARAMS = re.compile(r"\+{0,2}hydra\.sweeper\.params\.(.+=.*)", re.S)
_CLASS_KEYS = [
    *map(re.escape, USER_CLASS_KEYS),
    *(rf"{re.escape(g)}\.\w+" for g in USER_CLASS_GROUPS),
]
_TARGET = re.compile(rf"\+*((?:{'|'.join(_CLASS_KEYS)})\.)_target_\b")
# The launch's own keys whose value can be a list of texts. Such a list is one value, and no sweep.
_LISTS = (
    "objective",
    "hydra.launcher.setup",
    "hydra.launcher.teardown",
    "hydra.launcher.srun_args",
)
_TEXT_OVERRIDE = re.compile(
    r"(outputs|name|extend|game\.data|game\.names|language)=(?!['\"]|.*\s\S+=|.*\$\{)(.*)", re.S
)
_LAUNCHER_OVERRIDE = re.compile(r"(\+*hydra\.launcher\.[\w.-]+)=(?!['\"\[{]|.*\s\S+=|.*\$\{)(.*)")


class Command(NamedTuple):
    """The overrides and flags of one launch."""

    overrides: list[str]
    multirun: bool = False
    config_dir: Path | None = None
    config_path: str = str(CONF)
    config_name: str = "config"
    text: str = ""  # as it was given, for the sweep's record
    from_shell: bool = False  # then Hydra may configure logging

    @classmethod
    def of(cls, options: Namespace, text: str, *, from_shell: bool = False) -> "Command":
        if options.experimental_rerun:
            raise UserError("in place of --experimental-rerun, repeat the command with redo=true")
        folder = Path(options.config_dir).resolve() if options.config_dir else None
        if folder and not folder.is_dir():
            raise UserError(f"there is no config folder at {folder}")
        return cls(
            options.overrides,
            options.multirun,
            folder,
            options.config_path,
            options.config_name or "config",
            text,
            from_shell,
        )


def hydra_options(words: Sequence[str]) -> Namespace:
    """Parse a launch's words. Hydra's flags may stand anywhere among the overrides."""
    parser = get_args_parser()
    options, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        raise UserError(_not_a_flag(unknown[0], [*words, "VALUE"][words.index(unknown[0]) + 1]))
    path = options.config_path or str(CONF)
    options.config_path = path if "://" in path else str(Path(path).resolve())
    options.overrides = _mended(options.overrides)
    if not options.config_name:  # Hydra's docs type +experiment=, but here it needs no +
        options.overrides = [re.sub(r"^\+(?=experiment=)", "", word) for word in options.overrides]
    return options


def parse(word: str) -> Override:
    try:
        return _parser().parse_overrides([word])[0]
    except OverrideParseException as error:
        raise UserError(_unreadable(word, error)) from None


def key_of(override: Override) -> str:
    return override.get_key_element().lstrip("+~")


def last_of_each_key(words: Iterable[str]) -> list[Override]:
    """Keep the last override of a key that is given twice, unless Hydra would merge the two."""
    overrides: dict[object, Override] = {}
    for override in map(parse, words):
        value = override.value()
        values = value.list if isinstance(value, ChoiceSweep) else [value]
        merged = override.is_delete() or all(isinstance(item, dict) for item in values)
        overrides[override.input_line if merged else key_of(override)] = override
    return list(overrides.values())


def as_overrides(params: dict[str, Any]) -> list[str]:
    """Turn the entries of hydra.sweeper.params into overrides, as if they were typed."""
    return with_pluses([f"{key}={as_typed(value)}" for key, value in flatten(params).items()])


def values_of(key: str, given: object) -> list[Any]:
    """List the values over which an experiment's grid or a dictionary sweeps a key."""
    if not isinstance(given, list):
        return [given]
    if key == "population.pairs":
        is_one = all(isinstance(pair, list) and {*map(type, pair)} == {int} for pair in given)
    elif key in DECLARED:
        kind = DECLARED[key].items
        is_one = kind is not None and all(isinstance(item, kind) for item in given)
    else:
        is_one = key in _LISTS and all(isinstance(item, str) for item in given)
    return [given] if is_one else given


def words_of(given: Mapping[str, Any]) -> list[str]:
    """Turn a dictionary into overrides. A list is swept, and a text is in Hydra's syntax."""
    words = []
    for key, value in flatten(json.loads(json.dumps(given, default=_plain))).items():
        if not (values := values_of(key.lstrip("+"), value)):
            raise UserError(f"{key} has no values to sweep over")
        text = value if isinstance(value, str) else ",".join(map(in_hydra_syntax, values))
        words.append(f"{key}={text}")
    return words


def _plain(value: Any) -> object:
    """Turn what JSON lacks into what it has: a range or an array into a list, a path into text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise UserError(f"a key takes a number, a text, a list or a dictionary, not {value!r}")


def in_hydra_syntax(value: Any) -> str:
    """Write a value so that Hydra's parser reads it back."""
    if isinstance(value, list):
        return f"[{','.join(map(in_hydra_syntax, value))}]"
    if isinstance(value, dict):
        items = ",".join(f"{key}:{in_hydra_syntax(item)}" for key, item in value.items())
        return f"{{{items}}}"
    return quoted(value) if isinstance(value, str) else Override._get_value_element_as_str(value)


def with_pluses(words: list[str]) -> list[str]:
    """Add the + that Hydra needs before a user's class and its keywords, so the user need not."""
    targets = (_TARGET.match(word) for word in words)
    specs = tuple(target[1] for target in targets if target)
    return [f"++{word}" if word.startswith(specs) else word for word in words]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def _mended(words: list[str]) -> list[str]:
    """Quote paths and add missing `+` prefixes. Raise UserError if Hydra cannot parse a word."""
    params = []
    others = []
    for word in words:
        if found := _PARAMS.fullmatch(word):  # Hydra would nest a dotted key, and refuse a sweep
            params.append(re.sub(r"^([^=]+=)(['\"])(.*)\2$", r"\1\3", found[1]))
        elif re.match(r"\+{0,2}hydra\.sweeper\.params=\{", word):
            params += as_overrides(cast(dict[str, Any], parse(word).value()))
        elif found := _TEXT_OVERRIDE.fullmatch(word):
            others.append(_as_text(found[1], found[2]))
        elif found := _LAUNCHER_OVERRIDE.fullmatch(word):
            others.append(_as_for_slurm(found[1], found[2]))
        elif found := re.fullmatch(r"parent=([0-9a-f,]*\de\d[0-9a-f,]*)", word):  # like a float
            others.append(f"parent={','.join(map(quoted, found[1].split(',')))}")
        else:
            others.append(word)
    for word in params + others:
        parse(word)
    return with_pluses(params + others)


def _as_text(key: str, text: str) -> str:
    """Quote a name or a path where Hydra would misread it: données, a (1).csv, or 1.10."""
    with suppress(UserError):
        if not isinstance(parse(word := f"{key}={text}").value(), float):
            return word
    is_sweep = key in ("game.data", "language") and not os.path.exists(text)
    return f"{key}={','.join(map(quoted, text.split(',') if is_sweep else [text]))}"


def _as_for_slurm(key: str, text: str) -> str:
    """Quote a launcher's value where Hydra would misread it: a,b or node[1-4] or 12e345."""
    with suppress(UserError):
        override = parse(f"{key}={text}")
        value = override.value()
        altered = type(value) in (int, float) and str(value) != text
        if not (altered or override.is_sweep_override()):
            return f"{key}={text}"
    return f"{key}={quoted(text)}"


def _not_a_flag(flag: str, following: str) -> str:
    name, equals, value = flag.lstrip("-").partition("=")
    if not equals:
        value = "VALUE" if "=" in following or following.startswith("-") else following
    key = similar_key(name.replace("-", "_"))
    advice = f"type {key}={value}" if key else "--help lists the keys"
    return f"a launch takes KEY=VALUE, and has no flag {flag.partition('=')[0]}: {advice}"


def _unreadable(word: str, error: OverrideParseException) -> str:
    key, equals, value = word.partition("=")
    if not equals or not re.fullmatch(r"[+~]{0,2}[\w./@$-]+", key, re.A):
        return (
            f"cannot read {word!r}: an override is KEY=VALUE, with no space around the =. "
            "Quote a value that has a space, as in 'game.data=my file.csv'"
        )
    if re.search(r"\s\S+=", value):
        return f"cannot read {word!r}: give each override as an argument of its own"
    if found := re.search(r"while evaluating '.*?': (.*)|(Unknown function .*)", str(error)):
        return f"{word}: {found[1] or found[2]}"
    if any(value.count(opening) != value.count(closing) for opening, closing in ("()", "[]", "{}")):
        return f"cannot read {word}: its brackets do not match"
    if re.search(r"^,|,,|,$", value):
        return f"cannot read {word}: a value is missing beside a comma"
    return f'cannot read {word}: if the value is text, quote it twice, as "{key}={quoted(value)}"'
