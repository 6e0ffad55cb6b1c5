"""Call a user's methods, which are classes that change the training: see docs/guide/method.md."""

import inspect
import math
from collections.abc import Mapping
from itertools import starmap
from typing import Any

import torch
from torch import Tensor, nn

from lewis_hydra.config.parts import is_name
from lewis_hydra.errors import UserError
from lewis_hydra.game.round import Play


def member_error(key: str, instance: object, member: str, problem: str) -> UserError:
    """Make an error that names a user's class, and the line at which its member is defined."""
    code = getattr(inspect.unwrap(getattr(instance, member)), "__code__", None)
    line = f", line {code.co_firstlineno}" if code else ""
    return UserError(
        f"{key} ({type(instance).__module__}.{type(instance).__name__}.{member}{line}) {problem}"
    )


def shape_of(value: object) -> str:
    """Describe a value for an error: a tensor by its shape, and anything else by its type."""
    return str(list(value.shape)) if isinstance(value, Tensor) else type(value).__name__


class Methods:
    """Calls the members of a run's methods, checks what they return, and sums it for the history.

    `objects` are the instances by key. A user's estimator and channel noise are among them, since
    their parameters are trained in the same way.
    """

    def __init__(self, objects: Mapping[str, Any], device: torch.device) -> None:
        self.objects = objects
        self.device = device
        self.modules = [each for each in objects.values() if isinstance(each, nn.Module)]
        self._having = {
            member: {key: each for key, each in objects.items() if hasattr(each, member)}
            for member in ("setup", "loss", "cost", "after_step")
        }
        self.logged = [(member, key) for member in ("loss", "cost") for key in self._having[member]]
        # Their sums since the last evaluation.
        self.totals = torch.zeros(len(self.logged), dtype=torch.float64, device=device)
        self.part_totals: dict[str, float] = {}  # the same for a loss's named parts, by column

    def setup(self, pairs: list[tuple[nn.Module, nn.Module]]) -> None:
        for key, method in self._having["setup"].items():
            if len(pairs) > 1:
                problem = (
                    "ties it to one pair of agents, and so cannot be combined with "
                    "population.senders or population.receivers above 1"
                )
                raise member_error(key, method, "setup", problem)
            method.setup(*pairs[0])
        for module in self.modules:  # with whatever `setup` has added to it
            module.to(self.device)

    def cost(self, play: Play) -> Tensor | float:
        """Return what the methods add to Sender's cost, [batch]."""
        total: Tensor | float = 0.0
        for key, method in self._having["cost"].items():
            with torch.no_grad():
                cost = method.cost(play)
            if cost is None:
                continue
            if not isinstance(cost, Tensor) or cost.shape != play.weight.shape:
                problem = f"must return [batch], here {shape_of(play.weight)}, not {shape_of(cost)}"
                raise member_error(key, method, "cost", problem)
            cost = cost.detach().float()
            total = total + cost
            self._log("cost", key, play.weight @ cost, play)
        return total

    def loss(self, play: Play) -> Tensor | float:
        """Return the number that the methods add to the loss."""
        total: Tensor | float = 0.0
        for key, method in self._having["loss"].items():
            returned = method.loss(_as_seen_by(key, play))
            parts = returned if isinstance(returned, Mapping) else {None: returned}
            for name, part in parts.items():
                if part is None:
                    continue
                loss = self._mean_loss(key, name, part, play)
                total = total + loss
                self._log("loss", key, loss.detach(), play)
                if name is not None:
                    self._log_part(key, name, loss.item())
        return total

    def _mean_loss(self, key: str, name: object, loss: Any, play: Play) -> Tensor:
        """Check a loss, or its part of this name, and average it over the batch."""
        of_part = "" if name is None else f" for {name!r}"
        if isinstance(loss, Tensor) and loss.shape not in ((), play.weight.shape):
            shapes = f"here {shape_of(play.weight)}, not {shape_of(loss)}"
            problem = f"must return a number or [batch]{of_part}, {shapes}"
        elif not (isinstance(loss, Tensor) and loss.requires_grad):
            problem = (
                f"returned a {type(loss).__name__} with no gradient{of_part}, which would change "
                "nothing. Leave out any .item() or .detach(). What depends only on the sampled "
                "message belongs in `cost`"
            )
        else:
            return play.weight @ loss.float() if loss.dim() else loss.float()
        raise member_error(key, self.objects[key], "loss", problem)

    def _log_part(self, key: str, name: str, value: float) -> None:
        column = f"{_column('loss', key)}_{name}"
        if column not in self.part_totals:
            if not is_name(name) or column in starmap(_column, self.logged):
                problem = f"needs new names of letters, digits and _ for its parts, unlike {name!r}"
                raise member_error(key, self.objects[key], "loss", problem)
            self.part_totals[column] = 0.0
        self.part_totals[column] += value

    def after_step(self, play: Play) -> None:
        for key, method in self._having["after_step"].items():
            with torch.no_grad():
                method.after_step(_as_seen_by(key, play))

    def _log(self, member: str, key: str, value: Tensor, play: Play) -> None:
        # If the agents have diverged, that is no fault of the method's: the trainer reports it.
        if not math.isfinite(value) and (play.task_loss + play.log_prob).isfinite().all():
            problem = f"returned NaN or infinity at step {play.step}"
            raise member_error(key, self.objects[key], member, problem)
        self.totals[self.logged.index((member, key))] += value

    def take_means(self, steps: int) -> dict[str, float]:
        """Return the means of the losses and costs since the last call, and start anew."""
        means = dict(
            zip(starmap(_column, self.logged), (self.totals / steps).tolist(), strict=True)
        )
        means |= {column: total / steps for column, total in sorted(self.part_totals.items())}
        self.totals.zero_()
        self.part_totals = dict.fromkeys(self.part_totals, 0.0)
        return means


def _as_seen_by(key: str, play: Play) -> Play:
    """Give an estimator all the symbols of a round, or only Sender would learn from it."""
    return play.transcript if key.startswith("estimator.") else play


def name_of(key: str) -> str:
    """Return the name of the method at a key. That of a user's estimator is `estimator`."""
    return key.removeprefix("methods.").removesuffix(".custom")


def _column(member: str, key: str) -> str:
    return f"{member}_{name_of(key)}"
