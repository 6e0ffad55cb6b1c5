"""Hydra loads sweepers only from this namespace, and imports it into every Hydra program."""

from typing import Any

from hydra.plugins.sweeper import Sweeper


class LewisSweeper(Sweeper):
    def setup(self, **context: Any) -> None:
        self.context = context

    def sweep(self, arguments: list[str]) -> None:
        from lewis_hydra.cli.launch import multirun

        multirun(arguments, **self.context)
