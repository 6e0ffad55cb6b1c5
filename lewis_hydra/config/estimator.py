"""The keys under `estimator`."""

from dataclasses import dataclass
from typing import Any

from lewis_hydra.config.channel import MAX_LENGTH
from lewis_hydra.config.keys import MANY, Condition, hashed, optional
from lewis_hydra.config.kinds import ESTIMATORS, FAST, ON_CPU, OWN_ESTIMATOR, EstimatorKind

_TEMPERATURES = (0.001, 1000)

_BUILT_IN = Condition(lambda c: not c.estimator.custom, "estimator.custom takes its place")
_NOT_REPLACED = Condition(
    _BUILT_IN.holds, "cannot be combined with estimator.custom, which takes its place"
)
_HAS_BASELINE = Condition(lambda c: c.estimator.kind.has_baseline, "this estimator has no baseline")
_SEVERAL_MESSAGES = Condition(
    lambda c: not c.estimator.is_leave_one_out or c.estimator.messages_per_input > 1,
    "needs estimator.messages_per_input >= 2",
)
_LEAVE_ONE_OUT = Condition(
    lambda c: c.estimator.is_leave_one_out, "it needs estimator.baseline=leave_one_out"
)
_HOT = Condition(
    lambda c: c.estimator.is_hot, "it needs estimator.heat above 0, with leave_one_out"
)
_RELAXED = Condition(lambda c: c.estimator.kind.is_relaxed, "it needs estimator=gumbel")
_NOT_RELAXED = Condition(
    lambda c: not c.estimator.kind.is_relaxed,
    "has no gradient, and so needs REINFORCE and not Gumbel",
)
_ANNEALED = Condition(
    lambda c: c.estimator.temperature != c.estimator.final_temperature,
    "the first temperature is the final one",
)
_SEVERAL_TRIALS = Condition(
    lambda c: c.can_deal_several_trials,
    "it needs candidates with game.distractors=fresh, and without game.shared_attributes or "
    "game.sender_sees",
)
_SOMEONE_SIGNALS = Condition(
    lambda c: not c.agent.dialogue or len(c.speakers) > 1, "only `sender` speaks in this dialogue"
)
_COLUMN_IS_FREE = Condition(
    lambda c: "estimator" not in (c.methods or ()),
    "is logged as loss_estimator, so methods.estimator needs another name",
)


@dataclass
class EstimatorConfig:
    """How Sender gets a gradient through its discrete symbols. With REINFORCE, the loss is the mean
    of `task_loss + (cost - baseline) * log p(message) - entropy_weight * entropy`. The cost is the
    task's loss again, without a gradient, plus any length cost and your methods' costs. The
    log-probability is summed over a message's positions, and Sender's entropy is averaged over
    them.
    """

    name: str = hashed("reinforce", choices=ESTIMATORS, allowed_if=[_NOT_REPLACED])
    """The estimator."""

    baseline: str = hashed(
        "running_mean",
        choices={"running_mean": FAST, "leave_one_out": FAST},
        allowed_if=[_SEVERAL_MESSAGES],
        acts_if=[_BUILT_IN, _HAS_BASELINE],
    )
    """What REINFORCE compares a message's cost with. `running_mean` is the mean cost of all earlier
    batches. `leave_one_out` is the mean cost of the other messages for the same input, and needs an
    `estimator.messages_per_input` of 2 or more.
    """

    messages_per_input: int = hashed(1, range=(1, 1024), engines=FAST, in_stage=True)
    """How many messages Sender samples for each input of a batch."""

    entropy_weight: float | None = hashed(0.5, range=(0, 1000), engines=FAST, in_stage=True)
    """The weight of the entropy bonus, which keeps Sender exploring. Null is 0.4, times c_len /
    i_att if that is below 1.
    """

    cost_margin: float | None = optional(
        None, range=(1e-6, 1e6), engines=FAST, in_stage=True, acts_if=[_LEAVE_ONE_OUT]
    )
    """Limits how much one very bad message can count. With `leave_one_out`, Sender sees a cost as
    at most this much above the best for the same input. This biases the gradient. Null sets no
    limit.
    """

    temperature: float = optional(
        1.0, range=_TEMPERATURES, engines=FAST, in_stage=True, acts_if=[_RELAXED]
    )
    """The temperature of Gumbel-softmax at the first step."""

    final_temperature: float = optional(
        1.0, range=_TEMPERATURES, engines=FAST, in_stage=True, acts_if=[_RELAXED]
    )
    """The temperature of Gumbel-softmax from `estimator.anneal_steps` on."""

    anneal_steps: int = optional(
        1000, range=(1, MANY), engines=FAST, in_stage=True, acts_if=[_RELAXED, _ANNEALED]
    )
    """Over how many steps Gumbel's temperature moves to its final value. It moves geometrically."""

    heat: float = optional(
        0.0, range=(0, 1000), engines=FAST, in_stage=True, acts_if=[_LEAVE_ONE_OUT]
    )
    """How widely Sender explores in a hot phase. It needs `leave_one_out`. Above 0, Sender imitates
    its own messages in a hot phase, with the weights softmax(-cost / T - log p) over those for each
    input. Receiver learns from 0.7 of those weights and 0.3 of equal ones. This is the wake phase
    of reweighted wake-sleep (Bornschein and Bengio, 2015). At 0, hot phases use leave-one-out, as
    cold ones do.

    The temperature follows the setting. Unless `estimator.heat_length` is set, T = heat / (1 +
    ln(|C| / |I|) / 3), where the logarithm counts as at least 0. Later hot phases have twice that
    T, but at most 1.2 times the heat. In reconstruction, T is divided by i_att, since the cost is a
    mean over attributes. In discrimination, it is multiplied by the chance that a given other input
    is among the candidates.

    T is in the units of the cost. If your own task has costs far from a cross-entropy's, scale this
    key and `estimator.entropy_weight` with them.
    """

    heat_length: int | None = optional(None, range=(1, MAX_LENGTH), engines=FAST, acts_if=[_HOT])
    """Makes the temperature follow the length of a message, and not the size of the channel. Up to
    this length, T is `estimator.heat`. Beyond it, T = heat (heat_length / c_len)², since agents
    that start out forgetting learn long messages very slowly at a high temperature.
    """

    trials_per_message: int = optional(1, range=(1, 1024), engines=FAST, acts_if=[_SEVERAL_TRIALS])
    """In discrimination, over how many trials the loss of each message is averaged in training.
    Each has its own distractors, so the game and the expected loss stay the same, and the gradient
    is less noisy. With one trial, two inputs that share a message seldom meet, and little pushes
    them apart.

    A small game gets only as many trials as it has distinct distractors for, and there is one with
    `game.distractors=batch` or `game.shared_attributes`. The column `n_trials` says what a run had.
    A Receiver of your own is called with a row for each trial, so lower this key if that is slow.
    A method's `play.output` and `play.correct` are those of the first trial, and so is a reward of
    0 or 1.
    """

    reward: str = optional(
        "loss", choices={"loss": FAST, "accuracy": FAST}, in_stage=True, allowed_if=[_NOT_RELAXED]
    )
    """What Sender is paid for a message. `loss` pays the negative of the task's loss. `accuracy`
    pays 1 if Receiver is right and 0 if not, and needs REINFORCE. Receiver learns from the loss
    either way.
    """

    hard: bool = optional(
        True,
        engines=FAST,
        in_stage=True,
        allowed_if=[Condition(_RELAXED.holds, "needs estimator=gumbel")],
    )
    """Whether Gumbel-softmax sends discrete symbols in training. With false, the relaxed symbols
    themselves are sent. Evaluation always uses discrete ones.
    """

    signalling: float = optional(
        0.0, range=(0, 1000), engines=ON_CPU, in_stage=True, acts_if=[_SOMEONE_SIGNALS]
    )
    """The weight of a bonus on the information in what is said. Without it, a speaker seldom learns
    to ask, since nothing rewards a question until it is heeded. Try 1. In a dialogue, it goes to
    every speaker but `sender`, whose answers it would fix before the questions mean anything. In
    any other game it goes to Sender.

    For each symbol, the bonus is the entropy of its mean distribution less its mean
    entropy, among the rounds of the batch that have said the same so far. These are added up. This
    is known as positive signalling, except that here a symbol earns nothing by repeating another.
    """

    custom: Any = optional(None, names="class", engines=ON_CPU, allowed_if=[_COLUMN_IS_FREE])
    """Your own estimator, as `+estimator.custom._target_=module.Class`. It is a method that stands
    in for REINFORCE. Its `loss(play)` takes the place of our term `(cost - baseline) * log p`, and
    is logged as `loss_estimator`. The task's loss and the entropy bonus stay.

    It may have `choose(log_probs)`, which turns [batch, symbols] into the one-hot symbols that are
    sent. If it has no `loss`, those symbols must carry a gradient, as Gumbel's do.
    """

    @property
    def kind(self) -> EstimatorKind:
        return OWN_ESTIMATOR if self.custom else ESTIMATORS[self.name]

    @property
    def is_leave_one_out(self) -> bool:
        return self.kind.has_baseline and self.baseline == "leave_one_out"

    @property
    def is_hot(self) -> bool:
        """Whether its hot phases have a temperature."""
        return self.is_leave_one_out and self.heat > 0
