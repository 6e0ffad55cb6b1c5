"""The keys under `population`."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

from lewis_hydra.config.agent import ROLES
from lewis_hydra.config.keys import MANY, Condition, optional
from lewis_hydra.config.kinds import FAST
from lewis_hydra.errors import UserError

if TYPE_CHECKING:
    from lewis_hydra.config.schema import Config

_GENERATIONS = Condition(
    lambda c: c.population.generations > 1, "it needs population.generations above 1"
)


@dataclass
class PopulationConfig:
    """Several Senders and Receivers, and generations of them. At each step one random pair plays,
    and only that pair learns. Accuracy is the mean over the pairs, and a metric is the mean over
    the Senders. Each Sender has its own language file, and `agreement` says how alike their
    messages are.
    """

    senders: int = optional(1, range=(1, 100), engines=FAST)
    """How many Senders there are. An evaluation plays every pair, so with a large population, raise
    `training.eval_every`.
    """

    receivers: int = optional(1, range=(1, 100), engines=FAST)
    """How many Receivers there are."""

    sender_speeds: list[float] | None = optional(
        None, range=(0, 1), items=int | float, engines=FAST
    )
    """For each Sender, its chance of learning from a step that it plays. Null is 1 for all. This
    follows Rita et al. (ICLR 2022).
    """

    receiver_speeds: list[float] | None = optional(
        None, range=(0, 1), items=int | float, engines=FAST
    )
    """For each Receiver, its chance of learning from a step that it plays. Null is 1 for all."""

    generations: int = optional(1, range=(1, 10_000), engines=FAST)
    """How many generations of agents there are, each of which learns from the last. This is the
    iterated learning of Ren et al. (ICLR 2020). A generation plays until a stopping rule ends it.
    Then all agents start with new weights, and go through three stages:

    - Each Sender imitates its predecessor, for `population.imitation_steps`.
    - The game is played with the Senders frozen, for `population.listening_steps`.
    - Both agents learn, with the step budget of a new run.

    The history then has the columns `generation` and `stage`. Generations cannot be combined with
    `training.stages` or `training.frozen`.
    """

    imitation_steps: int = optional(100, range=(0, MANY), engines=FAST, acts_if=[_GENERATIONS])
    """For how many steps a new Sender imitates its predecessor's greedy messages. This stage has no
    rows in the history. Ren et al. sample the messages, and replace those that lose the game with
    random ones. We do neither.
    """

    listening_steps: int = optional(0, range=(0, MANY), engines=FAST, acts_if=[_GENERATIONS])
    """For how many steps a new generation plays while only its Receivers learn."""

    pairs: Any = optional(None, engines=FAST)
    """Who may play with whom. Null links every Sender with every Receiver. With `ring`, Sender i
    plays Receivers i and i + 1. A list such as `'population.pairs=[[1,1],[1,2],[2,2]]'` names each
    Sender and Receiver that are linked, counting from 1. Accuracy and convergence then count the
    linked pairs only, and `agreement_N` gives the agreement by distance.
    """

    @property
    def links(self) -> list[tuple[int, int]]:
        """Each Sender and Receiver that may play together, numbered from 0."""
        if self.pairs is None:
            return list(product(range(self.senders), range(self.receivers)))
        if self.pairs == "ring":
            ring = ((i, (i + j) % self.receivers) for i in range(self.senders) for j in (0, 1))
            return list(dict.fromkeys(ring))
        return [(sender - 1, receiver - 1) for sender, receiver in self.pairs]

    @property
    def lists_pairs(self) -> bool:
        """Whether `pairs` is a list of pairs of whole numbers."""
        return isinstance(self.pairs, list) and all(
            isinstance(pair, list) and list(map(type, pair)) == [int, int] for pair in self.pairs
        )

    def check(self, config: "Config") -> None:
        """Refuse keys that are each valid, but do not go together."""
        if config.is_learner and self != PopulationConfig():
            raise UserError(
                "population.* cannot be combined with parent or language, which train one pair"
            )
        if self.pairs == "ring" and not self.senders == self.receivers > 1:
            raise UserError(
                "population.pairs=ring needs as many population.senders as population.receivers, "
                f"and at least 2, not {self.senders} and {self.receivers}"
            )
        if self.pairs not in (None, "ring") and not self.lists_pairs:
            raise UserError(
                f"population.pairs must be ring, or like [[1,1],[1,2]], not {self.pairs!r}"
            )
        links = self.links
        if len(set(links)) < len(links):
            raise UserError("population.pairs names a pair twice")
        for side, role in enumerate(ROLES):
            self._check_role(role, paired={link[side] for link in links})

    def _check_role(self, role: str, paired: set[int]) -> None:
        count = getattr(self, f"{role}s")
        speeds = getattr(self, f"{role}_speeds")
        if speeds is not None and len(speeds) != count:
            raise UserError(
                f"population.{role}_speeds needs a speed for each of population.{role}s={count}"
            )
        if wrong := paired ^ set(range(count)):
            fault = "does not exist" if min(wrong) in paired else "is never paired"
            raise UserError(
                f"population.pairs: {role.title()} {min(wrong) + 1} {fault}. They are numbered "
                f"from 1 to population.{role}s={count}"
            )
