"""A planted sweep with one outlier, and a viewer that serves it from this process."""

import json
import threading
from itertools import product
from types import SimpleNamespace

import pytest

from lewis_hydra.store import Store, sweeps
from lewis_hydra.viewer.server import Viewer
from tests.support.planted import USUAL, plant

GAME = {"game.i_val": 4, "channel.c_len": 2}
HELD_OUT = [(0, 1), (2, 3)]  # Receiver takes the second for (2, 0)


def rising(final, steps=(50, 100, 200)):
    return [
        {"step": s, "train_acc": s / steps[-1], "test_acc": final * s / steps[-1]} for s in steps
    ]


def speak(folder, **result):
    """Finish a run with a language that says a2 and then a1 + 4."""

    def table(inputs):
        return ("a1,a2,message\n" + "".join(f"{a},{b},{b} {a + 4}\n" for a, b in inputs)).encode()

    trained = [pair for pair in product(range(4), repeat=2) if pair not in HELD_OUT]
    guesses = {
        "train": {"guess": trained, "correct": [True] * len(trained)},
        "test": {"guess": [(0, 1), (2, 0)], "correct": [True, False]},
    }
    files = {
        "language.csv": table(trained),
        "language_test.csv": table(HELD_OUT),
        "guesses.json": json.dumps(guesses).encode(),
    }
    folder.finish(USUAL | result, rising(result.get("test_acc", 0.5)), {}, files)
    return folder


def record(outputs, name, folders):
    ids = frozenset(folder.run_id for folder in folders)
    sweep = sweeps.Sweep(name, f"launch -m name={name}", "2026-01-01T10:00:00+00:00", None, ids)
    sweeps.record(Store.at(outputs), sweep)


@pytest.fixture
def grid(outputs):
    """The sweep `grid`: its folders by (c_voc, hidden, seed), and its `outlier` in topsim."""
    folders = {}
    for c_voc, hidden, seed in product((8, 16), (32, 64), range(3)):
        keys = GAME | {"channel.c_voc": c_voc, "agent.hidden": hidden, "seed": seed}
        test_acc = c_voc / 32 + hidden / 640 + seed**2 / 50
        topsim = 0.95 if (c_voc, hidden, seed) == (8, 32, 1) else 0.2 + seed / 100
        folder = plant(outputs, keys, unfinished=True)
        folders[c_voc, hidden, seed] = speak(folder, test_acc=test_acc, topsim=topsim)
    record(outputs, "grid", folders.values())
    return SimpleNamespace(folders=folders, outlier=folders[8, 32, 1])


@pytest.fixture
def viewer(outputs):
    viewer = Viewer(str(outputs), port=0)
    viewer.origin = viewer.address.partition("/?")[0]
    threading.Thread(target=viewer.serve, daemon=True).start()
    yield viewer
    viewer.server.shutdown()
