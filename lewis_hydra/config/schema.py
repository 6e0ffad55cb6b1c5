"""The typed schema of a run's config. The defaults are the paper's.

`help/keys.toml` explains each key. `keys.py` explains `optional` and `operational`, which say
whether a key is part of a run's id. A file, a class or a run is *pinned* once planning has copied
it into the store and named it by its content.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from math import log, prod
from typing import Any, NamedTuple, cast

from lewis_hydra.config.keys import build, operational, optional

CONVERGED_ABOVE = 0.999
TEST_FRACTION = 0.1
SPLITS = ("train", "validation", "test")
READING_KEYS = ("attributes", "features", "names", "header")  # these say how game.data is read


@dataclass
class GameConfig:
    """What is talked about, and what Receiver must do with a message."""

    i_att: int = 2
    i_val: int = 10
    split: str = "text"
    split_seed: int = 0
    sample: int | None = optional(None)
    name: str = optional("reconstruction")
    values: list[int] | None = optional(None)
    frequencies: Any = optional("uniform")
    test_fraction: float = optional(TEST_FRACTION)
    validation_fraction: float = optional(0.0)
    candidates: int | None = optional(None)
    test_candidates: int | None = optional(None)
    distractors: str = optional("fresh")
    # A file's path; once pinned, NAME@DIGEST.
    data: str | None = optional(None)
    # How `data` is read. The objects that result are in the id, by their digest.
    attributes: Any = operational(None)
    features: Any = operational(None)
    names: Any = operational(None)
    header: bool | None = operational(None)
    standardize: bool = optional(True)
    # A user's own class: {_target_: module.Class, ...its keyword arguments}.
    task: Any = optional(None)
    view: Any = optional(None)  # a user's class, called on each agent's inputs in training
    shared_attributes: int | None = optional(None)
    # What planning found in `data` or `task`: {inputs, values, features, splits}, and
    # perhaps `image` (a shape), `names` (their stored copy) and `read` (a line for the plan).
    found: Any = operational(None)

    @property
    def kind(self) -> str:
        """The task: `reconstruction`, `discrimination`, or `own` for a user's class."""
        return "own" if self.task is not None else self.name

    @property
    def sizes(self) -> list[int]:
        """The number of values of each attribute."""
        if self.found:
            return cast(list[int], self.found["values"])
        return self.values or [self.i_val] * self.i_att

    @property
    def has_features(self) -> bool:
        """Whether Sender sees measured numbers or images, and not one-hot attributes."""
        return bool(self.found and self.found["features"])

    @property
    def image_shape(self) -> list[int] | None:
        """An image's [channels, height, width], or None if the inputs are not images."""
        return cast(list[int] | None, (self.found or {}).get("image"))

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the splits: SPLITS, and any further test sets that the data names."""
        named = (self.found or {}).get("splits") or ()
        return (*SPLITS, *sorted(set(named) - set(SPLITS)))

    @property
    def each_input_is_a_value(self) -> bool:
        """Whether there is just one attribute, and each input has its own value of it.

        Then nothing can be tested, since Sender has no way to know a value that it never saw.
        """
        return not self.has_features and self.sizes == [self.n_inputs]

    @property
    def n_features(self) -> int:
        """The width of what Sender sees. Smaller attributes are padded to the largest."""
        if self.has_features:
            return int(self.found["features"])
        return len(self.sizes) * max(self.sizes)

    @property
    def n_inputs(self) -> int:
        """|I|, or the size of its sample."""
        return int(self.found["inputs"]) if self.found else self.sample or prod(self.sizes)

    @property
    def n_test(self) -> int:
        return self._set_aside("test", self.test_fraction)

    @property
    def n_validation(self) -> int:
        return self._set_aside("validation", self.validation_fraction)

    @property
    def n_train(self) -> int:
        if self.found and self.found["splits"]:
            return int(self.found["splits"]["train"])
        return self._n_to_split - self.n_test - self.n_validation

    def candidates_in(self, split: str) -> int:
        """Return how many candidates a trial of this split has, or 0 in a task without any."""
        return (self.test_candidates if split != "train" else None) or self.candidates or 0

    @property
    def most_candidates(self) -> int:
        return max(map(self.candidates_in, SPLITS))

    @property
    def _n_to_split(self) -> int:
        """The number of inputs in all splits. The released split leaves out those with a 0."""
        return prod(n - 1 for n in self.sizes) if self.split == "released" else self.n_inputs

    def _set_aside(self, split: str, fraction: float) -> int:
        if self.found and self.found["splits"]:
            return int(self.found["splits"][split])
        if self.split == "released" or not fraction:
            return int(fraction * self._n_to_split)
        return max(1, round(fraction * self.n_inputs))


@dataclass
class ChannelConfig:
    """What a message can be, and what happens to it on its way."""

    c_voc: int = 100
    c_len: int = 6
    noise: float = optional(0.0)
    allow_undersized: bool = operational(False)
    variable: bool = optional(False)
    length_cost: float = optional(0.0)
    laziness: float = optional(0.0)
    custom: Any = optional(None)  # a user's noise

    @property
    def n_symbols(self) -> int:
        """What Sender chooses among. The end symbol, if there is one, is number `c_voc`."""
        return self.c_voc + self.variable

    @property
    def capacity(self) -> int:
        """|C|, the number of possible messages."""
        lengths = range(self.c_len + 1) if self.variable else [self.c_len]
        return sum(int(self.c_voc**length) for length in lengths)


class Network(NamedTuple):
    """The recurrent or Transformer layers of one agent."""

    cell: str
    hidden: int
    layers: int


@dataclass
class AgentConfig:
    """The networks of Sender and Receiver."""

    cell: str = "gru"
    hidden: int = 500
    layers: int = 1
    sender_embedding: int = 5
    receiver_embedding: int = 30
    reset_receiver_every: int | None = optional(None)
    # A user's own class: {_target_: module.Class, ...its keyword arguments}.
    sender: Any = optional(None)
    receiver: Any = optional(None)
    sender_cell: str | None = optional(None)
    sender_hidden: int | None = optional(None)
    sender_layers: int | None = optional(None)
    receiver_cell: str | None = optional(None)
    receiver_hidden: int | None = optional(None)
    receiver_layers: int | None = optional(None)
    heads: int = optional(4)
    impatient: bool = optional(False)
    input_gain: float | None = optional(None)
    memory_bias: float = optional(0.0)
    memory_spread: float = optional(0.0)
    encoder: Any = optional(None)  # a user's module, between an input and a built-in agent
    # A finished run; once pinned, NAME@DIGEST.
    sender_from: str | None = optional(None)
    receiver_from: str | None = optional(None)
    # What planning found: the roles in which the user's class is a subclass of ours.
    subclasses: list[str] | None = operational(None)

    @property
    def custom(self) -> bool:
        """Whether either agent is a user's class."""
        return self.sender is not None or self.receiver is not None

    @property
    def of_sender(self) -> Network:
        return self._network(self.sender_cell, self.sender_hidden, self.sender_layers)

    @property
    def of_receiver(self) -> Network:
        return self._network(self.receiver_cell, self.receiver_hidden, self.receiver_layers)

    @property
    def widest(self) -> int:
        return max(self.of_sender.hidden, self.of_receiver.hidden)

    def _network(self, cell: str | None, hidden: int | None, layers: int | None) -> Network:
        return Network(cell or self.cell, hidden or self.hidden, layers or self.layers)


@dataclass
class PopulationConfig:
    """How many agents there are, and how many generations of them."""

    senders: int = optional(1)
    receivers: int = optional(1)
    sender_speeds: list[float] | None = optional(None)
    receiver_speeds: list[float] | None = optional(None)
    generations: int = optional(1)
    imitation_steps: int = optional(100)
    listening_steps: int = optional(0)
    pairs: Any = optional(None)  # ring, or a list of [Sender, Receiver] numbered from 1

    @property
    def links(self) -> list[tuple[int, int]]:
        """Each Sender and Receiver that may play together, numbered from 0."""
        if self.pairs is None:
            return list(product(range(self.senders), range(self.receivers)))
        if self.pairs == "ring":
            ring = ((i, (i + j) % self.receivers) for i in range(self.senders) for j in (0, 1))
            return list(dict.fromkeys(ring))
        return [(sender - 1, receiver - 1) for sender, receiver in self.pairs]


@dataclass
class EstimatorConfig:
    """How Sender gets a gradient through its discrete symbols."""

    name: str = "reinforce"
    baseline: str = "running_mean"
    messages_per_input: int = 1
    entropy_weight: float | None = 0.5
    cost_margin: float | None = optional(None)
    temperature: float = optional(1.0)
    final_temperature: float = optional(1.0)
    anneal_steps: int = optional(1000)
    heat: float = optional(0.0)
    heat_length: int | None = optional(None)
    trials_per_message: int = optional(1)
    reward: str = optional("loss")
    hard: bool = optional(True)
    custom: Any = optional(None)  # a user's estimator

    @property
    def is_leave_one_out(self) -> bool:
        return not self.custom and self.name == "reinforce" and self.baseline == "leave_one_out"


@dataclass
class OptimizerConfig:
    """How a gradient changes the weights."""

    name: str = "adam"
    lr: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    weight_decay: float = optional(0.0)
    decay_steps: int | None = optional(None)
    cold_factor: float = optional(1.0)
    lr_width: int | None = optional(None)
    sender_lr: float | None = optional(None)
    receiver_lr: float | None = optional(None)
    clip_norm: float | None = optional(None)
    custom: Any = optional(None)  # a class of torch.optim's kind


@dataclass
class TrainingConfig:
    """What a step sees, when a run stops, and how it is computed."""

    batch_size: int | None = 5120
    order: str = "fixed"
    revisit: float = optional(0.0)
    revisit_memory: float = optional(0.0)
    epoch_repeats: int = 60
    max_epochs: int | None = 3000
    max_steps: int | None = None
    eval_every: int | None = None
    stop_acc: float = 0.99999
    patience: int | None = optional(None)
    phase_patience: int | None = optional(None)
    give_up_below: float = optional(0.0)
    frozen: list[str] | None = optional(None)
    stages: Any = optional(None)  # a list of dictionaries, which stages.py reads
    snapshot_every: int | None = operational(None)
    precision: str = "auto"
    path: str = "auto"
    checkpoint_seconds: float = operational(60.0)
    # What planning found: the names of the methods that change nothing but Sender's cost.
    cost_only: list[str] | None = operational(None)


@dataclass
class MetricsConfig:
    """What is measured of the language, and how often."""

    every: int = 500
    # Name -> {_target_: module.function, ...its keyword arguments}.
    extra: dict[str, Any] = field(default_factory=dict)
    # Built-in metrics beyond the usual ones: a list of names, or `all`.
    more: Any = operational(None)


@dataclass
class WandbConfig:
    """Where a run is mirrored in Weights & Biases."""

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
    language: str | None = optional(None)  # a file's path; once pinned, NAME@DIGEST
    corrections: list[str] | None = optional(None)  # planning fills it in: see corrections.py
    # Each is NAME -> {_target_: module.Class, ...its keyword arguments}.
    methods: Any = optional(None)
    probes: Any = operational(None)
    game: GameConfig = field(default_factory=GameConfig)
    channel: ChannelConfig = field(default_factory=ChannelConfig)
    agent: AgentConfig = field(default_factory=AgentConfig)
    population: PopulationConfig = field(default_factory=PopulationConfig)
    estimator: EstimatorConfig = field(default_factory=EstimatorConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    device: str = operational("auto")
    threads: int | None = operational(None)
    metrics: MetricsConfig = field(default_factory=MetricsConfig, metadata={"in_id": "never"})
    wandb: WandbConfig = field(default_factory=WandbConfig, metadata={"in_id": "never"})

    @property
    def is_learner(self) -> bool:
        """Whether Sender is a fixed language, which only Receiver has to learn."""
        return self.parent is not None or self.language is not None

    # The values below follow the setting. Released runs rely on their formulas, which never change.

    @property
    def batch_size(self) -> int:
        """The number of inputs in a step. If the key is null, it grows slowly with the game."""
        if self.training.batch_size is not None:
            return self.training.batch_size
        return max(32, 16 * round(self.game.n_train**0.3 / 2))

    @property
    def entropy_weight(self) -> float:
        """The weight of the entropy bonus. If the key is null, it follows the setting.

        It is then 0.4, or less where a symbol must tell more than one attribute. The cost is a mean
        over attributes and the entropy a mean over positions, so beyond c_len / i_att a random
        symbol would pay better than an informative one.
        """
        if self.estimator.entropy_weight is not None:
            return self.estimator.entropy_weight
        return round(0.4 * min(1, self.channel.c_len / self.game.i_att), 4)

    @property
    def lr(self) -> float:
        """The learning rate. A wider layer sums more changed weights, so it needs a lower one."""
        width = self.optimizer.lr_width or self.agent.widest
        return self.optimizer.lr * min(1, width / self.agent.widest)

    @property
    def hot_temperatures(self) -> tuple[float, float]:
        """The temperature of the first hot phase, and that of the later ones.

        Later ones are hotter, since they must change a language that has already settled.
        """
        game, heat = self.game, self.estimator.heat
        if length := self.estimator.heat_length:  # long messages are learnt slowly when it is hot
            first = heat * min(1, length / self.channel.c_len) ** 2
        else:  # when it is hot, Sender fills a wide channel with synonyms
            room = max(0, log(self.channel.capacity) - log(game.n_inputs))
            first = heat / (1 + room / 3)
        # What two inputs pay for sharing a message must outweigh the temperature in any game.
        parts = 1.0
        if game.kind == "reconstruction":  # the cost is a mean over attributes; they differ in one
            parts = len(game.sizes)
        elif game.kind == "discrimination":  # they pay only when one is the other's distractor
            parts = max(1, (game.n_train - 1) / (game.candidates_in("train") - 1))
        return first / parts, min(2 * first, 1.2 * heat) / parts

    @property
    def trials_per_message(self) -> int:
        """Over how many trials training averages the loss of a message.

        No distractor appears in two of them, so a small game gets fewer than the key asks for.
        """
        game = self.game
        if not self.can_deal_several_trials:
            return 1
        most = (game.n_train - 1) // (game.candidates_in("train") - 1)
        return max(1, min(self.estimator.trials_per_message, most))

    @property
    def can_deal_several_trials(self) -> bool:
        """Whether `estimator.trials_per_message` applies to this run.

        The distractors must be drawn at random. A user's Receiver takes only one trial, and a
        user's encoder or view would make the further candidates slow to score.
        """
        game, agent = self.game, self.agent
        at_random = game.distractors == "fresh" and game.shared_attributes is None
        users_own = agent.receiver or agent.encoder or game.view
        return game.kind == "discrimination" and at_random and not users_own

    def derived_values(self) -> dict[str, float | None]:
        """Return the values that follow the setting, by their columns' names.

        Nobody types them, so a sweep may vary them without its author's knowing.
        """
        hot = self.estimator.heat and self.estimator.is_leave_one_out
        return {
            "batch_size": self.batch_size,
            "entropy_weight": self.entropy_weight,
            "learning_rate": self.lr,
            "n_trials": self.trials_per_message if self.game.candidates else None,
            "hot_temperature": round(self.hot_temperatures[0], 6) if hot else None,
        }

    @property
    def steps_per_epoch(self) -> int:
        """The steps in which every training input is seen `training.epoch_repeats` times."""
        return -(-self.game.n_train * self.training.epoch_repeats // self.batch_size)

    @property
    def eval_every(self) -> int:
        """The steps between two evaluations. If the key is null, it is an epoch."""
        return self.training.eval_every or self.steps_per_epoch

    @property
    def step_budget(self) -> int:
        """The most steps that a stage with this config takes."""
        epochs = self.training.max_epochs
        caps = [self.training.max_steps, epochs and epochs * self.steps_per_epoch]
        return min(cap for cap in caps if cap is not None)


def from_dict(values: Mapping[str, Any]) -> Config:
    """Rebuild a config from plain data. Keys that it predates take their neutral values."""
    return cast(Config, build(Config, values))
