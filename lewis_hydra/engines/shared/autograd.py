"""Players for the agents that no tree can stand in for, such as a user's own. They call them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.engines.shared.compiler import Floats, Indices, f32, kernel
from lewis_hydra.engines.shared.players import Gradients, array, backpropagate
from lewis_hydra.engines.shared.rows import compiled_cells
from lewis_hydra.engines.shared.scores import NO_D_LOG_PROBS, Distributions, score, score_backward
from lewis_hydra.engines.shared.softmax import sample, softmax
from lewis_hydra.engines.shared.tree import Passes, Workspace
from lewis_hydra.errors import UserError
from lewis_hydra.game.round import LOWEST_LOG_PROB, Play, Round
from lewis_hydra.game.states import last_state, recording_states
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.step import Step


@contextmanager
def _calling(agent: nn.Module, step: Step) -> Iterator[list[Tensor]]:
    """Prepare to call an agent, and collect its states if a method may ask for them."""
    with step.autocast(), compiled_cells():
        if not step.methods.objects:
            yield []
            return
        with recording_states(agent) as states:
            yield states


class AutogradSender:
    """Calls any Sender, with a `say` that samples and scores its symbols by kernels."""

    def __init__(self, agent: nn.Module, step: Step, space: Workspace) -> None:
        self.agent = agent
        self.step = step
        self.game = step.round
        self.channel = self.game.config.channel
        self.at = Distributions.of(self.channel.n_symbols, self.channel.c_voc, space)
        self.run = Passes()

    def speak(self, batch: Batch, scores: Floats) -> Indices:
        rows = len(batch.items)
        c_len = self.channel.c_len
        self.path = np.arange(c_len * rows).reshape(c_len, rows)
        self.said = np.empty((c_len, rows), np.int64)
        self.uniform = array(batch.sampling)
        self.logits: list[Tensor] = []
        self.last: Tensor | None = None
        with _calling(self.agent, self.step) as self.states:
            self.seen = self.game.inputs_of(batch.trial)
            self.agent(self.seen, self.say)
        if len(self.logits) < c_len:
            raise UserError(f"Sender called `say` {len(self.logits)} times, not c_len={c_len}")
        self.message = self.said.T.copy()
        if self.channel.variable:
            self.message = self.game.channel.symbols(torch.from_numpy(self.message)).numpy()
        self.run(score.py_func, self.at, 0, self.path.size, self.path, self.message, scores)
        return self.message

    def say(self, logits: Tensor) -> Tensor:
        position = len(self.logits)
        c_len, rows = self.path.shape
        shape = rows, self.channel.n_symbols
        if position == c_len or logits.shape != shape:
            raise UserError(
                f"`say` takes logits {list(shape)}, c_len={c_len} times, but call {position + 1} "
                f"brought {list(logits.shape)}"
            )
        self.logits.append(logits)
        symbols = np.zeros(shape, f32)
        nodes = self.path[position]
        arguments = nodes, self.uniform, position, self.said[position], symbols
        self.run(_draw, self.at, array(logits.float()), LOWEST_LOG_PROB, *arguments)
        return torch.from_numpy(symbols)

    def inputs(self) -> Tensor:
        return self.seen

    def speech(self) -> tuple[Indices, Floats]:
        return self.said.T, self.at.log_probs.take(self.path.T, axis=0)

    def state(self, play: Play) -> Floats:
        with torch.enable_grad():
            self.last = last_state(self.states, play.spoken, "Sender")
        return self.last.detach().numpy().copy()

    def backward(self, d_scores: Floats, gradients: Gradients) -> None:
        d_results = d_scores, gradients.get("log_probs", NO_D_LOG_PROBS)
        count = self.path.size
        self.run(score_backward.py_func, self.at, 0, count, self.path, self.message, *d_results)
        d_logits = self.at.probs[:count].reshape(*self.path.shape, -1)
        pairs = zip(self.logits, d_logits, strict=True)
        # A subclass of this player goes through part of the graph again.
        backpropagate([*pairs, (self.last, gradients.get("sender_state"))], keep=True)


def _draw(
    at: Distributions,
    logits: Floats,
    lowest: float,
    nodes: Indices,
    uniform: Floats,
    position: int,
    said: Indices,
    one_hot: Floats,
) -> None:
    """Keep a position's distributions at its `nodes`, and draw a symbol from each."""
    start = nodes[0]
    stop = start + len(nodes)
    _copy_above(logits, f32(lowest), at.log_probs[start:stop])
    softmax(at.log_probs[start:stop], logits.shape[1], at.probs[start:stop])
    sample(at.probs, nodes, uniform, position, said)
    for row, symbol in enumerate(said):
        one_hot[row, symbol] = 1


@kernel
def _copy_above(values: Floats, lowest: np.float32, out: Floats) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            out[i, j] = lowest if values[i, j] < lowest else values[i, j]


class GivenSender:
    """The player of a learner's Sender, which is sure of every symbol and learns nothing."""

    def __init__(self, agent: nn.Module, game: Round) -> None:
        self.agent = agent
        self.game = game

    def speak_greedily(self, trial: Trial) -> Indices:
        self.trial = trial
        self.message = self.agent.get_buffer("messages")[trial.items].contiguous().numpy()
        return self.message

    def speak(self, batch: Batch, scores: Floats) -> Indices:
        scores[:] = 0
        return self.speak_greedily(batch.trial)

    def inputs(self) -> Tensor:
        return self.game.inputs_of(self.trial)

    def speech(self) -> tuple[Indices, Floats]:
        said = self.game.message_of(torch.from_numpy(self.message))
        log_probs = self.game.replay(self.agent, self.inputs(), said, self.trial.items)
        return self.message, array(log_probs)

    def state(self, play: Play) -> Floats:
        return last_state([], play.spoken, "Sender").numpy()

    def backward(self, d_scores: Floats, gradients: Gradients) -> None:
        pass


class AutogradReceiver:
    """Calls any Receiver, after any noise."""

    def __init__(self, agent: nn.Module, step: Step) -> None:
        self.agent = agent
        self.step = step
        self.game = step.round

    def answer(self, play: Play, batch: Batch, message: Indices, loss: Floats) -> None:
        self.last: Tensor | None = None
        with _calling(self.agent, self.step) as self.states:
            self.got = self.game.receive(self.agent, play.message, batch.corruption, batch.trial)
        self.seen = self.got.seen
        loss[:] = array(self.got.task_loss)

    def heard(self, play: Play, batch: Batch) -> Tensor:
        return self.got.heard

    def output(self) -> Floats:
        return self.got.output.detach().numpy().copy()

    def state(self, play: Play) -> Floats:
        with torch.enable_grad():
            self.last = last_state(self.states, play.spoken, "Receiver")
        return self.last.detach().numpy().copy()

    def backward(self, d_loss: Floats, gradients: Gradients) -> None:
        backpropagate(
            [
                (self.got.task_loss, d_loss),
                (self.got.output, gradients.get("output")),
                (self.last, gradients.get("receiver_state")),
            ]
        )
