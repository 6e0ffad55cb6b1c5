"""Explain a command and its options, from its parser and commands.toml."""

from argparse import Action, ArgumentParser

from lewis_hydra.help.texts import Entry, Section, one_of, read_texts


def command_section(name: str, parser: ArgumentParser) -> Section:
    """Give a command's section, whose `about` begins with its usage.

    It does not use argparse's own layout, which differs between versions of Python.
    """
    tables = read_texts("commands")
    texts = tables["shared"] | tables[name]
    actions = [action for action in parser._actions if name_of(action) in texts]
    actions.sort(key=lambda action: bool(action.option_strings))
    needed = [_typed(a) for a in actions if a.required or not a.option_strings]
    usage = " ".join(["lewis-hydra", name, *needed, *["[OPTIONS]"] * (len(needed) < len(actions))])
    entries = [Entry(_typed(a), texts[name_of(a)], _facts(a)) for a in actions]
    return Section(name, f"`{usage}`\n\n{texts['about']}", entries)


def name_of(action: Action) -> str:
    """Give an option's name in commands.toml."""
    return max(action.option_strings, key=len, default=action.dest)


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
