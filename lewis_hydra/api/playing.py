"""Let a finished run's agents speak and listen, with NumPy arrays in and out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from lewis_hydra.errors import UserError
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.game.tasks.discrimination import Discrimination
from lewis_hydra.metrics.language import PAD
from lewis_hydra.training.evaluation import rows_at_once
from lewis_hydra.training.population import Population


class Players:
    """Checks a user's arrays, and hands them to a run's agents a few rows at a time."""

    def __init__(self, task: Task, agents: Population) -> None:
        self.task, self.agents, self.config = task, agents, task.config
        self.round, self.piece = Round(task.config, task), rows_at_once(task.config, task)

    def speak(self, inputs: ArrayLike, number: int) -> NDArray[np.int64]:
        def symbols(sender: nn.Module, shown: Tensor, items: Tensor | None) -> Tensor:
            said = self.round.speak(sender, shown, items)
            return said.where(said < self.config.channel.c_voc, PAD)

        return self._ask_sender(symbols, inputs, number, "speak")

    def probabilities(self, inputs: ArrayLike, number: int) -> NDArray[np.float32]:
        def distributions(sender: nn.Module, shown: Tensor, items: Tensor | None) -> Tensor:
            message = self.round.message_of(self.round.speak(sender, shown, items))
            probs = self.round.replay(sender, shown, message, items).exp()
            # After its end a message can only stay ended.
            ended = one_hot(torch.tensor(message.shape[2] - 1), message.shape[2])
            return probs.where(message.sum(dim=2, keepdim=True) > 0, ended)

        return self._ask_sender(distributions, inputs, number, "probabilities")

    def _ask_sender(
        self,
        ask: Callable[[nn.Module, Tensor, Tensor | None], Tensor],
        inputs: ArrayLike,
        number: int,
        function: str,
    ) -> NDArray[Any]:
        sender = _numbered(self.agents.senders, number, "sender")
        rows = self._inputs(inputs, function)

        def answer(part: Tensor) -> Tensor:
            items = self._learnt(part, sender.messages) if self.config.is_learner else None
            return ask(sender, self.task.encode(part), items)

        one = self.task.inputs.shape[1:]
        return self._in_pieces(answer, rows.shape[: -len(one)], rows.reshape(-1, *one))

    def listen(self, messages: ArrayLike, seen: ArrayLike | None, number: int) -> NDArray[Any]:
        channel = self.config.channel
        receiver = _numbered(self.agents.receivers, number, "receiver")
        lowest = PAD if channel.variable else 0
        symbols = _whole_numbers(messages, [channel.c_voc] * channel.c_len, "listen", lowest)
        shape, symbols = symbols.shape[:-1], symbols.reshape(-1, channel.c_len)
        choosing = isinstance(self.task, Discrimination)
        if (seen is not None) != (choosing or "context" in self.task.objects.arrays):
            raise UserError("give listen `seen` if Receiver sees candidates or context, else not")
        rows = [symbols.where(symbols != PAD, channel.c_voc)]
        if seen is not None:
            given = self._inputs(seen, "seen") if choosing else torch.tensor(np.array(seen)).float()
            axes = self.task.inputs.dim() if choosing else 1  # of what one message comes with
            if given.shape[:-axes] != shape or given.ndim < axes:
                raise UserError("`seen` must have candidates or a context for each message")
            rows.append(given.reshape(len(symbols), *given.shape[len(shape) :]))

        def listen(part: Tensor, beside: Tensor | None = None) -> Tensor:
            context = {} if beside is None else self.task.context_of(beside)
            output = self.round.hear(receiver, self.round.message_of(part), context)
            return self.task.guess(output, Trial(part[:, 0], torch.zeros(output.shape[:2])))

        return self._in_pieces(listen, shape, *rows)

    def _inputs(self, given: ArrayLike, function: str) -> Tensor:
        game = self.config.game
        if not game.has_features:
            return _whole_numbers(given, game.input_sizes, function)
        array, one = np.asarray(given), tuple(self.task.inputs.shape[1:])
        fits = array.shape[-len(one) :] == one and array.size and array.dtype.kind in "biuf"
        if not fits or not np.isfinite(array).all():
            raise UserError(f"{function} takes rows of {' x '.join(map(str, one))} finite features")
        rows = torch.tensor(array).to(self.task.inputs.dtype)
        if not rows.is_floating_point() and not np.array_equal(rows.numpy(), array):
            raise UserError(f"{function} takes images like those of the game: bytes, from 0 to 255")
        return rows

    def _learnt(self, rows: Tensor, table: Tensor) -> Tensor:
        """Find these inputs in a learner's Sender, which is a table and knows no others."""
        known = np.flatnonzero(table[:, 0].numpy() != PAD)
        items = {hash(self.task.inputs[item].numpy().tobytes()): item for item in known.tolist()}
        for row in rows.numpy():
            if hash(row.tobytes()) not in items:
                raise UserError(f"the language that this run learnt has no message for {row}")
        return torch.tensor([items[hash(row.tobytes())] for row in rows.numpy()])

    @torch.no_grad()
    def _in_pieces(
        self, answer: Callable[..., Tensor], shape: torch.Size, *rows: Tensor
    ) -> NDArray[Any]:
        parts = zip(*(tensor.split(self.piece) for tensor in rows), strict=True)
        answers = torch.cat([answer(*part) for part in parts])
        return answers.numpy().reshape((*shape, *answers.shape[1:]))


def _numbered(agents: list[Any], number: int, role: str) -> Any:
    if number not in range(1, len(agents) + 1):
        raise UserError(f"{role} must be from 1 to {len(agents)}, not {number}")
    return agents[number - 1]


def _whole_numbers(given: ArrayLike, sizes: list[int], function: str, lowest: int = 0) -> Tensor:
    array = np.asarray(given)
    fits = array.shape[-1:] == (len(sizes),) and array.size and array.dtype.kind in "iu"
    if not fits or array.min() < lowest or (array >= sizes).any():
        highest = ", ".join(str(size - 1) for size in (sizes if len(set(sizes)) > 1 else sizes[:1]))
        raise UserError(
            f"{function} takes rows of {len(sizes)} whole numbers from {lowest} to {highest}"
        )
    return torch.tensor(array.astype(np.int64))
