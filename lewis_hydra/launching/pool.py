"""Train runs in a pool of worker processes, each of which takes one run after another.

The pool outlives any of its workers. Only a worker imports torch.
"""

import errno
import logging
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from types import FrameType
from typing import NamedTuple, NoReturn, cast

import psutil

from lewis_hydra.launching.slots import WorkerSlot
from lewis_hydra.store import RunFolder
from lewis_hydra.store.claims import latest_claim, reserve, take
from lewis_hydra.store.owners import LiveOwners, Owner
from lewis_hydra.streams import prepare_streams
from lewis_hydra.tables import plural
from lewis_hydra.user_code.debugging import without_a_prompt

log = logging.getLogger(__name__)

# Ctrl-C; a closed terminal; scancel and preemption; SLURM's warning of the time limit.
STOP_SIGNALS = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR2)
# A worker that takes longer to stop is killed. SLURM's own limit is 30 s by default.
STOP_SECONDS = 20
REPORT_SECONDS = 0.5
_GPU_ERROR = re.compile(r"cuda|cublas|cudnn|gpu|worker crashed", re.I)  # in a failure's reason
_FULL_DISK = re.compile(rf"\[Errno ({errno.ENOSPC}|{errno.EDQUOT})\]")
_NO_ROOM = re.compile(r"out of memory|busy or unavailable|alloc_failed|not_initialized", re.I)


class Stepped(NamedTuple):
    """A worker's report of how far its run is."""

    step: int
    train_acc: float | None


class Ended(NamedTuple):
    """A worker's report of the state in which it left its run."""

    state: str
    ends_worker: bool = False


class Warned(NamedTuple):
    """A warning that a worker logged."""

    message: str


Report = Stepped | Ended | Warned
Observer = Callable[[RunFolder, Stepped | Ended], None]


class Pool:
    """Hands runs to workers, one for each slot, and replaces any worker that dies."""

    def __init__(self, owner: Owner, slots: list[WorkerSlot], observer: Observer) -> None:
        self.owner = owner
        self.free = list(slots)
        self.observer = observer
        self.workers: list[_Worker] = []
        self.busy: dict[_Worker, RunFolder] = {}
        self.sharing: set[_Worker] = set()  # those whose run began on a GPU with several slots
        self.warnings: set[str] = set()
        self.states: dict[RunFolder, str] = {}
        self.waiting: deque[RunFolder] = deque()
        self.gpus = {slot.gpu for slot in slots if slot.gpu}
        self.set_aside: dict[RunFolder, str] = {}  # the GPU that failed each of these runs

    def run(self, folders: list[RunFolder], signals: list[int]) -> dict[RunFolder, str]:
        """Train the runs until all end or a signal stops them, and return each one's state."""
        self.states = dict.fromkeys(folders, "queued")
        self.waiting = deque(folders)
        deadline = math.inf
        try:
            while True:
                if not signals:
                    self._hand_out()
                elif deadline == math.inf:
                    deadline = self._ask_to_stop()
                    hint = " (Ctrl-C again does not wait)" if signal.SIGINT in signals else ""
                    log.warning("stopping: runs have %s s to save%s", STOP_SECONDS, hint)
                if not self.busy:
                    return self.states
                self._listen()
                if signals.count(signal.SIGINT) > 1 or time.monotonic() > deadline:
                    self._kill_busy()
        finally:
            deadline = self._ask_to_stop()
            for worker in list(self.workers):
                self._retire(worker, deadline)

    def _hand_out(self) -> None:
        """Give the waiting runs to the workers that are idle, and then to new ones."""
        faulty = self.set_aside.values()
        for worker in self.workers:
            if self.waiting and worker not in self.busy and worker.slot.gpu not in faulty:
                self._assign(worker)
        for slot in [slot for slot in self.free if slot.gpu not in faulty][: len(self.waiting)]:
            self.free.remove(slot)
            self.workers.append(_Worker(slot))
            self._assign(self.workers[-1])

    def _assign(self, worker: "_Worker") -> None:
        self.busy[worker] = self.waiting.popleft()
        self.sharing.discard(worker)
        if self._count(worker.slot) > 1:
            self.sharing.add(worker)
        worker.assign(self.owner, self.busy[worker])

    def _listen(self) -> None:
        ready = wait([worker.pipe for worker in self.busy], timeout=0.2)
        for worker in list(self.busy):
            if worker.pipe in ready or worker.process.poll() is not None:
                self._handle(worker, worker.receive())

    def _handle(self, worker: "_Worker", message: Report | None) -> None:
        if isinstance(message, Stepped):
            self.observer(self.busy[worker], message)
        elif isinstance(message, Warned):
            if message.message not in self.warnings:
                self.warnings.add(message.message)
                log.warning("%s", message.message)
        elif message is not None:
            if message.ends_worker:
                self._retire(worker, time.monotonic() + STOP_SECONDS)
            self._end(worker, message.state)
        else:
            self._retire(worker, time.monotonic() + STOP_SECONDS)
            if (status := worker.process.returncode) == -signal.SIGKILL:
                self._record_death(worker, "interrupted", "was killed (out of memory?)")
            else:
                self._record_death(worker, "failed", f"crashed with status {status}")

    def _end(self, worker: "_Worker", state: str) -> None:
        folder = self.busy.pop(worker)
        reason = ""
        if state == "failed":
            reason = latest_claim(folder).record.get("reason") or ""
        if self.waiting and _FULL_DISK.search(reason):  # or each would train, only to be lost
            log.warning("the disk is full, so %s will not start", plural(len(self.waiting), "run"))
            self.waiting.clear()
        if reason and worker.slot.gpu:
            if self._try_with_fewer_workers(worker, folder, reason):
                return
            if self._try_another_gpu(folder, worker.slot.gpu, reason):
                return
        self.states[folder] = state
        self.observer(folder, Ended(state))

    def _try_with_fewer_workers(self, worker: "_Worker", folder: RunFolder, reason: str) -> bool:
        """Queue a run again if other workers left it no room on its GPU, and return whether so.

        The GPU then goes on without this worker, unless it is the last.
        """
        if not (worker in self.sharing and _NO_ROOM.search(reason) and self._queue_again(folder)):
            return False
        if worker in self.workers:
            self._retire(worker, time.monotonic() + STOP_SECONDS)
        if others := self._count(worker.slot) - 1:
            self.free.remove(worker.slot)
            left = plural(others, "worker")
            log.warning("GPU %s is full or exclusive, and goes on with %s", worker.slot.gpu, left)
        return True

    def _count(self, slot: WorkerSlot) -> int:
        """Count the slots like this one, whether or not they have a worker."""
        return [*self.free, *(worker.slot for worker in self.workers)].count(slot)

    def _queue_again(self, folder: RunFolder) -> bool:
        if not reserve(folder, self.owner, LiveOwners(self.owner.store)):
            return False
        self.waiting.appendleft(folder)
        return True

    def _try_another_gpu(self, folder: RunFolder, gpu: str, reason: str) -> bool:
        """Queue a run again if its GPU may be at fault, and return whether so.

        That GPU gets no more runs, unless this one fails on another GPU too.
        """
        if not _GPU_ERROR.search(reason):
            return False
        if self.set_aside.pop(folder, None):
            return False
        if not self.gpus - {gpu, *self.set_aside.values()}:
            return False
        if not self._queue_again(folder):
            return False
        log.warning("GPU %s is set aside, and run %s tries another: %s", gpu, folder.run_id, reason)
        self.set_aside[folder] = gpu
        return True

    def _record_death(self, worker: "_Worker", state: str, cause: str) -> None:
        folder = self.busy[worker]
        with suppress(OSError):
            if claim := take(folder, self.owner):
                claim.update(state=state, reason=f"its worker {cause}")
        self._end(worker, state if folder.result() is None else "done")

    def _ask_to_stop(self) -> float:
        """Tell every worker to save and exit, and return the time by which it must have."""
        for worker in self.workers:
            worker.process.terminate()
        return time.monotonic() + STOP_SECONDS

    def _kill_busy(self) -> None:
        for worker, folder in list(self.busy.items()):
            log.warning(
                "run %s had not saved, and was killed: it continues from its last checkpoint",
                folder.run_id,
            )
            self._retire(worker, deadline=0)
            self._record_death(worker, "interrupted", "did not stop in time, and was killed")

    def _retire(self, worker: "_Worker", deadline: float) -> None:
        worker.close(deadline)
        self.workers.remove(worker)
        self.free.append(worker.slot)


class _Worker:
    """The pool's handle on a worker process, which runs `serve`."""

    def __init__(self, slot: WorkerSlot) -> None:
        self.pipe, theirs = Pipe()
        call = f"serve({theirs.fileno()}, {os.getpid()}, {STOP_SECONDS})"
        with theirs, _holding_stop_signals():
            statement = f"from {__name__} import serve; {call}"
            self.process = _start_python(statement, slot, theirs.fileno())
        self.slot = slot

    def assign(self, owner: Owner, folder: RunFolder) -> None:
        with suppress(OSError):  # if it has died, `receive` says so
            self.pipe.send((owner, folder))

    def receive(self) -> Report | None:
        """Read the worker's next report. None if the worker has died."""
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return cast(Report, self.pipe.recv())
        return None

    def close(self, deadline: float) -> None:
        self.pipe.close()
        try:
            self.process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.process.kill()
            with suppress(subprocess.TimeoutExpired):  # stuck in a driver, it does not even die
                self.process.wait(2)


def _start_python(statement: str, slot: WorkerSlot, descriptor: int) -> "subprocess.Popen[bytes]":
    """Run a statement in a new interpreter that has our import path.

    CUDA does not survive a fork, and multiprocessing's spawn would run the user's script again.
    """
    environment = os.environ | slot.environment
    environment.pop("WANDB_SERVICE", None)  # that of a W&B run in the user's own process
    code = f"import sys; sys.path[:] = sys.argv[1:]; {statement}"
    return subprocess.Popen(
        [sys.executable, "-uc", code, *map(str, sys.path)],
        env=environment,
        pass_fds=[descriptor],
        stdin=subprocess.DEVNULL,
        stdout=2,  # whatever a user's agent prints is not data
    )


def serve(descriptor: int, launcher: int, patience: float) -> NoReturn:
    """Be a worker: take runs from the pipe and train them, until the pool closes it."""
    worker = os.getpid()
    pipe = Connection(descriptor)
    guard = os.fork() or _guard(worker, launcher, pipe, patience)
    os.set_inheritable(descriptor, False)
    prepare_streams()
    sys.stdout = sys.stderr
    forward = _WarningForwarder(pipe)
    logging.getLogger("lewis_hydra").addHandler(forward)
    with catching_stop_signals() as signals, without_a_prompt():
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        from lewis_hydra.runner.attempt import attempt

        reported_at = 0.0

        def watch(step: int, train_acc: float | None) -> bool:
            nonlocal reported_at
            if (now := time.monotonic()) - reported_at > REPORT_SECONDS:
                reported_at = now
                forward.send(Stepped(step, train_acc))
            return not signals and os.getppid() == launcher

        with suppress(EOFError, ConnectionError):
            while True:
                owner, folder = pipe.recv()
                try:
                    state = "queued" if signals else attempt(folder, owner, watch)
                except OSError as error:  # not even its claim could be written
                    log.warning("runs cannot start in %s: %s", owner.store.root, error.strerror)
                    state = "interrupted"
                # A failure may have broken the process: after some errors, CUDA never works again.
                last = state == "queued" or (state == "failed" and folder.path.exists())
                forward.send(Ended(state, ends_worker=last))
                if last:
                    break
        os.kill(guard, signal.SIGKILL)
        os.waitpid(guard, 0)
        os._exit(0)  # W&B's exit hooks would wait for a dead server


def _guard(worker: int, launcher: int, pipe: Connection, patience: float) -> NoReturn:
    """Kill a worker that outlives its launcher for longer than it takes to save.

    This is a process and not a thread, because stuck code may hold the interpreter's lock.
    """
    pipe.close()
    os.closerange(0, 3)
    orphaned_for = 0.0
    with suppress(psutil.Error, OSError):
        while os.getppid() == worker:
            if psutil.Process(worker).ppid() != launcher:
                orphaned_for += REPORT_SECONDS
            if orphaned_for > patience:
                os.kill(worker, signal.SIGKILL)
            time.sleep(REPORT_SECONDS)
    os._exit(0)


class _WarningForwarder(logging.Handler):
    """Sends warnings to the launcher, which prints each once, and clear of its progress bar."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__(logging.WARNING)
        self.pipe = pipe

    def send(self, message: Report) -> None:
        self.acquire()  # W&B's thread logs too
        with suppress(OSError):
            self.pipe.send(message)
        self.release()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Warned(record.getMessage()))


@contextmanager
def catching_stop_signals() -> Iterator[list[int]]:
    """Turn the signals that would end this process into a list that is read between steps.

    Only the main thread receives any.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, _frame: FrameType | None) -> None:
        received.append(number)

    # Under nohup, a closed terminal is to be ignored.
    ignored = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [n for n in STOP_SIGNALS if not (ignored and n == signal.SIGHUP)]
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)  # None: not set from Python


@contextmanager
def _holding_stop_signals() -> Iterator[None]:
    """Block the stop signals, so that a process started here gets them only once it is ready."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
