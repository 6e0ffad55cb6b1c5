"""The agents of a run, and who plays at each step."""

import random
from collections.abc import Callable, Iterable
from typing import NamedTuple

from torch import nn

from lewis_hydra.config import Config

AgentFactory = Callable[[], nn.Module]


class Turn(NamedTuple):
    """The pair that plays at one step."""

    sender: nn.Module
    receiver: nn.Module
    updated: tuple[nn.Module, ...]  # those of the two that learn from it


class Population(nn.ModuleDict):
    """All the agents of a run, named `sender`, `receiver`, then `sender2`, ..., `receiver2`, ..."""

    def __init__(
        self, config: Config, make_sender: AgentFactory, make_receiver: AgentFactory
    ) -> None:
        super().__init__({"sender": make_sender(), "receiver": make_receiver()})
        self.config = config.population
        self.seed = config.seed
        self.update({f"sender{i + 1}": make_sender() for i in range(1, self.config.senders)})
        self.update({f"receiver{i + 1}": make_receiver() for i in range(1, self.config.receivers)})
        self.senders = self.in_roles(["sender"])
        self.receivers = self.in_roles(["receiver"])
        self.pairs = [(self.senders[s], self.receivers[r]) for s, r in self.config.links]
        self.makers = dict.fromkeys(self.senders, make_sender)
        self.makers |= dict.fromkeys(self.receivers, make_receiver)
        speeds = self.config.sender_speeds or [1.0] * len(self.senders)
        speeds = speeds + (self.config.receiver_speeds or [1.0] * len(self.receivers))
        self.speeds = dict(zip(self.makers, speeds, strict=True))
        self.always_the_same = speeds == [1.0, 1.0]  # one pair, which learns at every step
        self.frozen: list[nn.Module] = []
        self._held_norms: list[nn.Module] = []

    def in_roles(self, roles: Iterable[str]) -> list[nn.Module]:
        """List all Senders, all Receivers or both, in the order in which they were made."""
        return [agent for name, agent in self.items() if name.startswith(tuple(roles))]

    def turn(self, step: int) -> Turn:
        """Draw who plays at a step and who learns. An agent's speed is its chance to learn."""
        pair = self.pairs[0]
        updated: Iterable[nn.Module] = pair
        if not self.always_the_same:
            draw = random.Random(self.seed << 48 | step).random  # a stream that Python promises
            if self.config.pairs is None:
                sender = self.senders[int(draw() * len(self.senders))]
                pair = sender, self.receivers[int(draw() * len(self.receivers))]
            else:
                pair = self.pairs[int(draw() * len(self.pairs))]
            updated = [agent for agent in pair if draw() < self.speeds[agent]]
        return Turn(*pair, tuple(agent for agent in updated if agent not in self.frozen))

    def freeze(self, roles: Iterable[str]) -> None:
        """Stop these agents and their batch norms from learning, and let all the others learn."""
        for norm in self._held_norms:
            norm.train()
        self.frozen = self.in_roles(roles)
        active = (module for agent in self.frozen for module in agent.modules() if module.training)
        self._held_norms = [m for m in active if getattr(m, "track_running_stats", False)]
        for norm in self._held_norms:
            norm.eval()

    def renew(self, agent: nn.Module) -> None:
        """Give an agent new weights, in place, since the optimizer and the engines hold them."""
        agent.load_state_dict(self.makers[agent]().state_dict())
