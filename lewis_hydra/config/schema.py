"""The typed schema of a run. Defaults are the paper's; docs/configuration.md explains each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")

CONVERGED_ABOVE = 0.999
TEST_FRACTION = 0.1


def operational(default: T) -> T:
    """A key that changes how a run is carried out, not what it computes: never in its id."""
    return field(default=default, metadata={"in_id": "never"})


def optional(neutral: T) -> T:
    """A key that is in the id only when it leaves `neutral`, at which it must have no effect.

    Every new scientific key is declared this way, so that existing ids and results stand.
    A neutral value never changes; to change what users get by default, edit `conf/`.
    """
    return field(default=neutral, metadata={"in_id": "unless neutral"})


@dataclass
class GameConfig:
    i_att: int = 2
    i_val: int = 10
    split: str = "text"
    split_seed: int = 0
    sample: int | None = optional(None)

    @property
    def n_inputs(self) -> int:
        """|I|, or the size of its sample."""
        return self.sample or int(self.i_val**self.i_att)

    @property
    def n_test(self) -> int:
        if self.split == "released":
            return int(TEST_FRACTION * (self.i_val - 1) ** self.i_att)
        return max(1, round(TEST_FRACTION * self.n_inputs))

    @property
    def n_train(self) -> int:
        pool = (self.i_val - 1) ** self.i_att if self.split == "released" else self.n_inputs
        return int(pool) - self.n_test


@dataclass
class ChannelConfig:
    c_voc: int = 100
    c_len: int = 6
    noise: float = optional(0.0)
    allow_undersized: bool = operational(False)

    @property
    def capacity(self) -> int:
        """|C|."""
        return int(self.c_voc**self.c_len)


@dataclass
class AgentConfig:
    cell: str = "gru"
    hidden: int = 500
    layers: int = 1
    sender_embedding: int = 5
    receiver_embedding: int = 30
    reset_receiver_every: int | None = optional(None)
    # A user's own class: {_target_: module.Class, ...its keyword arguments}.
    sender: Any = optional(None)
    receiver: Any = optional(None)

    @property
    def custom(self) -> bool:
        return self.sender is not None or self.receiver is not None


@dataclass
class EstimatorConfig:
    name: str = "reinforce"
    baseline: str = "running_mean"
    messages_per_input: int = 1
    entropy_weight: float | None = 0.5
    cost_margin: float | None = optional(None)
    temperature: float = optional(1.0)
    final_temperature: float = optional(1.0)
    anneal_steps: int = optional(1000)


@dataclass
class OptimizerConfig:
    name: str = "adam"
    lr: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    weight_decay: float = optional(0.0)
    decay_steps: int | None = optional(None)


@dataclass
class TrainingConfig:
    batch_size: int | None = 5120
    order: str = "fixed"
    revisit: float = optional(0.0)
    epoch_repeats: int = 60
    max_epochs: int | None = 3000
    max_steps: int | None = None
    eval_every: int | None = None
    stop_acc: float = 0.99999
    patience: int | None = optional(None)
    precision: str = "auto"
    path: str = "auto"
    checkpoint_seconds: float = operational(60.0)


@dataclass
class MetricsConfig:
    every: int = 500
    # Name -> {_target_: module.function, ...its keyword arguments}.
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass
class WandbConfig:
    mode: str = "offline"
    project: str = "lewis-hydra"
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    timeout_seconds: float = 10.0


@dataclass
class Config:
    """One run, fully resolved."""

    recipe: str = operational("paper")
    seed: int = 0
    parent: str | None = optional(None)
    game: GameConfig = field(default_factory=GameConfig)
    channel: ChannelConfig = field(default_factory=ChannelConfig)
    agent: AgentConfig = field(default_factory=AgentConfig)
    estimator: EstimatorConfig = field(default_factory=EstimatorConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    device: str = operational("auto")
    threads: int | None = operational(None)
    metrics: MetricsConfig = field(default_factory=MetricsConfig, metadata={"in_id": "never"})
    wandb: WandbConfig = field(default_factory=WandbConfig, metadata={"in_id": "never"})

    @property
    def batch_size(self) -> int:
        """Inputs per step. Left open, it grows slowly with the training set."""
        if self.training.batch_size is not None:
            return self.training.batch_size
        return max(32, 16 * round(self.game.n_train**0.3 / 2))

    @property
    def entropy_weight(self) -> float:
        """Left open, it is 0.4, or less where a symbol must tell more than one attribute.

        The cost is a mean over attributes and the entropy a mean over positions, so beyond
        c_len / i_att a random symbol would pay better than an informative one.
        """
        if self.estimator.entropy_weight is not None:
            return self.estimator.entropy_weight
        return round(0.4 * min(1, self.channel.c_len / self.game.i_att), 4)

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.game.n_train * self.training.epoch_repeats // self.batch_size)

    @property
    def eval_every(self) -> int:
        return self.training.eval_every or self.steps_per_epoch

    @property
    def step_budget(self) -> int:
        epochs = self.training.max_epochs
        caps = [self.training.max_steps, epochs and epochs * self.steps_per_epoch]
        return min(cap for cap in caps if cap is not None)


def from_dict(values: Mapping[str, Any]) -> Config:
    """Rebuild a config from plain data. Keys that it predates take their neutral values."""
    return cast(Config, _build(Config, values))


class Key(NamedTuple):
    name: str
    section: type | None  # its schema, if it has keys of its own
    in_id: str
    default: object


@cache
def keys_of(schema: type) -> list[Key]:
    """Cached, since reading a store walks the schema for every run."""
    return [
        Key(
            key.name,
            cast(type, key.type) if is_dataclass(key.type) else None,
            key.metadata.get("in_id", "always"),
            key.default,
        )
        for key in fields(schema)
    ]


def _build(schema: type, values: Mapping[str, Any]) -> Any:
    arguments = {
        name: _build(section, values[name]) if section else values[name]
        for name, section, _, _ in keys_of(schema)
        if name in values
    }
    return schema(**arguments)
