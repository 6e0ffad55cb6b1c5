"""Explain a command and its options, from its parser."""

from argparse import SUPPRESS, Action, ArgumentParser
from inspect import cleandoc

from lewis_hydra.help.texts import Entry, Section, one_of


def command_section(name: str, parser: ArgumentParser) -> Section:
    """Return a command's section, whose `about` begins with its usage.

    It does not use argparse's own layout, which differs between versions of Python.
    """
    actions = [a for a in parser._actions if a.help != SUPPRESS and a.dest != "help"]
    actions.sort(key=lambda action: bool(action.option_strings))
    usage = [_typed(action) for action in actions if action.required or not action.option_strings]
    if len(usage) < len(actions):
        usage.append("[OPTIONS]")
    about = (
        f"`lewis-hydra {name} {' '.join(usage)}`\n\n{cleandoc(parser.description or '').strip()}"
    )
    entries = [Entry(_typed(a), cleandoc(a.help or "").strip(), _facts(a)) for a in actions]
    return Section(name, about, entries)


def _typed(action: Action) -> str:
    value = str(action.metavar or action.dest.upper())
    forms = {"?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ...", 2: f"{value} {value}"}
    flags = ", ".join(sorted(action.option_strings, key=len))
    return flags if action.nargs == 0 else f"{flags} {forms.get(action.nargs or 1, value)}".strip()


def _facts(action: Action) -> str:
    facts = [one_of(action.choices)] if action.choices else []
    if action.default not in (None, []) and action.nargs != 0:
        facts.append(f"The default is `{action.default}`.")
    return " ".join(facts)
