"""The keys under `optimizer`."""

from dataclasses import dataclass
from typing import Any

from lewis_hydra.config.agent import UNITS
from lewis_hydra.config.keys import MANY, Condition, hashed, optional
from lewis_hydra.config.kinds import FAST, ON_CPU, OPTIMIZERS, OptimizerKind
from lewis_hydra.config.training import WITH_PHASES

_POSITIVE = (1e-12, 1e38)
_BETAS = (0, 0.999999)

_BUILT_IN = Condition(
    lambda c: not c.optimizer.custom,
    "optimizer.custom takes its own keywords, as in +optimizer.custom.weight_decay=0.1",
)
_SECOND_MOMENT = Condition(
    lambda c: c.optimizer.kind.has_second_moment, "this optimizer has no second moment"
)
_SENDER_LEARNS = Condition(lambda c: c.learns("sender"), "Sender does not learn")
_RECEIVER_LEARNS = Condition(lambda c: c.learns("receiver"), "Receiver does not learn")
_AT_OUR_RATE = Condition(
    lambda c: "lr" not in c.optimizer.custom,
    "takes our rate, so optimizer.custom.lr would be overruled: set optimizer.lr",
)


@dataclass
class OptimizerConfig:
    """How a gradient changes the weights."""

    name: str = hashed("adam", choices=OPTIMIZERS, acts_if=[_BUILT_IN])
    """The optimizer."""

    lr: float = hashed(0.001, range=_POSITIVE, engines=FAST, in_stage=True)
    """The learning rate."""

    beta1: float = hashed(0.9, range=_BETAS, engines=FAST, acts_if=[_BUILT_IN])
    """The decay of Adam's mean of the gradients. For SGD, this is the momentum."""

    beta2: float = hashed(0.999, range=_BETAS, engines=FAST, acts_if=[_BUILT_IN, _SECOND_MOMENT])
    """The decay of Adam's mean of the squared gradients."""

    weight_decay: float = optional(
        0.0, range=(0, 1000), engines=FAST, in_stage=True, acts_if=[_BUILT_IN]
    )
    """How strongly the weights are pulled towards 0. It does not act in cold phases, nor on the
    parameters of your methods.
    """

    decay_steps: int | None = optional(None, range=(1, MANY), engines=FAST, in_stage=True)
    """After how many steps the learning rate has halved. The rate is lr / (1 + step / decay_steps).
    Null keeps it constant.
    """

    cold_factor: float = optional(
        1.0, range=(0, 1), engines=FAST, in_stage=True, acts_if=[WITH_PHASES]
    )
    """Multiplies the learning rate in cold phases. It needs `training.phase_patience`."""

    lr_width: int | None = optional(None, range=UNITS, engines=FAST)
    """Lowers the learning rate for wide agents. If the wider agent has more units than this, the
    rate falls in proportion. Null leaves it alone.
    """

    sender_lr: float | None = optional(
        None, range=_POSITIVE, engines=FAST, in_stage=True, acts_if=[_SENDER_LEARNS]
    )
    """The learning rate of Sender alone. Null follows `optimizer.lr`."""

    receiver_lr: float | None = optional(
        None, range=_POSITIVE, engines=FAST, in_stage=True, acts_if=[_RECEIVER_LEARNS]
    )
    """The learning rate of Receiver alone. Null follows `optimizer.lr`."""

    clip_norm: float | None = optional(None, range=_POSITIVE, engines=FAST, in_stage=True)
    """The most that the norm of the whole gradient may be. Null does not clip."""

    custom: Any = optional(None, names="class", engines=ON_CPU, allowed_if=[_AT_OUR_RATE])
    """Any other optimizer, as `+optimizer.custom._target_=torch.optim.RMSprop`. Give its keywords
    beside it, as in `+optimizer.custom.momentum=0.9`. Our learning rates, their schedule and the
    clipping apply, but our betas and weight decay do not.
    """

    @property
    def kind(self) -> OptimizerKind:
        return OPTIMIZERS[self.name]
