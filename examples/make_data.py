"""Write the objects and languages for docs/results/papers.md into examples/data."""

from importlib.resources import files
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent / "data"


def write_table(name, columns, rows):
    pd.DataFrame(rows, columns=columns.split()).to_csv(FOLDER / f"{name}.csv", index=False)


def two_languages(n=31):
    """One says the two attributes, and the other their sum and difference."""
    inputs = list(product(range(n), repeat=2))
    write_table("plain", "a b message", [(a, b, f"{a} {b}") for a, b in inputs])
    rotated = [(a, b, f"{(a + b) % n} {(a - b) % n}") for a, b in inputs]
    write_table("rotated", "a b message", rotated)


def case_marking(name, subject_first):
    """Symbols 0 to 9 are nouns, 10 to 17 verbs, and 18 marks the object in 2 sentences of 3."""
    random, rows = np.random.RandomState(0), []
    for (agent, patient), action in product(permutations(range(10), 2), range(8)):
        marked = f"{patient} 18" if random.rand() < 2 / 3 else patient
        nouns = f"{agent} {marked}" if random.rand() < subject_first else f"{marked} {agent}"
        rows.append((agent, patient, action, f"{nouns} {10 + action}"))
    write_table(name, "agent patient action message", rows)


def held_out_value(n=50):
    """Training meets the value 0 in three inputs only. Its other inputs are the split `zero`."""
    random, rows = np.random.RandomState(0), []
    for a, b in product(range(n), repeat=2):
        if a and b:
            rows.append((a, b, "test" if random.rand() < 0.1 else "train"))
        else:
            rows.append((a, b, "zero" if a + b > 1 else "train"))
    write_table("held_out", "a b split", rows)


def digits_and_noise():
    """The digits as images, and a split of Gaussian noise with their mean and deviation."""
    random = np.random.RandomState(0)
    digits = np.load(files("lewis_hydra") / "data/digits.npz")["features"].reshape(-1, 1, 8, 8)
    noise = random.normal(digits.mean(), digits.std(), (359, 1, 8, 8)).round()
    split = [*random.permutation(["train"] * 1438 + ["test"] * 359), *["noise"] * 359]
    np.savez(FOLDER / "digits_and_noise.npz", images=np.concatenate([digits, noise]), split=split)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    two_languages()
    case_marking("fixed_order", subject_first=1)
    case_marking("free_order", subject_first=0.5)
    held_out_value()
    digits_and_noise()
