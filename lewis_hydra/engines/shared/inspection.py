"""Tell whether an agent computes just what our class does, so that a tree can stand in for it.

A subclass may change anything. So may a method's `setup`, or an optimizer that moves parameters.
"""

from typing import Any, TypeGuard

import torch
from torch import nn

from lewis_hydra.game.agents.recurrent import Recurrence
from lewis_hydra.game.agents.sender_receiver import Receiver, Sender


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


def fingerprint(module: Any) -> object:
    """Return a value that changes whenever these answers do, or when a parameter has moved."""
    parameters = [_learns(each) and each.data_ptr() for each in module._parameters.values()]
    parts = [fingerprint(part) for part in module._modules.values() if part is not None]
    return module, type(module), _is_hooked(module), parameters, parts
