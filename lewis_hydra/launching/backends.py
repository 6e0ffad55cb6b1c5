"""Train a plan: in workers on this machine, in this process, or on SLURM."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import metadata

from lewis_hydra.errors import UserError
from lewis_hydra.launching.cost import is_users_game, seconds_of
from lewis_hydra.launching.hydra.composition import Composer
from lewis_hydra.launching.memory import Limit, check_memory, check_this_machine
from lewis_hydra.launching.order import LONG_SECONDS, ending_times, training_order
from lewis_hydra.launching.plan import Plan, PlannedRun, enqueue
from lewis_hydra.launching.pool import Pool, catching_stop_signals
from lewis_hydra.launching.printing import duration
from lewis_hydra.launching.progress import showing_progress
from lewis_hydra.launching.slots import (
    WorkerSlot,
    available_cores,
    may_use_gpu,
    most_threads,
    slots_for,
    visible_gpus,
)
from lewis_hydra.launching.slurm import sbatch
from lewis_hydra.launching.slurm.request import JobRequest, job_request
from lewis_hydra.store import Store
from lewis_hydra.store.claims import LIVE, run_state
from lewis_hydra.store.owners import LiveOwners, holding
from lewis_hydra.streams import say
from lewis_hydra.tables import plural

log = logging.getLogger(__name__)

_SLOW_SECONDS = 120  # from which the plan points to a quicker recipe
_SECONDS_TO_START = 4
_POLL_SECONDS = 3


class Stopped(KeyboardInterrupt):
    """A signal ended the launch."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal


class Backend(ABC):
    """Trains a launch's runs somewhere, and says beforehand where that will be."""

    waits = False  # whether the launch waits for all its runs, even those that another one trains

    def __init__(self, composer: Composer) -> None:
        self.keys = composer.launch_keys
        self.workers = self.keys["workers"]

    @abstractmethod
    def offers_a_choice_of_device(self) -> bool:
        """Return whether there are GPUs, which the user has not asked for."""

    @abstractmethod
    def uses_gpus(self, plan: Plan) -> bool: ...

    @abstractmethod
    def describe(self, plan: Plan) -> Iterator[str]:
        """Yield the plan's lines on where it will train, or refuse before anything is written."""

    @abstractmethod
    def train(self, plan: Plan) -> None: ...

    def say(self, line: str) -> None:
        """Print a line of the plan, to standard output if the plan is all that was asked for."""
        (print if self.keys["dry_run"] else say)(line)

    def _refuse(self, error: UserError) -> None:
        """Raise an error about this machine, or in a dry run only warn of it."""
        if not self.keys["dry_run"]:
            raise error
        log.warning("%s", error)  # a cluster's launch is often tried on a laptop first

    def _check_torch_has_cuda(self) -> None:
        if not _torch_has_cuda():
            advice = "install another build (see docs/guide/cluster.md), or add device=cpu"
            self._refuse(UserError(f"these runs are to use a GPU, but torch has no CUDA: {advice}"))


def _torch_has_cuda() -> bool:
    return not metadata.version("torch").endswith("+cpu")


def choose_backend(composer: Composer) -> Backend:
    """Pick SLURM or this machine, as `hydra/launcher` says."""
    keys = composer.launch_keys
    if request := job_request(keys["launcher"], keys["workers"], Store.at(keys["outputs"])):
        return SlurmBackend(composer, request)
    for word in composer.command.overrides:
        if word.lstrip("+").startswith("hydra.launcher."):
            log.warning("%s has no effect: it needs hydra/launcher=slurm", word.partition("=")[0])
    return LocalBackend(composer)


def same_command(redo: bool) -> str:
    """Begin the advice on how to resume. With `redo=true`, finished runs would train again."""
    return "The same command, without redo=true," if redo else "The same command"


class LocalBackend(Backend):
    """Trains in a pool of worker processes on this machine."""

    def offers_a_choice_of_device(self) -> bool:
        return bool(visible_gpus())

    def uses_gpus(self, plan: Plan) -> bool:
        return bool(slots_for(1, [run.config for run in plan.to_run])[0].gpu)

    def describe(self, plan: Plan) -> Iterator[str]:
        configs = [run.config for run in plan.to_run]
        slots = slots_for(self.workers, configs)
        gpus = {slot.gpu for slot in slots if slot.gpu}
        check_this_machine(configs, len(slots), gpu=bool(gpus))
        workers = plural(len(slots), "worker")
        if gpus:
            yield f"{workers} on {plural(len(gpus), 'GPU')}"
            if visible_gpus():  # or another build of torch would not help
                self._check_torch_has_cuda()
            return
        cores = min(available_cores(), len(slots) * most_threads(configs))
        seconds = seconds_of(_in_order(plan.to_run, slots))
        crowding = max(1, len(slots) / cores)
        endings = [_SECONDS_TO_START + crowding * end for end in ending_times(seconds, len(slots))]
        up_to = "up to " if any(map(is_users_game, configs)) else ""
        estimate = f"very roughly {up_to}{duration(max(endings))}"
        if max(endings) > max(LONG_SECONDS, 2 * min(endings)):
            estimate += f", with the first results in {duration(min(endings))}"
        yield f"{workers} on {plural(cores, 'CPU core')}: {estimate}"
        if max(endings) > _SLOW_SECONDS and any(config.recipe == "paper" for config in configs):
            yield (
                "recipe=paper is slow on CPUs. recipe=faithful plays the same game far sooner, "
                "and hydra/launcher=slurm sends the runs to a cluster's GPUs."
            )

    def train(self, plan: Plan) -> None:
        slots = slots_for(self.workers, [run.config for run in plan.to_run])
        with holding(plan.store) as owner:
            runs = _in_order(enqueue(plan.to_run, owner, LiveOwners(plan.store)), slots)
            with (
                catching_stop_signals() as signals,
                showing_progress(plan, runs, len(slots)) as show,
            ):
                states = Pool(owner, slots, show).run([run.folder for run in runs], signals)
        if signals:
            saved = "" if "interrupted" in states.values() else " and saved"
            advice = f"{same_command(self.keys['redo'])} continues the runs"
            raise Stopped(signals[0], f"Stopped{saved}. {advice}.")


def _in_order(runs: list[PlannedRun], slots: list[WorkerSlot]) -> list[PlannedRun]:
    seconds = seconds_of(runs, gpu=bool(slots[0].gpu))
    return [runs[number] for number in training_order(seconds, len(slots))]


class InProcessBackend(LocalBackend):
    """Trains one run, quietly, in the caller's own process, for `lewis_hydra.train`."""

    def __init__(self, composer: Composer) -> None:
        super().__init__(composer)
        if sweep := composer.sweeps or (composer.multirun and "-m"):
            raise UserError(f"{sweep} is a sweep, and train makes one run: use lewis_hydra.launch")
        if self.keys["dry_run"]:
            raise UserError("train returns a finished run: for dry_run, use lewis_hydra.launch")
        if not self.keys["launcher"]["_target_"].endswith("BasicLauncher"):
            raise UserError(
                "train works in this process: for hydra/launcher, use lewis_hydra.launch"
            )

    def train(self, plan: Plan) -> None:
        from lewis_hydra.runner.attempt import attempt

        with holding(plan.store) as owner:
            for run in enqueue(plan.to_run, owner, LiveOwners(plan.store)):
                attempt(run.folder, owner, lambda *_: True)

    def say(self, line: str) -> None:
        pass


class SlurmBackend(Backend):
    """Packs the runs into SLURM jobs, and submits them."""

    def __init__(self, composer: Composer, request: JobRequest) -> None:
        super().__init__(composer)
        self.request = request
        self.waits = request.keys.wait
        self._keeps_unused_gpu = False

    def offers_a_choice_of_device(self) -> bool:
        if not (self.request.gpus_left_open and self.request.partition):
            return self.request.gpus_left_open
        # A site may keep a job without a GPU waiting for ever on a partition that has them.
        if self.request.keys.python or _torch_has_cuda():
            return False
        log.warning(
            "jobs on partition %s ask for a GPU, which this torch cannot use. Add device=cpu, or "
            "install another build (see docs/guide/cluster.md)",
            self.request.partition,
        )
        self._keeps_unused_gpu = True
        return True

    def describe(self, plan: Plan) -> Iterator[str]:
        from lewis_hydra.launching.slurm.submit import make_packs

        try:
            sbatch.require_slurm()
        except UserError as error:
            self._refuse(error)
        request = self._request_for(plan)
        if self.uses_gpus(plan) and not request.keys.python:
            self._check_torch_has_cuda()
        configs = [run.config for run in plan.to_run]
        asked = request.memory_bytes
        limit = Limit(asked, "each job asks for (hydra.launcher.mem_gb)") if asked else None
        check_memory(configs, self.workers or 1, limit, gpu=self.uses_gpus(plan))
        if self.keys["dry_run"]:
            jobs = len(make_packs(plan, request, request.keys.max_jobs))
            gpus = "with GPUs" if request.wants_gpu else "without GPUs"
            yield f"in {plural(jobs, 'SLURM job')}, {gpus}"
        yield f"each job asks SLURM for {request.describe()}"

    def train(self, plan: Plan) -> None:
        from lewis_hydra.launching.slurm.submit import submit

        for array, jobs, runs in submit(plan, self._request_for(plan)):
            say(f"submitted {plural(runs, 'run')} in {plural(jobs, 'job')}, as SLURM job {array}")

    def uses_gpus(self, plan: Plan) -> bool:
        return self.request.wants_gpu and any(may_use_gpu(run.config) for run in plan.to_run)

    def _request_for(self, plan: Plan) -> JobRequest:
        if self.uses_gpus(plan) or self._keeps_unused_gpu:
            return self.request
        return self.request.for_cpu_runs()


def wait_for(plan: Plan) -> None:
    """Wait until none of a plan's runs is queued or running, whichever launch trains them."""
    live = [run.folder for run in plan.runs]
    said = set()
    while True:
        live_owners = LiveOwners(plan.store, patient=True)
        live = [folder for folder in live if run_state(folder, live_owners) in LIVE]
        if not live:
            return
        for line in (f"waiting for {plural(len(live), 'run')}", *live_owners.why_waiting()):
            if line not in said:
                said.add(line)
                say(line)
        time.sleep(_POLL_SECONDS)
