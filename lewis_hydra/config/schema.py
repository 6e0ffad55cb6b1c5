"""A run's config, and the values that follow from several of its sections.

The defaults are the paper's. Each section has a file of its own, and `keys.py` says how a key is
declared. A file, a class or a run is *pinned* once planning has copied it into the store and named
it by its content, as NAME@DIGEST.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import log
from typing import Any, cast

from lewis_hydra.config.agent import AgentConfig, Network
from lewis_hydra.config.channel import ChannelConfig
from lewis_hydra.config.estimator import EstimatorConfig
from lewis_hydra.config.game import SEEDS, GameConfig
from lewis_hydra.config.keys import (
    Condition,
    build,
    hashed,
    leaves,
    operational,
    operational_collection,
    optional,
)
from lewis_hydra.config.kinds import FAST, ON_CPU
from lewis_hydra.config.metrics import MetricsConfig
from lewis_hydra.config.optimizer import OptimizerConfig
from lewis_hydra.config.population import PopulationConfig
from lewis_hydra.config.training import TrainingConfig
from lewis_hydra.config.wandb import WandbConfig

_NO_LANGUAGE = Condition(
    lambda c: c.language is None,
    "cannot be combined with language: each gives the language to learn",
)


@dataclass
class Config:
    """One run, fully resolved."""

    recipe: str = operational("paper")
    """The agents and the way to train them, as a whole. The values that a recipe sets enter the id,
    and its name does not.
    """

    seed: int = hashed(0, range=SEEDS, engines=FAST)
    """The seed of the first weights and of all sampling. It does not change the split, which
    follows `game.split_seed`.
    """

    parent: str | None = optional(None, engines=FAST, allowed_if=[_NO_LANGUAGE])
    """The id of a finished run, whose language a new Receiver learns. The new run is a learner: its
    Sender is a table of the parent's greedy messages, and it reports its `learning_speed`. In a
    population, the first Sender's messages are taken. The game and the channel are the parent's, so
    other values for them are refused. If a launch holds both a learner and its parent, it trains
    the parent first. `experiment=transmission` chooses parents for you.
    """

    parent_language: str | None = optional(None, engines=FAST, from_planning=True)
    """Not for typing: a checksum of the parent's language. If the parent is trained again and finds
    another language, its learners are new runs.
    """

    language: str | None = optional(None, names="file", engines=FAST)
    """A file with a language that a new Receiver learns. The run is a learner, as with `parent`,
    and `language=a.csv,b.csv` sweeps over files.

    The file is any that `score` reads without options. Its attributes are matched to the game's
    inputs by their values, or by your own names for them in `game.data`. It is refused if it lacks
    an input, has more symbols than `channel.c_voc`, or has messages that do not fit
    `channel.c_len`. The content enters the id and is copied into the store, so the run still loads
    after the file is gone.
    """

    corrections: list[str] | None = optional(None, engines=FAST, from_planning=True)
    """Not for typing: the launch lists here the corrections that change what this run computes.
    They give it another id than it had before them, and the changelog describes each.
    """

    methods: Any = optional(None, names="classes", engines=ON_CPU)
    """Your own changes to the training, each as `+methods.NAME._target_=module.Class`. The class is
    built with the keywords beside `_target_`, such as `+methods.NAME.weight=0.1`. Every member is
    optional, and several methods can be used at once. docs/guide/method.md shows how to write one.

    - `loss(play)` returns a number or [batch], with a gradient. It is added to the loss, and logged
      as `loss_NAME`. It may return a dictionary of such parts, each logged as `loss_NAME_KEY`.
    - `cost(play)` returns [batch]. It is added to what Sender pays for each message, and logged as
      `cost_NAME`. Sender learns of it by REINFORCE, also under Gumbel.
    - `setup(sender, receiver)` is called before the first step, and again after an agent was
      renewed or has imitated a language.
    - `after_step(play)` is called after the weights have changed.
    - `measure(play)` makes the method a probe too.

    `loss` and `cost` may return None to skip a step. `cost` and `after_step` run under
    `torch.no_grad()`. If `__init__` names any of `i_att`, `i_val`, `c_voc`, `c_len`, `n_features`
    and `outputs` without a default, it gets that size.

    A method that is a `torch.nn.Module` may make parameters in `__init__` or `setup`. Those that
    require a gradient are trained by the run's optimizer, without weight decay. A checkpoint holds
    a method's modules and its attributes, such as numbers, arrays, containers and generators, so an
    interrupted run resumes bit for bit. On resuming, `setup` runs before the state is loaded. A
    module that neither it nor `__init__` makes cannot be loaded, and the run then starts again.

    In a population, one instance serves all the pairs, so a method that has a `setup` is refused
    there.
    """

    probes: Any = operational(None, names="classes")
    """Your own measurements during training, each as `+probes.NAME._target_=module.Class`. At each
    evaluation, the class's `measure(play)` returns a dictionary of numbers, and each is logged as
    `metric_KEY`. `play` holds the first pair's greedy messages for the training inputs, without
    noise. If these would take more than 256 MB, it holds a random sample of them.

    A probe gets copies of the agents and random numbers of its own, so it changes neither the
    engine nor the result. Keep it in another file than your methods and agents, or editing it would
    make new runs. A launch measures its finished runs with a new or edited probe, from their
    final weights and any snapshots.
    """

    game: GameConfig = field(default_factory=GameConfig)
    channel: ChannelConfig = field(default_factory=ChannelConfig)
    agent: AgentConfig = field(default_factory=AgentConfig)
    population: PopulationConfig = field(default_factory=PopulationConfig)
    estimator: EstimatorConfig = field(default_factory=EstimatorConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    device: str = operational("auto")
    """Where a run trains: `auto`, `cpu`, `cuda` or `cuda:N`. It is decided on the machine that
    trains the run. Without a GPU, `auto` uses the CPU and `cuda` fails. With one, `auto` takes it
    unless all of a launch's runs are small: no agent has 256 units, and no batch has 1,024 inputs.
    On a cluster, `cpu` asks for no GPU.
    """

    threads: int | None = operational(None, range=(1, 1024))
    """How many CPU threads each run uses. Null is 1. More threads speed up a lone run whose agents
    have 256 units or more, and they change its rounding. A run that is resumed or continued keeps
    its number.
    """

    metrics: MetricsConfig = operational_collection(MetricsConfig)
    wandb: WandbConfig = operational_collection(WandbConfig)

    @property
    def is_learner(self) -> bool:
        """Whether Sender is a fixed language, which only Receiver has to learn."""
        return self.parent is not None or self.language is not None

    def learns(self, role: str) -> bool:
        """Return whether the `sender` or the `receiver` learns."""
        is_fixed = role == "sender" and self.is_learner
        return not is_fixed and role not in (self.training.frozen or ())

    @property
    def built_in_networks(self) -> dict[str, Network]:
        """By role, the networks of the agents that are ours, or are subclasses of ours."""
        agent = self.agent
        subclasses = agent.subclasses or ()
        networks: dict[str, Network] = {}
        if agent.dialogue:
            return networks
        if not self.is_learner and (not agent.sender or "sender" in subclasses):
            networks["sender"] = agent.of_sender
        if not agent.receiver or "receiver" in subclasses:
            networks["receiver"] = agent.of_receiver
        return networks

    @property
    def turns(self) -> list[tuple[str, int]]:
        """For each symbol of a round, who says it and the size of their vocabulary."""
        if found := self.agent.turns:
            return [(speaker, found["symbols"][speaker]) for speaker in found["order"]]
        return [("sender", self.channel.n_symbols)] * self.channel.c_len

    @property
    def speakers(self) -> list[str]:
        """The names of those who speak in a round, with `sender` first."""
        return list(dict.fromkeys(["sender", *dict(self.turns)]))

    @property
    def messages_vary(self) -> bool:
        """Whether one input may get many greedy messages, so that a language lists rounds."""
        found = self.agent.turns
        return found["is_random"] if found else self.game.sender_sees_deal

    # The values below follow the setting. Released runs rely on their formulas, which never change.

    @property
    def batch_size(self) -> int:
        """The number of inputs in a step. If the key is null, it grows slowly with the game."""
        if self.training.batch_size is not None:
            return self.training.batch_size
        n_train = max(0, self.game.n_train)  # a setting that is skipped may have too few
        return max(32, 16 * round(n_train**0.3 / 2))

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
        game = self.game
        heat = self.estimator.heat
        if length := self.estimator.heat_length:  # long messages are learnt slowly when it is hot
            first = heat * min(1, length / self.channel.c_len) ** 2
        else:  # when it is hot, Sender fills a wide channel with synonyms
            room = max(0, log(self.channel.capacity) - log(game.n_inputs))
            first = heat / (1 + room / 3)
        # What two inputs pay for sharing a message must outweigh the temperature in any game.
        parts = 1.0
        if game.task_kind.names_attributes:  # the cost is a mean over them, and they differ in one
            parts = len(game.sizes)
        elif game.task_kind.has_candidates:  # they pay only when one is the other's distractor
            parts = max(1, (game.n_train - 1) / (game.candidates_in("train") - 1))
        return first / parts, min(2 * first, 1.2 * heat) / parts

    @property
    def trials_per_message(self) -> int:
        """Over how many trials training averages the loss of a message.

        No distractor appears in two of them, so a small game gets fewer than the key asks for.
        """
        game = self.game
        # A run that was stored without this correction had one trial.
        had_one = self.users_code_meets_candidates and "own_trials" not in (self.corrections or ())
        if had_one or not self.can_deal_several_trials:
            return 1
        most = (game.n_train - 1) // (game.candidates_in("train") - 1)
        return max(1, min(self.estimator.trials_per_message, most))

    @property
    def messages_per_step(self) -> int:
        return self.batch_size * self.estimator.messages_per_input

    @property
    def candidates_per_step(self) -> int:
        """How many candidates Receiver scores in a step, over all the trials of all messages."""
        return self.messages_per_step * self.trials_per_message * self.game.candidates_in("train")

    @property
    def can_deal_several_trials(self) -> bool:
        """Whether there are distractors that are drawn at random, and Sender does not see them."""
        game = self.game
        at_random = game.distractors == "fresh" and game.shared_attributes is None
        return game.task_kind.has_candidates and at_random and not game.sender_sees_deal

    @property
    def users_code_meets_candidates(self) -> bool:
        users_own = self.agent.receiver or self.agent.encoder or self.game.view
        return self.game.task_kind.has_candidates and bool(users_own)

    def derived_values(self) -> dict[str, float | None]:
        """Return the values that follow the setting, by their columns' names.

        Nobody types them, so a sweep may vary them without its author's knowing.
        """
        return {
            "batch_size": self.batch_size,
            "entropy_weight": self.entropy_weight,
            "learning_rate": self.lr,
            "n_trials": self.trials_per_message if self.game.candidates else None,
            "hot_temperature": round(self.hot_temperatures[0], 6)
            if self.estimator.is_hot
            else None,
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


DECLARED = {name: key for name, key, _ in leaves(Config())}  # every key, by its dotted name


def from_dict(values: Mapping[str, Any]) -> Config:
    """Rebuild a config from plain data. Keys that it predates take their neutral values."""
    return cast(Config, build(Config, values))
