"""Train runs from Python."""

import os
import signal
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lewis_hydra.api.results import results_frame
from lewis_hydra.api.runs import PathLike, Run
from lewis_hydra.errors import UserError
from lewis_hydra.launching.backends import InProcessBackend, Stopped
from lewis_hydra.launching.hydra.command import Command, hydra_options, words_of
from lewis_hydra.launching.launch import launch as launch_command
from lewis_hydra.launching.launch import planned_row
from lewis_hydra.streams import say

if TYPE_CHECKING:
    import pandas

__all__ = ["launch", "train"]

Overrides = str | Sequence[str] | Mapping[str, Any]


def train(*overrides: Overrides, config_dir: PathLike | None = None) -> Run:
    """Train one run in this process, and return it as a `Run`.

    It takes the words of `lewis-hydra launch`, such as `"game.i_val=4"`, or a dictionary of keys.
    `config_dir` is that command's `--config-dir`. A run that is done is returned at once, and one
    that was interrupted is resumed. Sweeps, `dry_run` and launchers are refused.

    Your own classes must be in a file. In a notebook, begin their cell with `%%writefile
    my_code.py`, and name `my_code.MyClass`.
    """
    outcome = launch_command(_command("train", overrides, config_dir), InProcessBackend)
    folder = outcome.runs[0].folder
    (row,) = outcome.rows or []
    if row["status"] == "failed":
        trace = f" (see {folder.traceback_file})" if folder.traceback_file.exists() else ""
        raise UserError(f"the run failed: {row['reason']}{trace}")
    if row["status"] != "done":
        raise UserError(f"run {folder.run_id} is being trained by another launch")
    return Run(outcome.store, folder, trust_code=True)


def launch(*overrides: Overrides, config_dir: PathLike | None = None) -> "pandas.DataFrame":
    """Train a sweep, and return a DataFrame with a row for each run.

    It takes the words of `lewis-hydra launch -m`, or a dictionary of keys. As in an experiment's
    grid, the dictionary's lists are swept, and so are ranges, tuples and arrays:
    `launch({"channel.noise": [0, 0.1], "seed": range(5)})`. The DataFrame is like that of
    `load_results`, and its `attrs["sweep"]` is the sweep's name.

    A run that fails raises nothing: its row has the `status` failed, and a `reason`. With
    `dry_run=true`, the rows are the plan. With `hydra/launcher=slurm`, it returns at once, with the
    runs queued. Interrupting a notebook's cell saves its runs, and running it again continues them.
    """
    try:
        outcome = launch_command(_command("launch", overrides, config_dir)._replace(multirun=True))
    except Stopped as stop:
        if stop.signal != signal.SIGINT:  # now that the runs are saved, let it have its effect
            signal.raise_signal(stop.signal)
        raise
    for line in outcome.lines:
        say(line)
    table = results_frame(outcome.rows or list(map(planned_row, outcome.runs)), outcome.store)
    table.attrs["sweep"] = outcome.name
    return table


def _command(function: str, given: Sequence[Any], config_dir: PathLike | None) -> Command:
    words: list[Any] = []
    for item in given:
        if isinstance(item, Mapping):
            words += words_of(item)
        else:
            words += item if isinstance(item, list | tuple) else [item]
    for word in words:
        if not isinstance(word, str):
            raise UserError(f'{function} takes overrides such as "game.i_val=4", not {word!r}')
        if word.startswith("-") and word not in ("-m", "--multirun"):
            raise UserError(f"{function} takes overrides and config_dir=FOLDER, but not {word}")
    arguments = list(map(repr, words))
    options = hydra_options(words)
    if config_dir is not None:
        options.config_dir = os.fspath(config_dir)
        arguments.append(f"config_dir={options.config_dir!r}")
    return Command.of(options, f"lewis_hydra.{function}({', '.join(arguments)})")
