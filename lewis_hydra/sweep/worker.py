"""A process that trains one run after another. Only here does a sweep import torch."""

import logging
import os
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from lewis_hydra.store import RunFolder
from lewis_hydra.store.owners import Owner
from lewis_hydra.sweep.signals import accept_stop_signals, catching_stop_signals
from lewis_hydra.sweep.slots import Slot

REPORT_SECONDS = 0.5


class Stepped(NamedTuple):
    step: int
    train_acc: float | None


class Ended(NamedTuple):
    state: str


class Warned(NamedTuple):
    message: str


class _Forward(logging.Handler):
    """The parent prints warnings: once each, and clear of its progress bars."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__(logging.WARNING)
        self.pipe = pipe

    def send(self, message: Stepped | Ended | Warned) -> None:
        self.acquire()  # W&B's thread logs too
        with suppress(OSError):
            self.pipe.send(message)
        self.release()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Warned(record.getMessage()))


def serve(pipe: Connection, owner: Owner, slot: Slot, parent: int) -> None:
    if slot.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = slot.gpu
    os.dup2(2, 1)  # whatever a user's agent prints is not data
    forward = _Forward(pipe)
    logging.getLogger("lewis_hydra").addHandler(forward)
    with catching_stop_signals() as signals:
        accept_stop_signals()
        from lewis_hydra.runner.attempt import attempt

        reported_at = 0.0

        def watch(step: int, train_acc: float | None) -> bool:
            nonlocal reported_at
            if (now := time.monotonic()) - reported_at > REPORT_SECONDS:
                reported_at = now
                forward.send(Stepped(step, train_acc))
            return not signals and os.getppid() == parent

        with suppress(EOFError, ConnectionError):
            while isinstance(folder := pipe.recv(), RunFolder):
                state = "queued" if signals else attempt(folder, owner, slot.cores, watch)
                forward.send(Ended(state))
                if state == "queued":
                    break
        os._exit(0)  # W&B's exit hooks would wait for a dead server
