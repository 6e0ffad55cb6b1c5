"""Open a finished run, with its results and its agents."""

import os
from dataclasses import asdict
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lewis_hydra.config.parts import user_classes
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import PAD
from lewis_hydra.readers.options import RUN_OF_FRAME
from lewis_hydra.runner.guesses import guesses_of
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.languages import language_rows, stored_guesses

if TYPE_CHECKING:
    from torch import nn

    from lewis_hydra.analysis.showing import ShownRun
    from lewis_hydra.api.playing import Players
    from lewis_hydra.game.tasks.base import Task
    from lewis_hydra.training.population import Population

PathLike = str | os.PathLike[str]


class Run:
    """A finished run, with its agents. `train` and `load_run` return one."""

    id: str
    """The run's id."""
    path: Path
    """The run's folder in the store."""
    config: dict[str, Any]
    """Every key of the run, as nested dictionaries."""
    result: dict[str, Any]
    """What the run ended with, such as `converged`, `test_acc` and `topsim`."""
    history: list[dict[str, Any]]
    """A dictionary for each evaluation, with its `step` and all that was logged."""
    step: int
    """After how many steps these agents were kept: at the end, or at a snapshot."""

    def __init__(
        self, store: Store, folder: RunFolder, *, trust_code: bool, step: int | None = None
    ) -> None:
        result = folder.final_result()
        self._store = store
        self._folder = folder
        self._trust_code = trust_code
        self._config = folder.config()
        self.id = folder.run_id
        self.path = folder.path
        self.config = asdict(self._config)
        self.result = result
        self.history = folder.history(result)
        self.step = result["steps"] if step is None else step
        self._snapshot = None if self.step == result["steps"] else folder.snapshot(self.step)

    def __repr__(self) -> str:
        return f"<Run {self.path.name}>"

    @property
    def sender(self) -> "nn.Module":
        """The first Sender, as a module on the CPU and in evaluation mode."""
        return self._players.agents["sender"]

    @property
    def receiver(self) -> "nn.Module":
        """The first Receiver, as a module on the CPU and in evaluation mode."""
        return self._players.agents["receiver"]

    @cached_property
    def dialogue(self) -> "nn.Module":
        """The module at `agent.dialogue`, on the CPU and in evaluation mode.

        Such a run has no `sender` and `receiver`, and cannot `speak` or `listen`.
        """
        if not self._config.agent.dialogue:
            raise UserError(f"run {self.id} has no agent.dialogue, but a sender and a receiver")
        return self._restored()[1]["dialogue"]

    @cached_property
    def methods(self) -> dict[str, Any]:
        """Your methods by name, as they were when the run ended, with their weights.

        Your own estimator is among them, as `estimator`. They need `trust_code=True`.
        """
        from lewis_hydra.runner.assembly import restore_methods

        if self._snapshot is not None:
            raise UserError("a snapshot holds only the agents: load the run without `step`")
        self._check_trust(user_classes(self._config))
        return restore_methods(self._folder, self._store)

    def probabilities(self, inputs: ArrayLike, *, sender: int = 1) -> NDArray[np.float32]:
        """Return Sender's distributions along its greedy messages, as [..., c_len, symbols].

        It takes what `speak` takes. After a message's end, the end symbol is certain.
        """
        return self._players.probabilities(inputs, sender)

    def speak(self, inputs: ArrayLike, *, sender: int = 1) -> NDArray[np.int64]:
        """Return Sender's greedy messages for some inputs, as [..., c_len].

        `inputs` is [..., attributes or features]. Attributes are given as numbers from 0, and the
        values of your own data are numbered in sorted order. A message has -1 after its end. In a
        population, `sender` says which Sender speaks, counting from 1.

        With `game.sender_sees=candidates`, it is [..., candidates, attributes or features], with
        the target first. If your task deals, it is what `deal` returns as `inputs`.
        """
        return self._players.speak(inputs, sender)

    def listen(self, messages: ArrayLike, seen: Any = None, *, receiver: int = 1) -> NDArray[Any]:
        """Return Receiver's greedy guesses for some messages.

        They are numbers as `speak` returns them, [..., c_len], or text as `language` has it: one
        message such as `"4 8 8"`, or a list or a column of them.

        In reconstruction, a guess is the attributes' values. In discrimination, `seen` is [...,
        candidates, attributes or features], and a guess is a candidate's index. In your own task,
        `seen` is its context, and a guess is Receiver's output. In a population, `receiver` says
        which Receiver listens, counting from 1.

        If your task deals, `seen` is its `candidates` or its `context`, or a dictionary of both.
        """
        symbols = _as_symbols(messages, self._config.channel.c_len)
        return self._players.listen(symbols, seen, receiver)

    def language(self) -> Any:
        """Return the whole language as a DataFrame, with a row for each input in a split.

        A row has the input's values, its `message` and `split`, Receiver's `guess`, and whether
        that is `correct`. With your own data, it uses your names for the attributes and their
        values, and `object` is the row in your file, from 0.

        A guess is a tuple of values. Where objects have names or features, it is the name or the
        `object` that was picked. In discrimination it comes from one trial, whereas the accuracy
        comes from many. Your own task has only `correct`. In a population, these are the first
        Sender's messages and its first Receiver's guesses.

        If Sender sees the candidates, or your task deals, there is a row for each round that the
        accuracies are reported on. It also has the round's number, `dealt_round`, and its labels.
        In a dialogue, each further speaker has a column `message_NAME`.

        `score` takes it as it is, and measures all the rows that you give it. The run's own scores
        are those of `score(run.language(), where={"split": "train"})`.
        """
        import pandas as pd

        if self._snapshot is not None:
            raise UserError("a snapshot has no language(): use speak and listen")
        guesses = stored_guesses(self._folder)
        if guesses is None:
            from lewis_hydra.runner.assembly import replayed_guesses

            self._check_trust()
            guesses = replayed_guesses(self._store, self._folder)
        frame = pd.DataFrame(language_rows(self._store, self._folder, guesses))
        frame.attrs[RUN_OF_FRAME] = str(self.path.resolve())
        return frame

    def show(self, *, samples: int = 12, sender: int = 1, speaker: str = "sender") -> "ShownRun":
        """Return what `lewis-hydra show` prints, as an object that a notebook shows as tables.

        In a script, `print` it. Its `tables` are DataFrames by name, and its `figure` is what
        `--figure` draws. `samples` is how many messages are listed. In a population, `sender` says
        which Sender is shown, counting from 1. In a dialogue, `speaker` says whose language is.
        """
        from lewis_hydra.analysis.showing import ShownRun

        if self._snapshot is not None:
            raise UserError("a snapshot has no show(): use speak and listen")
        if not isinstance(samples, Integral) or samples < 0:
            raise UserError(f"samples is a whole number from 0 up, not {samples!r}")
        guesses = guesses_of(self._store, self._folder, trust_code=self._trust_code)
        return ShownRun(
            self._store, self._folder, guesses, samples=samples, sender=sender, speaker=speaker
        )

    @cached_property
    def _players(self) -> "Players":
        from lewis_hydra.api.playing import Players

        if self._config.agent.dialogue:
            raise UserError(
                f"run {self.id} has an agent.dialogue, whose speakers cannot be called one by one: "
                "`run.dialogue` is its module, and `run.language()` has all that they say"
            )
        return Players(*self._restored())

    def _restored(self) -> tuple["Task", "Population"]:
        from lewis_hydra.runner.assembly import restore_agents

        self._check_trust()
        return restore_agents(self._folder, self._store, self._snapshot)

    def _check_trust(self, other_code: object = None) -> None:
        agent = self._config.agent
        is_code = other_code or agent.custom or agent.encoder or self._config.game.task
        if is_code and not self._trust_code:
            raise UserError(
                f"the classes of run {self.id} are code stored in {self._store.code}: "
                "pass trust_code=True to run it"
            )


def _as_symbols(messages: ArrayLike, length: int) -> NDArray[Any]:
    """Turn messages that are text into rows of numbers, with PAD after their ends."""
    try:
        given = np.asarray(messages)
    except ValueError:
        raise UserError(f"listen takes rows of {length} symbols, with -1 after an end") from None
    if not given.size or not all(isinstance(text, str) for text in given.flat):
        return given
    rows = []
    for text in map(str, given.flat):
        words = text.split()
        if len(words) > length or not all(word.isdecimal() for word in words):
            raise UserError(f"{text!r} is no message of up to {length} numbers between spaces")
        rows.append([*map(int, words), *[PAD] * (length - len(words))])
    return np.reshape(rows, (*given.shape, length))


def load_run(
    run_id: str, outputs: PathLike = "outputs", *, step: int | None = None, trust_code: bool = False
) -> Run:
    """Open a finished run by its id, or the start of it, and return it as a `Run`.

    With `step`, its agents are those that `training.snapshot_every` kept after so many steps. The
    agents of a run with your own agent, encoder or task need `trust_code=True`, since that executes
    the code which is stored with it. Nothing else that reads a store executes anything.
    """
    store = Store.existing(outputs)
    return Run(store, store.find(run_id), trust_code=trust_code, step=step)
