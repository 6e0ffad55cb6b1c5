"""The keys under `channel`."""

from dataclasses import dataclass
from typing import Any

from lewis_hydra.config.game import MAX_VALUES
from lewis_hydra.config.keys import Condition, hashed, operational, optional
from lewis_hydra.config.kinds import FAST, ON_CPU

MAX_LENGTH = 256

_VARIABLE = Condition(lambda c: c.channel.variable, "needs channel=variable")
_WITH_LENGTH_COST = Condition(lambda c: c.channel.length_cost, "it needs a channel.length_cost")


@dataclass
class ChannelConfig:
    """What a message can be, and what happens to it on its way to Receiver. With a fixed length,
    there are |C| = c_voc^c_len possible messages.
    """

    c_voc: int = hashed(100, range=(1, MAX_VALUES), engines=FAST)
    """How many symbols the vocabulary has. The end symbol of `channel.variable` is not one of them.
    """

    c_len: int = hashed(6, range=(1, MAX_LENGTH), engines=FAST)
    """How many symbols a message has. With `channel.variable`, this is the most that it may have
    before its end.
    """

    noise: float = optional(0.0, range=(0, 1), engines=FAST, in_stage=True)
    """The chance that a symbol is replaced in training. The new symbol is drawn uniformly, and may
    be the same. Accuracy is measured without noise, and at the end also through it, as
    `train_acc_noisy` and `test_acc_noisy`.

    This follows Kuciński et al. (2021), Catalytic Role of Noise and Necessity of Inductive Biases
    in the Emergence of Compositional Communication.
    """

    allow_undersized: bool = operational(False)
    """With true, a run trains even if there are fewer messages than inputs. Otherwise a sweep skips
    a setting of reconstruction with |C| < |I|, and a single run refuses it.
    """

    variable: bool = optional(False, engines=FAST)
    """With true, Sender has one more symbol, which ends the message. The empty message is allowed,
    so |C| = 1 + c_voc + ... + c_voc^c_len. Receiver reads up to and including the end symbol.
    Nothing after it reaches Receiver, the loss, the language file or a metric, and noise neither
    adds nor removes an end. Such a run also reports `mean_length`, `mean_length_weighted` and
    `abbreviation_p`.

    EGG counts the end symbol in both the vocabulary and the length: see docs/guide/egg.md.
    """

    length_cost: float = optional(
        0.0, range=(0, 1000), engines=FAST, in_stage=True, allowed_if=[_VARIABLE]
    )
    """What each symbol before a message's end adds to the cost. It needs `channel=variable`, and is
    part of the `cost` that is logged. A run with a length cost does not stop at convergence. It
    goes on until neither its accuracy nor its mean length has improved for 2,500 steps.
    """

    laziness: float = optional(
        0.0,
        range=(0, 1000),
        engines=FAST,
        in_stage=True,
        allowed_if=[_VARIABLE],
        acts_if=[_WITH_LENGTH_COST],
    )
    """Makes the length cost wait until the agents succeed. The length cost is multiplied by the
    batch's accuracy to this power. This is the lazy Sender of Rita, Chaabouni and Dupoux (CoNLL
    2020), who use 45 with a length cost of 0.1.
    """

    custom: Any = optional(None, names="class", engines=ON_CPU)
    """Your own noise, as `+channel.custom._target_=module.Class`. An instance is called with a
    message [batch, c_len, symbols], and returns what Receiver hears, in the same shape.
    """

    @property
    def n_symbols(self) -> int:
        """What Sender chooses among. The end symbol, if there is one, is number `c_voc`."""
        return self.c_voc + self.variable

    @property
    def capacity(self) -> int:
        """|C|, the number of possible messages."""
        lengths = range(self.c_len + 1) if self.variable else [self.c_len]
        return sum(int(self.c_voc**length) for length in lengths)
