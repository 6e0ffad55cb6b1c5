"""Tell whether an agent computes just what our class does, so that a tree can stand in for it.

A subclass may change anything. So may a method's `setup`, or an optimizer that moves parameters.
"""

from itertools import chain
from operator import attrgetter
from typing import Any, TypeGuard, cast

import torch
from torch import nn

from lewis_hydra.game.agents.recurrent import Recurrence
from lewis_hydra.game.agents.sender_receiver import Receiver, Sender

_MEMBERS = attrgetter("_modules", "_parameters")
# A `forward` of its own would be one more entry in a module's `__dict__`.
_HOOKS = attrgetter(
    "__dict__", "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
)
_LEARNING = attrgetter("requires_grad", "_backward_hooks")


def is_our_sender(agent: nn.Module) -> TypeGuard[Sender]:
    """Return whether a Sender is ours from its first state on. Its encoder may be anything."""
    return _is_ours(agent, Sender, "forward") and is_plain(agent.head, nn.Linear)


def is_our_receiver(agent: nn.Module, variable: bool) -> TypeGuard[Receiver]:
    """Return whether a Receiver is ours up to its head, for messages that may be `variable`."""
    return _is_ours(agent, Receiver, "forward", "read") and bool(agent.variable or not variable)


def _is_ours(agent: Any, ours: type, *methods: str) -> bool:
    if not (issubclass(type(agent), ours) and is_plain(agent, type(agent))):
        return False
    if any(getattr(type(agent), name) is not getattr(ours, name) for name in methods):
        return False
    cells = agent.cells
    return is_plain(cells, Recurrence) and any(
        all(is_plain(cell, kind) for cell in cells) for kind in (nn.GRUCell, nn.LSTMCell)
    )


def is_plain(module: Any, kind: type) -> bool:
    """Return whether a module has just this class, no hook, and parameters that all learn."""
    if _is_hooked(module) or not all(map(_learns, module._parameters.values())):
        return False
    return type(module) is kind


def _is_hooked(module: nn.Module) -> bool:
    forward = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)


def _learns(parameter: Any) -> bool:
    if parameter is None or parameter.grad is None or parameter._backward_hooks:
        return False
    suits_kernels = parameter.dtype == torch.float32 and parameter.is_contiguous()
    return bool(suits_kernels and parameter.requires_grad)


def inner_sender(agent: nn.Module, c_len: int, symbols: int) -> Sender | None:
    """Find a Sender for this channel among an agent's modules, that is ours but for `forward`."""
    for module in agent.modules():
        if not (_is_ours(module, Sender) and is_plain(module.head, nn.Linear)):
            continue
        if module.c_len == c_len and len(module.get_parameter("embedding")) == symbols:
            return cast(Sender, module)
    return None


class Watch:
    """Notices a change to an agent that could change these answers, or that moved a parameter.

    It is asked at every step, so it keeps flat lists that need no loop in Python.
    """

    def __init__(self, agent: nn.Module) -> None:
        modules = list(agent.modules())
        self.parameters = list(agent.parameters())
        self.members: list[Any] = [table for module in modules for table in _MEMBERS(module)]
        self.hooks = [table for module in modules for table in _HOOKS(module)]
        self.held = modules  # so that no other object can get the id of one that was replaced
        self.before = self._look()

    def has_changed(self) -> bool:
        return self._look() != self.before

    def _look(self) -> list[object]:
        return [
            *map(id, chain.from_iterable(map(dict.values, self.members))),
            *map(len, self.hooks),
            *map(torch.Tensor.data_ptr, self.parameters),
            *map(_LEARNING, self.parameters),
        ]
