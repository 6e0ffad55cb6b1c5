"""The public Python API. Only training, speaking and listening import torch."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lewis_hydra.errors import UserError
from lewis_hydra.language import Language
from lewis_hydra.language.scores import measure
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import latest_claim
from lewis_hydra.store.owners import Census, Owner, heartbeat
from lewis_hydra.store.results import all_columns, result_rows

if TYPE_CHECKING:
    import pandas

    from lewis_hydra.game.reference import ReferenceGame

PathLike = str | os.PathLike[str]


def topsim(inputs: Iterable[Any], messages: Iterable[Any]) -> float | None:
    """Topographic similarity, or None where it is undefined.

    `inputs` has a row of attribute values per example, and `messages` a sequence of symbols.
    Values and symbols may be numbers or text, and messages may differ in length.
    """
    return measure("topsim", Language.encode(inputs, messages))


def posdis(inputs: Iterable[Any], messages: Iterable[Any]) -> float | None:
    """Positional disentanglement, or None where it is undefined. Arguments as for `topsim`."""
    return measure("posdis", Language.encode(inputs, messages))


def bosdis(inputs: Iterable[Any], messages: Iterable[Any]) -> float | None:
    """Bag-of-symbols disentanglement, or None where it is undefined. Arguments as for `topsim`."""
    return measure("bosdis", Language.encode(inputs, messages))


def load_results(outputs: PathLike = "outputs") -> "pandas.DataFrame":
    """One row per run, with the columns of `lewis-hydra results --format csv`."""
    try:
        import pandas
    except ImportError:
        raise UserError("load_results needs pandas: pip install pandas") from None
    rows = result_rows(Store.existing(outputs))
    return pandas.DataFrame(rows, columns=all_columns(rows))


class Run:
    """A finished run. Get one from `load_run` or `train`."""

    def __init__(self, store: Store, folder: RunFolder, *, trust_code: bool) -> None:
        result = folder.result()
        if result is None:
            raise UserError(f"run {folder.run_id} has not finished")
        self._store, self._folder, self._trust_code = store, folder, trust_code
        self._config = folder.config()
        self.id: str = folder.run_id
        self.path: Path = folder.path
        self.config: dict[str, Any] = folder.frozen()["config"]
        self.result: dict[str, Any] = result
        self.history: list[dict[str, Any]] = folder.history()

    def __repr__(self) -> str:
        return f"<Run {self.path.name}>"

    def speak(self, inputs: ArrayLike) -> NDArray[np.int64]:
        """Sender's greedy messages: [..., i_att] attribute values -> [..., c_len] symbols."""
        game = self._config.game
        return self._play("speak", inputs, game.i_att, game.i_val)

    def listen(self, messages: ArrayLike) -> NDArray[np.int64]:
        """Receiver's greedy guesses: [..., c_len] symbols -> [..., i_att] attribute values."""
        channel = self._config.channel
        return self._play("listen", messages, channel.c_len, channel.c_voc)

    def _play(self, act: str, given: ArrayLike, width: int, below: int) -> NDArray[np.int64]:
        import torch

        array = np.asarray(given)
        fits = array.shape[-1:] == (width,) and array.size and array.dtype.kind in "iu"
        if not fits or array.min() < 0 or array.max() >= below:
            raise UserError(f"{act} takes rows of {width} whole numbers from 0 to {below - 1}")
        rows = torch.tensor(array.reshape(-1, width).astype(np.int64))
        answers = torch.cat([getattr(self._game, act)(part) for part in rows.split(4096)])
        return answers.numpy().reshape(*array.shape[:-1], -1)

    @cached_property
    def _game(self) -> "ReferenceGame":
        from lewis_hydra.runner.assembly import restore_game

        if self._config.agent.custom and not self._trust_code:
            raise UserError(
                f"the agents of run {self.id} are code stored in {self._store.code}: "
                "pass trust_code=True to run it"
            )
        return restore_game(self._config, self._folder, self._store)


def load_run(run_id: str, outputs: PathLike = "outputs", *, trust_code: bool = False) -> Run:
    """Open a finished run by its id, or the start of it.

    A run with a user's own agents can speak and listen only with `trust_code`, since that
    executes the source stored with it.
    """
    store = Store.existing(outputs)
    return Run(store, store.find(run_id), trust_code=trust_code)


def train(*overrides: str, config_dir: PathLike | None = None) -> Run:
    """Train one run in this process, given the words that `launch.py` would take.

    A run that is done is returned at once, and one that was interrupted is resumed.
    """
    from lewis_hydra.runner.attempt import attempt
    from lewis_hydra.runner.preflight import try_own_code
    from lewis_hydra.sweep.composition import compose
    from lewis_hydra.sweep.plan import enqueue, make_plan
    from lewis_hydra.sweep.slots import available_cores
    from lewis_hydra.user_code import code_folders

    given = [] if config_dir is None else [Path(config_dir).resolve()]
    config, outputs = compose(overrides, *given)
    store = Store.at(outputs)
    plan = make_plan([config], store, code_folders(given))
    (run,) = plan.runs
    if run.reason is not None:
        raise UserError(run.reason)
    if run.state != "done":
        plan.prepare()
        try_own_code([run.config], store)
        owner = Owner.new(store)
        try:
            with heartbeat(owner):
                enqueue([run], owner, Census(store))
                state = attempt(run.folder, owner, available_cores(), lambda *_: True)
        finally:
            owner.retire()
        if state == "failed":
            reason = latest_claim(run.folder).record.get("reason")
            raise UserError(f"the run failed: {reason} (see {run.folder.traceback_file})")
        if run.folder.result() is None:
            raise UserError(f"run {run.folder.run_id} is being trained by another launch")
    return Run(store, run.folder, trust_code=True)
