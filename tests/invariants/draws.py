"""Run a test on drawn combinations of the features, each in a folder of its own.

LEWIS_HYDRA_DRAWS=50 runs every case of every test, until 50 of its draws have trained.
LEWIS_HYDRA_FIRST_DRAW=17 begins at the draw with that number, such as one that failed.
"""

import json
import logging
import os
import random
import re
import sys
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import lewis_hydra
from lewis_hydra.launching.backends import InProcessBackend, LocalBackend
from tests.invariants.features import FEATURES, TINY
from tests.invariants.files import write_files

TRIES = 6  # for each draw that must train
DENSITIES = (1, 1, 0.5)  # factors on the features' chances: fewer are more seldom refused
_NOT_COMPUTED = ("train_seconds", "seconds", "provenance", "files", "checksums")


class RefusedError(Exception):
    """A launch has refused a draw, as it may, by naming a key."""


@contextmanager
def never_refused():
    """Fail on a refusal, where the same runs were accepted in another form."""
    try:
        yield
    except RefusedError as error:
        raise AssertionError(f"it was refused: {error}") from None


class NothingToTestError(Exception):
    """A draw has trained, but could not have broken the invariant."""


def drawn(draws, each=None, usually=None):
    """Make a test of a function of a `Draw`, which fails unless so many draws train and pass.

    With `each`, a dictionary, there is a test for each of its values, which the function gets too.
    `usually` names the only ones that are run unless LEWIS_HYDRA_DRAWS is set, to keep CI short.
    """
    wanted = int(os.environ.get("LEWIS_HYDRA_DRAWS", draws))
    first = int(os.environ.get("LEWIS_HYDRA_FIRST_DRAW", "0"))
    cases = list(each or ["any"])
    if usually and "LEWIS_HYDRA_DRAWS" not in os.environ:
        cases = usually

    def make_test(check):
        @pytest.mark.slow
        @pytest.mark.parametrize("case", cases)
        def test(case, tmp_path, monkeypatch, caplog, record_property):
            monkeypatch.setattr(LocalBackend, "train", InProcessBackend.train)  # workers are slow
            caplog.set_level(logging.WARNING)
            ends = Counter()
            failures = []
            refusals = Counter()
            for number in range(first, first + TRIES * (wanted + 2)):
                density = DENSITIES[number % len(DENSITIES)]
                draw = Draw(f"{check.__name__} {case} {number}", density, caplog)
                (tmp_path / str(number)).mkdir()
                monkeypatch.chdir(tmp_path / str(number))
                monkeypatch.setattr(sys, "path", list(sys.path))
                write_files()
                try:
                    check(draw, *([each[case]] if each else []))
                    ends["passed"] += 1
                except (RefusedError, NothingToTestError) as error:
                    ends[type(error).__name__] += 1
                    refusals[str(error)] += 1
                except (Exception, pytest.fail.Exception):
                    ends["failed"] += 1
                    failures.append(
                        f"Draw {number}: {draw.last_launch}\n{traceback.format_exc(-2)}"
                    )
                if ends["passed"] + ends["failed"] == wanted:
                    break
            record_property("draws", dict(ends))
            record_property("refusals", dict(refusals))
            if failures:
                pytest.fail("\n".join(failures), pytrace=False)
            assert ends["passed"] == wanted, f"too few draws have trained: {dict(refusals)}"

        return test

    return make_test


class Draw:
    """One combination of features, which can be launched with further words."""

    def __init__(self, seed, density, caplog):
        self.chance = random.Random(seed)
        self.seed = seed
        self.caplog = caplog
        self.last_launch = ""
        self.options = {}  # by feature
        for name, feature in FEATURES.items():
            own = random.Random(f"{seed} {name}")  # so that a new row moves no other
            if own.random() < density * feature.chance:
                self.include(name)

    def include(self, name, containing=""):
        """Give the draw one of a feature's options, which has this pattern."""
        options = [option for option in FEATURES[name].options if re.search(containing, option)]
        self.options[name] = random.Random(f"{self.seed} {name} option").choice(options)

    def has(self, pattern):
        return bool(re.search(pattern, " ".join(self.options.values())))

    def exclude(self, *names):
        for name in names:
            self.options.pop(name, None)

    def words(self, more="", outputs="outputs"):
        """Return the words of a launch. If they name FIRST, that run is trained now."""
        words = _merged(TINY, *self._in_order(), more, f"outputs={outputs}")
        if any("FIRST" in word for word in words):
            first = self.train_first(outputs=outputs)
            words = [word.replace("FIRST", first.id) for word in words]
        return words

    def train_first(self, more="", outputs="outputs"):
        """Train the run that FIRST stands for."""
        same = [option for option in self._in_order() if "FIRST" not in option]
        return self.train_words(_merged(TINY, *same, more, f"seed=9 outputs={outputs}"))

    def _in_order(self):
        return [self.options[name] for name in FEATURES if name in self.options]

    def train(self, more="", outputs="outputs"):
        return self.train_words(self.words(more, outputs))

    def train_unless_refused(self, more):
        with suppress(RefusedError):
            return self.train(more)

    def sweep_unless_refused(self, more):
        with suppress(RefusedError):
            return self.sweep(more)

    def train_words(self, words):
        return self._or_refused(lewis_hydra.train, words)

    def sweep(self, more="", outputs="outputs"):
        return self.sweep_words(self.words(more, outputs))

    def sweep_words(self, words, **keywords):
        """Return the finished runs of a sweep, by id."""
        rows = self._or_refused(lewis_hydra.launch, words, **keywords)
        assert set(rows.status) <= {"done", "skipped"}, set(rows.reason)
        if "skipped" in set(rows.status):
            raise RefusedError(set(rows.reason))
        outputs = words[-1].removeprefix("outputs=")
        return {run: lewis_hydra.load_run(run, outputs, trust_code=True) for run in rows.run_id}

    def _or_refused(self, launch, words, **keywords):
        self.last_launch = " ".join(words)
        self.caplog.clear()
        before = set(Path().glob("*/runs/*"))
        try:
            return launch(*words, **keywords)
        except lewis_hydra.UserError as error:
            refusal = str(error)
        assert set(Path().glob("*/runs/*")) == before, f"it failed after planning: {refusal}"
        assert " raised " not in refusal, f"a sound class was blamed: {refusal}"
        assert names_a_key(refusal, words), f"the refusal names no key that was typed: {refusal}"
        raise RefusedError(refusal)

    @property
    def warnings(self):
        """What the last launch warned of."""
        return "\n".join(self.caplog.messages)


def key_of(word):
    return word.partition("=")[0].lstrip("+")


def names_a_key(message, words):
    """Return whether a message has the key of one of these words, or for a class its place."""
    keys = [re.escape(key_of(word).removesuffix("._target_")) for word in words]
    keys += re.findall(r"[{,]([\w.]+):", " ".join(words))  # those within a stage
    return bool(re.search(rf"(?<![\w.])({'|'.join(keys)})(?!\w)", message))


def _merged(*texts):
    """Return the last word for each key. A game or a dialogue of a user's brings its own sizes."""
    words = {key_of(word): word for text in texts for word in text.split()}
    sized = words.keys() & {"game.i_val", "game.values", "game.data", "game.task._target_"}
    if "agent.dialogue._target_" in words:
        words.pop("agent.hidden", None)
    return [*([] if sized else ["game.i_val=4"]), *words.values()]


def weights(run):
    """Return the bits of a run's agents, by name."""
    arrays = load_file(run.path / "agents.safetensors")
    return {name: array.tobytes() for name, array in arrays.items()}


def numbers(run):
    """Return what a run reports: its result, and each row of its history."""
    rows = {"result": run.result} | {f"row {n}": row for n, row in enumerate(run.history)}
    return {
        f"{place}: {column}": json.dumps(value)
        for place, row in rows.items()
        for column, value in row.items()
        if column not in _NOT_COMPUTED
    }


def everything(run):
    """Return all that a run computed."""
    languages = {path.name: path.read_bytes() for path in run.path.glob("language*.csv")}
    return numbers(run) | weights(run) | languages


def assert_same(first, second):
    """Compare two of the dictionaries above, and name what differs without printing weights."""
    different = [name for name in first | second if first.get(name) != second.get(name)]
    shown = [f"{name}: {first.get(name)!r:.40} and {second.get(name)!r:.40}" for name in different]
    assert not different, f"{len(different)} values differ, such as {'; '.join(shown[:3])}"
