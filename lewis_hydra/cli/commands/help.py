"""The command `help`, and the help of `launch`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from lewis_hydra.cli.commands import COMMANDS, parser_of
from lewis_hydra.cli.options import Option, takes
from lewis_hydra.config.parts import USER_CLASS_GROUPS, USER_CLASS_KEYS
from lewis_hydra.errors import UserError
from lewis_hydra.help import layout
from lewis_hydra.help.columns import column_sections, entries_for
from lewis_hydra.help.commands import command_section
from lewis_hydra.help.docstrings import play_section
from lewis_hydra.help.keys import GROUPS, key_sections
from lewis_hydra.help.texts import Entry, Section
from lewis_hydra.launching.hydra.schema import similar_key

_USUAL_KEYS = (
    *("game.i_att", "game.i_val", "game.data", "channel.c_voc", "channel.c_len", "channel.noise"),
    *("agent.hidden", "training.max_steps", "seed", "name", "outputs", "workers", "dry_run"),
)
_EXAMPLES = """\
Train the Lewis signalling game: one run, or with -m a sweep.

  lewis-hydra launch recipe=faithful game.i_val=10 channel.c_len=3
  lewis-hydra launch -m recipe=faithful agent=gru,lstm 'seed=range(5)' name=cells
  lewis-hydra launch -m extend=cells 'seed=range(5,10)'
  lewis-hydra launch -m experiment=table3 hydra/launcher=slurm"""
_MORE = """\
To learn more, type a name after --help or after `lewis-hydra help`:

  lewis-hydra help channel.noise    one key, with its default and its rules
  lewis-hydra help channel          a group's options and keys
  lewis-hydra help launch           flags such as --config-dir and --cfg
  lewis-hydra help                  all the topics"""
# Under these, the user names further keys.
_OPEN_KEYS = (
    *USER_CLASS_KEYS,
    *USER_CLASS_GROUPS,
    *("sweep.repeat", "sweep.senders.where"),
    *("hydra.launcher.additional_parameters", "hydra.sweeper.params"),
)
_SECTION_OF = {"hydra.launcher": "slurm", "hydra.sweeper": "searches", "sweep.senders": "sweep"}


@takes(
    Option(
        "names",
        nargs="*",
        metavar="NAME",
        help="""
        What to explain, such as `channel.noise`, `channel`, `agent=lstm`, `compare` or `topsim`.
        Without a name, it lists the topics.
        """,
    )
)
def run_help(arguments: Namespace) -> None:
    """Explains a key, a group, an option, a command, a column or a metric, in the words of the
    reference. `launch --help NAME` does the same.
    """
    print(_explain_all(arguments.names, key_sections()) or _list_topics())


def launch_help(names: Sequence[str], config_dir: Path | None) -> str:
    """Return the text of `launch --help`: about any other words on its line, or the usual keys."""
    sections = key_sections(config_dir)
    if names:
        return _explain_all(names, sections)
    keys = {entry.name: entry for section in sections for entry in section.entries}
    groups = [
        Entry(section.name, ", ".join(o.name.partition("=")[2] for o in section.options))
        for section in sections
        if section.options
    ]
    parts = (
        _EXAMPLES,
        "The usual keys, as KEY=VALUE:",
        layout.in_brief(keys[key] for key in _USUAL_KEYS),
        "The groups, as GROUP=OPTION. An option sets several keys at once:",
        layout.in_brief(groups),
        _MORE,
    )
    return "\n\n".join(parts)


def topics() -> list[str]:
    """List every name that `help` explains."""
    sections = [*key_sections(), *column_sections(), play_section()]
    names = [entry.name for s in sections for entry in (*s.entries, *s.options)]
    return list(dict.fromkeys([*COMMANDS, *(s.name for s in sections), *names]))


def _list_topics() -> str:
    kinds = {
        "Keys": [section.name for section in key_sections()],
        "Columns": [section.name for section in column_sections()],
        "Commands": COMMANDS,
        "Python": ["play"],
    }
    return "\n\n".join(
        [
            "usage: lewis-hydra help NAME",
            layout.in_brief(Entry(kind, ", ".join(names)) for kind, names in kinds.items()),
            layout.paragraphs(
                "NAME may also be one key, option, column or metric, such as `channel.noise`, "
                "`agent=lstm`, `test_acc` or `topsim`."
            ),
        ]
    )


def _explain_all(words: Sequence[str], keys: list[Section]) -> str:
    columns = column_sections()
    play = play_section()
    explained = []
    for name in dict.fromkeys(name for word in words for name in _names_in(word)):
        texts = list(_explain(name, keys, columns, play))
        if not texts:
            near = next(iter(get_close_matches(name, topics(), cutoff=0.75)), similar_key(name))
            hint = f"did you mean {near}?" if near else "`lewis-hydra help` lists the topics"
            raise UserError(f"no key, option, command or column is called {name!r}: {hint}")
        explained += texts
    return "\n\n".join(explained)


def _names_in(word: str) -> list[str]:
    """Find the options or the key in a word, which may be as in a launch: `+methods.kl.w=1`."""
    name, _, values = word.lstrip("+~").partition("=")
    if name in GROUPS and values:
        return [f"{name}={value}" for value in values.split(",")]
    name = name.removesuffix("*").removesuffix(".")
    name = next((key for key in _OPEN_KEYS if name.startswith(f"{key}.")), name)
    return [_SECTION_OF.get(name, name)]


def _explain(
    name: str, keys: list[Section], columns: list[Section], play: Section
) -> Iterator[str]:
    """Explain all that a name stands for. `status`, say, is both a command and a column."""
    if name in COMMANDS:
        yield layout.manual(command_section(name, parser_of(name)))
    for section in (*keys, *columns, play):
        if section.name == name:
            yield layout.overview(section)
    for member in play.entries:
        if name in (member.name, member.name.partition("(")[0]):
            yield layout.in_full(member, "in Python")
    for section in keys:
        yield from (layout.in_full(o, "an option") for o in section.options if o.name == name)
    entries = [entry for section in keys for entry in section.entries]
    exact = [entry for entry in entries if entry.name == name]
    short = [entry for entry in entries if entry.name.endswith(f".{name}")]
    yield from (layout.in_full(entry, "a key") for entry in exact or short)
    found = entries_for(name, (entry for section in columns for entry in section.entries))
    for section in columns:
        kind = "a metric" if section.name == "metrics" else f"a column of the {section.name}"
        yield from (layout.in_full(entry, kind) for entry in section.entries if entry in found)
