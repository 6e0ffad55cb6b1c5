"""Let a finished run's agents speak and listen, with NumPy arrays in and out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sets import one_by_one
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.metrics.language import PAD
from lewis_hydra.training.evaluation import rows_at_once
from lewis_hydra.training.population import Population


class Players:
    """Checks a user's arrays, and hands them to a run's agents a few rows at a time."""

    def __init__(self, task: Task, agents: Population) -> None:
        self.task = task
        self.agents = agents
        self.config = task.config
        self.round = Round(task.config, task)
        self.piece = rows_at_once(task.config, task)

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
        game = self.config.game
        if self.config.is_learner:  # its Sender is a table, which goes by the game's own rows
            rows = self._inputs(inputs, function)
            axes = self.task.inputs.dim() - 1
        elif game.deals:
            rows = _features(inputs, game.deals["inputs"][-1:], function)
            axes = len(game.deals["inputs"])
        else:
            rows = self._inputs(inputs, function)
            axes = self.task.inputs.dim() - 1 + game.sender_sees_set
        if rows.dim() < axes or (game.sender_sees == "candidates" and rows.shape[-axes] < 2):
            raise UserError(f"{function} takes a set of objects for each message")

        def answer(part: Tensor) -> Tensor:
            if self.config.is_learner:
                return ask(sender, part, self._learnt(part, sender.messages))
            encode = self.task.encode
            shown = one_by_one(encode, part) if game.sender_sees_set else encode(part)
            return ask(sender, shown, None)

        return self._in_pieces(answer, rows.shape[:-axes], rows.reshape(-1, *rows.shape[-axes:]))

    def listen(self, messages: ArrayLike, seen: Any, number: int) -> NDArray[Any]:
        channel = self.config.channel
        receiver = _numbered(self.agents.receivers, number, "receiver")
        lowest = PAD if channel.variable else 0
        symbols = _whole_numbers(messages, [channel.c_voc] * channel.c_len, "listen", lowest)
        shape = symbols.shape[:-1]
        symbols = symbols.where(symbols != PAD, channel.c_voc).reshape(-1, channel.c_len)
        keys = self.task.receiver_sees
        if (seen is not None) != bool(keys):
            raise UserError("give listen `seen` if Receiver sees candidates or context, else not")
        if not isinstance(seen, dict):
            seen = dict.fromkeys(keys[:1], seen)
        if seen.keys() != set(keys):
            raise UserError(f"`seen` must be a dictionary of {' and '.join(keys)}")

        def listen(part: Tensor, *beside: Tensor) -> Tensor:
            context = dict(zip(keys, beside, strict=True))
            if "candidates" in context:
                context["candidates"] = one_by_one(self.task.encode, context["candidates"])
            output = self.round.hear(receiver, self.round.message_of(part), context)
            return self.task.guess(output, Trial(part[:, 0], torch.zeros(output.shape[:2])))

        rows = (self._seen(key, seen[key], shape) for key in keys)
        return self._in_pieces(listen, shape, symbols, *rows)

    def _seen(self, key: str, given: ArrayLike, shape: torch.Size) -> Tensor:
        """Return the candidates or the context, with a row for each message of this shape."""
        deals: Any = self.config.game.deals
        if deals:
            rows = _features(given, deals[key][-1:], "seen").float()
            axes = len(deals[key])
        elif key == "context":
            rows = _features(given, self.task.objects.arrays[key].shape[1:], "seen").float()
            axes = 1
        else:
            rows = self._inputs(given, "seen")
            axes = self.task.inputs.dim()
        if rows.shape[:-axes] != shape or rows.dim() < axes:
            raise UserError("`seen` must have candidates or a context for each message")
        return rows.reshape(-1, *rows.shape[-axes:])

    def _inputs(self, given: ArrayLike, function: str) -> Tensor:
        game = self.config.game
        if not game.has_features:
            return _whole_numbers(given, game.input_sizes, function)
        exact = _features(given, self.task.inputs.shape[1:], function)
        rows = exact.to(self.task.inputs.dtype)
        if not rows.is_floating_point() and not np.array_equal(rows, exact):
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


def _features(given: ArrayLike, one: Sequence[int], function: str) -> Tensor:
    array = np.asarray(given)
    fits = array.shape[-len(one) :] == tuple(one) and array.size and array.dtype.kind in "biuf"
    if not fits or not np.isfinite(array).all():
        raise UserError(f"{function} takes rows of {' x '.join(map(str, one))} finite features")
    return torch.tensor(array)


def _whole_numbers(given: ArrayLike, sizes: list[int], function: str, lowest: int = 0) -> Tensor:
    array = np.asarray(given)
    fits = array.shape[-1:] == (len(sizes),) and array.size and array.dtype.kind in "iu"
    if not fits or array.min() < lowest or (array >= sizes).any():
        highest = ", ".join(str(size - 1) for size in (sizes if len(set(sizes)) > 1 else sizes[:1]))
        raise UserError(
            f"{function} takes rows of {len(sizes)} whole numbers from {lowest} to {highest}"
        )
    return torch.tensor(array.astype(np.int64))
