"""Our tasks, estimators, optimizers and cells, each with the facts that planning needs.

Nothing else asks which one a run has: it asks for a fact here, or calls the class. A record holds
its class's path and not the class, so that planning needs no torch.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

# Fast engines, by their `training.path`. The reference engine plays everything.
Engines = tuple[str, ...]
FAST = ("shared", "static")
ON_CPU = ("shared",)


@dataclass(frozen=True)
class Kind:
    """One of the classes that a key chooses among."""

    location: str  # of the class in this package. Its docstring is its help
    engines: Engines = ()  # those that were tested with it

    def load(self) -> Any:
        module, _, name = self.location.rpartition(".")
        return getattr(import_module(f"lewis_hydra.{module}"), name)


@dataclass(frozen=True)
class TaskKind(Kind):
    has_candidates: bool = False  # Receiver picks among inputs that it sees
    names_attributes: bool = False  # Receiver names every attribute of the input
    sender_sees_deal: bool = False  # so one input may get many messages


@dataclass(frozen=True)
class EstimatorKind(Kind):
    has_baseline: bool = False  # it reads `estimator.baseline`
    is_relaxed: bool = False  # it perturbs every symbol's logit, and has a temperature


@dataclass(frozen=True)
class OptimizerKind(Kind):
    has_second_moment: bool = True


@dataclass(frozen=True)
class CellKind(Kind):
    has_gates: bool = False
    has_heads: bool = False
    is_sequential: bool = True  # it takes a symbol at a time, so it can speak too


TASKS = {
    "reconstruction": TaskKind(
        "game.tasks.reconstruction.Reconstruction", FAST, names_attributes=True
    ),
    "discrimination": TaskKind(
        "game.tasks.discrimination.Discrimination", FAST, has_candidates=True
    ),
}
OWN_TASK = TaskKind("game.tasks.custom.CustomTask")  # that of `game.task`
DEALT_TASK = TaskKind("game.tasks.dealt.DealtTask", sender_sees_deal=True)  # if it has a `deal`
IN_CONTEXT = TaskKind(  # that of `game.sender_sees=candidates`
    "game.tasks.discrimination.DiscriminationInContext", has_candidates=True, sender_sees_deal=True
)

ESTIMATORS = {
    "reinforce": EstimatorKind("training.estimators.make_reinforce", FAST, has_baseline=True),
    "gumbel": EstimatorKind("training.estimators.Gumbel", FAST, is_relaxed=True),
}
OWN_ESTIMATOR = EstimatorKind("training.estimators.CustomEstimator")

OPTIMIZERS = {
    "adam": OptimizerKind("training.optimizers.Adam", FAST),
    "adamw": OptimizerKind("training.optimizers.AdamW", FAST),
    "sgd": OptimizerKind("training.optimizers.Sgd", FAST, has_second_moment=False),
    "soap": OptimizerKind("training.soap.Soap", FAST),
}

CELLS = {
    "gru": CellKind("game.agents.recurrent.Recurrence", FAST, has_gates=True),
    "lstm": CellKind("game.agents.recurrent.Recurrence", FAST, has_gates=True),
    "rnn": CellKind("game.agents.recurrent.Recurrence", FAST),
    "transformer": CellKind("game.agents.transformer.Transformer", FAST, has_heads=True),
    "ffn": CellKind("game.agents.sender_receiver.FeedForwardReceiver", FAST, is_sequential=False),
}
