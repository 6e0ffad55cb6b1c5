"""A bounded pool of workers, which outlives any of them."""

import logging
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import wait

from lewis_hydra.store import RunFolder
from lewis_hydra.store.claims import take
from lewis_hydra.store.owners import Owner, heartbeat
from lewis_hydra.sweep.signals import holding_stop_signals
from lewis_hydra.sweep.slots import Slot
from lewis_hydra.sweep.worker import Ended, Stepped, Warned, serve

log = logging.getLogger(__name__)

Observer = Callable[[RunFolder, Stepped | Ended], None]


class _Worker:
    def __init__(self, owner: Owner, slot: Slot) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, owner, slot, os.getpid()))
        resource_tracker.ensure_running()  # starting it would unblock the signals below
        with holding_stop_signals():
            self.process.start()
        theirs.close()
        self.slot = slot
        self.folder: RunFolder | None = None

    def assign(self, folder: RunFolder) -> None:
        self.folder = folder
        with suppress(OSError):  # if it has died, `receive` says so
            self.pipe.send(folder)

    def receive(self) -> Stepped | Ended | Warned | None:
        """None if the worker has died."""
        try:
            message: Stepped | Ended | Warned | None = (
                self.pipe.recv() if self.pipe.poll() else None
            )
        except (EOFError, OSError):
            return None
        return message

    def close(self) -> None:
        self.pipe.close()
        self.process.join()


class Pool:
    def __init__(self, owner: Owner, slots: list[Slot], observer: Observer) -> None:
        self.owner, self.free, self.observer = owner, list(slots), observer
        self.workers: list[_Worker] = []
        self.warnings: set[str] = set()
        self.states: dict[RunFolder, str] = {}

    def run(self, folders: list[RunFolder], signals: list[int]) -> dict[RunFolder, str]:
        """Each run's state, once all have ended or a signal has stopped those under way."""
        self.states = dict.fromkeys(folders, "queued")
        waiting, handled = deque(folders), 0
        try:
            with heartbeat(self.owner):
                while True:
                    if len(signals) > handled:
                        handled = len(signals)
                        waiting.clear()
                        self._stop(at_once=signals.count(signal.SIGINT) > 1)
                    self._hand_out(waiting)
                    if all(worker.folder is None for worker in self.workers):
                        return self.states
                    self._listen()
        finally:
            self._stop(at_once=False)
            for worker in self.workers:
                worker.close()

    def _hand_out(self, waiting: deque[RunFolder]) -> None:
        idle = [worker for worker in self.workers if worker.folder is None]
        while waiting and (idle or self.free):
            if not idle:
                self.workers.append(_Worker(self.owner, self.free.pop(0)))
            (idle.pop() if idle else self.workers[-1]).assign(waiting.popleft())

    def _listen(self) -> None:
        busy = [worker for worker in self.workers if worker.folder is not None]
        ready = wait([worker.pipe for worker in busy], timeout=0.2)
        for worker in busy:
            if worker.pipe in ready or not worker.process.is_alive():
                self._handle(worker, worker.receive())

    def _handle(self, worker: _Worker, message: Stepped | Ended | Warned | None) -> None:
        folder = worker.folder
        assert folder is not None
        if isinstance(message, Warned):
            if message.message not in self.warnings:
                self.warnings.add(message.message)
                log.warning("%s", message.message)
            return
        if message is None or message == Ended("queued"):
            worker.close()
            self.workers.remove(worker)
            self.free.append(worker.slot)
            message = message or Ended(self._record_death(folder, worker.process.exitcode))
        if isinstance(message, Ended):
            self.states[folder], worker.folder = message.state, None
        self.observer(folder, message)

    def _record_death(self, folder: RunFolder, exit_code: int | None) -> str:
        killed = exit_code == -signal.SIGKILL
        state = "interrupted" if killed else "failed"
        reason = "was killed (out of memory?)" if killed else f"crashed with status {exit_code}"
        with suppress(OSError):
            if claim := take(folder, self.owner):
                claim.update(state=state, reason=f"its worker {reason}")
        return state if folder.result() is None else "done"

    def _stop(self, *, at_once: bool) -> None:
        for worker in self.workers:
            if at_once:
                worker.process.kill()
            else:
                worker.process.terminate()
