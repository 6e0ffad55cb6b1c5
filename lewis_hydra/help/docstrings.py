"""Help on Python's names, from their docstrings.

They are read from the source, since an attribute's docstring is only there.
"""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from lewis_hydra.help.texts import Entry, Section

PACKAGE = Path(__file__).parents[1]
NOT_FOR_USERS = ("round", "trial", "seen", "said", "length_cost", "states", "speech", "of")

Definition = ast.ClassDef | ast.FunctionDef


def play_section() -> Section:
    """Describe what a method or a probe gets."""
    return class_section("play", definition("game.round", "Play"), "play")


def class_section(title: str, node: Definition, instance: str) -> Section:
    """Describe a class, with an entry `instance.member` for each public member."""
    entries = [
        Entry(f"{instance}.{name}", text)
        for name, text, _ in members(node)
        if not name.startswith("_") and name.partition("(")[0] not in NOT_FOR_USERS
    ]
    return Section(title, ast.get_docstring(node) or "", entries)


def definition(module: str, name: str) -> Definition:
    """Find a class or a function in a module of this package."""
    tree = ast.parse((PACKAGE / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8"))
    return next(node for node in tree.body if isinstance(node, Definition) and node.name == name)


def members(owner: Definition) -> Iterator[Entry]:
    """Yield each attribute and method of a class, with its docstring."""
    for node, following in pairwise([*owner.body, ast.Pass()]):
        if isinstance(node, ast.AnnAssign):
            text = ast.get_docstring(ast.Module([following], []))
            yield Entry(ast.unparse(node.target), text or "")
        elif isinstance(node, ast.FunctionDef):
            call = "" if node.decorator_list else signature(node)  # a property has none
            yield Entry(node.name + call, ast.get_docstring(node) or "")


def signature(node: Definition) -> str:
    """Write the parameters without annotations and `self`. A class has those of its `__init__`."""
    if isinstance(node, ast.ClassDef):
        made = [n for n in node.body if isinstance(n, ast.FunctionDef) and n.name == "__init__"]
        return signature(made[0]) if made else ""
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"({re.sub('^self(, )?', '', ast.unparse(node.args))})".replace("'", '"')
