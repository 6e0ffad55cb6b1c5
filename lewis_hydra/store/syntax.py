"""Write Python source in a form that has neither comments nor layout.

Run ids rest on this form, so it never changes, and it is the same in every version of Python.
`ast.dump` is not.
"""

import ast
import warnings
from functools import lru_cache

_NOT_MEANING = ("kind", "type_comment", "type_ignores")


@lru_cache(maxsize=1024)
def without_layout(source: bytes) -> bytes:
    """Return the form of a file's source, or the source itself if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return source
    words = []
    waiting: list[object] = [tree]  # not recursive, so that no depth is too great
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            words.append(f"[{len(value)}")
            waiting += value
        elif isinstance(value, ast.AST):
            fields = _fields(value)
            words.append(f"{type(value).__name__}({','.join(fields)})")
            waiting += fields.values()
        else:
            words.append(ascii(value))
    return " ".join(words).encode()


def _fields(node: ast.AST) -> dict[str, object]:
    """Return a node's fields but the empty ones, among which are those that a later Python adds."""
    if isinstance(node, ast.JoinedStr):
        return {"values": _pieces(node)}
    fields = dict(ast.iter_fields(node))
    names = sorted(fields.keys() - _NOT_MEANING)
    return {name: fields[name] for name in names if fields[name] not in (None, [])}


def _pieces(text: ast.JoinedStr) -> list[object]:
    """Return an f-string's fields, and the whole texts between them, however a Python cuts them."""
    pieces: list[object] = [""]
    for part in text.values:
        if isinstance(part, ast.Constant):
            pieces[-1] = f"{pieces[-1]}{part.value!s}"
        else:
            pieces += [part, ""]
    return pieces
