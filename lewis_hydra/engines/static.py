"""The GPU engine: the reference's step on fixed shapes and addresses, replayed as a CUDA graph."""

import gc
import logging
from collections.abc import Callable

import torch
from torch import Tensor

from lewis_hydra.engines.reference import ReferenceEngine
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.population import Turn
from lewis_hydra.training.step import Learn, Step

log = logging.getLogger(__name__)

WARM_UP_STEPS = 3
Replay = Callable[[], None]


class StaticEngine(ReferenceEngine):
    """The engine of `training.path=static`, which spares a GPU the wait for Python."""

    def prepare(self, step: Step, rows: int, state: list[Tensor]) -> Learn:
        return StaticStep(super().prepare(step, rows, state), rows, state)


class StaticStep:
    """Copies each batch into fixed buffers, and replays the step that it recorded for that turn."""

    def __init__(self, learn: Learn, rows: int, state: list[Tensor]) -> None:
        self.learn = learn
        self.rows = rows
        self.state = state
        self.buffers: Batch | None = None
        self.replays: dict[Turn, Replay] = {}
        self.graphs: Graphs | None = None
        self.failure: str | None = None  # why steps run eagerly after all

    def __call__(self, turn: Turn, batch: Batch) -> None:
        if self.buffers is None:
            copies = batch.trial.copies
            self.buffers = batch.map(lambda t: t.new_zeros((self.rows, *t.shape[1:])), copies)
        # A short batch leaves older rows behind it, which a weight of 0 takes out of the loss.
        rows = len(batch.items)
        for buffer, values in zip(self.buffers.tensors(), batch.tensors(), strict=True):
            buffer[:rows] = values
        if rows < self.rows:
            self.buffers.weight[rows:].zero_()
        if turn not in self.replays and self.failure is None:
            self._try_capture(turn, self.buffers)
        if turn in self.replays:
            self.replays[turn]()
        else:
            self.learn(turn, self.buffers)

    def _try_capture(self, turn: Turn, buffers: Batch) -> None:
        """Record this turn's step as a graph. That takes real steps, which are then undone."""
        self.graphs = self.graphs or graphs_on(buffers.items.device)
        if self.graphs is None:
            return
        before = [tensor.clone() for tensor in self.state]
        try:
            self.replays[turn] = self.graphs.capture(lambda: self.learn(turn, buffers))
        except RuntimeError as error:
            self.failure = f"CUDA graph capture failed: {error}"
            log.warning("%s. Steps run eagerly, and so more slowly", self.failure.strip())
            # Freeing the failed graph frees cuBLAS's workspace, which the others share.
            self.replays.clear()
        finally:
            for tensor, saved in zip(self.state, before, strict=True):
                tensor.copy_(saved)


class Graphs:
    """Captures CUDA graphs that share one pool of memory, and so must be freed together.

    Sharing is safe since they never run at once, and a step leaves nothing in the pool.
    """

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.pool = torch.cuda.graph_pool_handle()

    def capture(self, step: Callable[[], None]) -> Replay:
        gc.collect()  # freeing an older run's graph in the middle of a capture would spoil it
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        before = generator.clone_state()
        main = torch.cuda.current_stream()
        try:
            # Libraries allocate and tune on first use, which must not be recorded.
            self.stream.wait_stream(main)
            with torch.cuda.stream(self.stream):
                for _ in range(WARM_UP_STEPS):
                    step()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self.pool, self.stream):
                step()
        except RuntimeError:
            # In older releases of torch, the state would go on believing that it is being captured.
            generator.graphsafe_set_state(before.clone_state())
            raise
        finally:
            torch.cuda.set_stream(main)  # a failed capture can leave the other stream current
            main.wait_stream(self.stream)
            generator.set_state(before.get_state())
        return graph.replay


def graphs_on(device: torch.device) -> Graphs | None:
    """Make what captures graphs on this device, or return None if it has none."""
    return Graphs(device) if device.type == "cuda" else None
