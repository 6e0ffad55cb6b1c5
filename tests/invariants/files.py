"""The files that the features name. All are about the same 4 x 4 meanings, so they combine."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

MEANINGS = np.array(list(product(range(4), range(4))))
SPLIT = np.array(["train"] * 16, dtype="U10")
SPLIT[[1, 11]] = "test"
SPLIT[6] = "validation"
SPLIT[12] = "far"
HELD_OUT = SPLIT != "train"


def write_files():
    """Fill the current folder."""
    shutil.copy(Path(__file__).with_name("users.py"), ".")
    chance = np.random.default_rng(0)
    table = pd.DataFrame(MEANINGS, columns=["a1", "a2"])
    table.assign(split=SPLIT, frequency=chance.integers(1, 9, 16)).to_csv(
        "objects.csv", index=False
    )
    pd.concat([table, table[::2], table[::3]]).to_csv("repeats.csv", index=False)
    messages = [f"{b} {a} {(a + b) % 4}" for a, b in MEANINGS]
    table.assign(message=messages).to_csv("language.csv", index=False)
    np.savez("features.npz", features=chance.random((16, 3)), attributes=MEANINGS, split=SPLIT)
    np.savez("images.npz", features=chance.random((16, 1, 2, 2)), attributes=MEANINGS, split=SPLIT)
    np.savetxt("answers.txt", MEANINGS.sum(axis=1), fmt="%d")
    Path("tolerance.json").write_text("0")
    Path("prices.json").write_text(json.dumps([0.0, 0.1, 0.2, 0.3, 0.4, 0.5]))


def edit_table(path, edit):
    """Replace a CSV file by what `edit` returns for its DataFrame."""
    edit(pd.read_csv(path)).to_csv(path, index=False)


def edit_array(path, name, edit):
    """Replace one array of an NPZ file by what `edit` returns for it."""
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: edit(arrays[name])})
