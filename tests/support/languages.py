"""Language files, and the commands that read them."""

from tests.support.commands import ROOT
from tests.support.stores import command

FILES = ROOT / "tests/data/files"
WORDS = "--attributes Animal,Action --separator chars"
OPTIONS = {
    "api-spaced.csv": "",
    "chains.csv": f"--by Chain,Gen {WORDS}",
    "egg-external.txt": "--attributes sender_input --end 0",
    "egg-interaction.pt": "--one-hot 3,4",
    "many-languages.csv": f"--by Lexicon {WORDS}",
    "nested-pairs.json": "--message 0 --attributes 1 --sheet observations",
    "one-hot.npz": "--one-hot 3,4",
    "pairs.jsonl": "--message 0 --attributes 1 --end 0",
    "printed-vector.csv": "",
    "trial-log.txt": "--message Typed --where Phase=recall --separator chars",
    "vector-and-extras.csv": "--attributes object",
}
GRID = [(a, b) for a in range(3) for b in range(4)]
SAID = [[1 + a, 4 + b, 8][: 2 + (a == b)] for a, b in GRID]


def cli(*parts, code=0):
    """Runs a command in this process. Text is split into words, and a path is not."""
    words = [word for p in parts for word in (p.split() if isinstance(p, str) else [p])]
    return command(*words, code=code)
