"""An agent's state, which is what enters its `head`, or else its last linear layer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import FeedForwardReceiver


@contextmanager
def recording_states(agent: nn.Module) -> Iterator[list[Tensor]]:
    """Collect an agent's states while it is called, one for each call of its head."""
    states: list[Tensor] = []
    head = _head(agent)
    with ExitStack() as stack:
        if head is not None:
            stack.enter_context(
                head.register_forward_pre_hook(lambda _, given: states.extend(given[:1]))
            )
        yield states


def last_state(states: list[Tensor] | None, spoken: Tensor, role: str) -> Tensor:
    """Return the state [rows, n] at each message's end, from those that were recorded."""
    if states is None:
        raise UserError(
            f"agent.dialogue has no `play.{role.lower()}_state`: let the module keep the state in "
            "an attribute, and read that from `play.sender`"
        )
    if not states:
        raise UserError(f"this {role} has no state: it calls no `head` and no linear layer")
    rows, c_len = spoken.shape
    if len(states) != c_len:
        states = states[-1:]
    # A Receiver may have got a row for each of a message's trials.
    first = [state[:: max(1, len(state) // rows)].flatten(1).float() for state in states]
    if len(first) == 1:
        return first[0]
    return torch.stack(first)[spoken.sum(dim=1) - 1, torch.arange(rows, device=spoken.device)]


def _head(agent: nn.Module) -> nn.Module | None:
    if isinstance(agent, FeedForwardReceiver):
        return agent[-1]
    for module in agent.modules():  # the outermost first: a user's encoder may have a head too
        head = getattr(module, "head", None)
        if isinstance(head, nn.Module):
            return head
    layers = [module for module in agent.modules() if isinstance(module, nn.Linear)]
    return layers[-1] if layers else None
