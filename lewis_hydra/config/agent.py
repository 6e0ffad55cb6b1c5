"""The keys under `agent`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from lewis_hydra.config.keys import MANY, Condition, hashed, operational, optional
from lewis_hydra.config.kinds import CELLS, FAST, ON_CPU, CellKind
from lewis_hydra.errors import UserError

if TYPE_CHECKING:
    from lewis_hydra.config.schema import Config

ROLES = ("sender", "receiver")
UNITS = (1, 16_384)
_LAYERS = (1, 16)


class Network(NamedTuple):
    """The recurrent or Transformer layers of one agent."""

    cell: str
    hidden: int
    layers: int

    @property
    def kind(self) -> CellKind:
        return CELLS[self.cell]


class Turns(TypedDict):
    """What planning found in `agent.dialogue`."""

    order: list[str]  # who says each symbol of a round
    symbols: dict[str, int]  # the size of each speaker's vocabulary
    is_random: bool  # whether chance has a part in a greedy round
    units: int  # of its widest layer


def _built_in(role: str, *, or_width_counts: bool = False) -> Condition:
    """Make the condition that an agent is ours. The rate may follow its width even if it is not."""
    return Condition(
        lambda c: role in c.built_in_networks or (or_width_counts and c.optimizer.lr_width),
        f"{role.title()} is not the built-in one",
    )


def _not_overruled(name: str, *, width_counts: bool = False) -> Condition:
    """Make the condition that some agent takes this key, and not its own `ROLE_NAME`."""

    def holds(config: "Config") -> bool:
        roles = ROLES if width_counts and config.optimizer.lr_width else config.built_in_networks
        return not all(getattr(config.agent, f"{role}_{name}") for role in roles)

    return Condition(holds, f"each agent has its own {name}")


_OUR_SENDER = _built_in("sender")
_OUR_RECEIVER = _built_in("receiver")
_SEQUENTIAL = Condition(
    lambda c: c.agent.of_receiver.kind.is_sequential,
    "a feed-forward Receiver has one layer and no embedding",
)
_GATED = Condition(
    lambda c: any(network.kind.has_gates for network in c.built_in_networks.values()),
    "it needs a built-in GRU or LSTM",
)
_ATTENDS = Condition(
    lambda c: any(network.kind.has_heads for network in c.built_in_networks.values()),
    "it needs a Transformer",
)
_RESET_IN_TIME = Condition(
    lambda c: (c.agent.reset_receiver_every or 0) < c.step_budget,
    "the run ends before the first reset",
)
_RECEIVER_LEARNS = Condition(
    lambda c: c.learns("receiver"), "cannot be combined with training.frozen=[receiver]"
)
_NO_LEARNER = Condition(
    lambda c: not c.is_learner, "cannot be combined with parent or language, which stand for Sender"
)
_READS_IN_TURN = Condition(
    lambda c: c.agent.receiver is None and c.agent.of_receiver.kind.is_sequential,
    "cannot be combined with agent.receiver or the cell ffn",
)


@dataclass
class AgentConfig:
    """The networks of Sender and Receiver."""

    cell: str = hashed("gru", choices=CELLS, acts_if=[_not_overruled("cell")])
    """The kind of network that both agents are. `rnn` is a plain tanh RNN. `transformer` is a
    causal Transformer (Vaswani et al., 2017), to whose every position Sender's input is added. With
    `recipe=fast`, it needs `optimizer.lr=0.005`. `ffn` reads a whole message at once, so only a
    Receiver can be one.
    """

    hidden: int = hashed(
        500, range=UNITS, engines=FAST, acts_if=[_not_overruled("hidden", width_counts=True)]
    )
    """How many units each layer of both agents has."""

    layers: int = hashed(1, range=_LAYERS, engines=FAST, acts_if=[_not_overruled("layers")])
    """How many layers both agents have."""

    sender_embedding: int = hashed(5, range=UNITS, engines=FAST, acts_if=[_OUR_SENDER])
    """The size of the vector by which Sender reads back a symbol that it said."""

    receiver_embedding: int = hashed(
        30, range=UNITS, engines=FAST, acts_if=[_OUR_RECEIVER, _SEQUENTIAL]
    )
    """The size of the vector by which Receiver reads a symbol."""

    reset_receiver_every: int | None = optional(
        None,
        range=(1, MANY),
        engines=FAST,
        in_stage=True,
        allowed_if=[_RECEIVER_LEARNS],
        acts_if=[_RESET_IN_TIME],
    )
    """Receiver starts with new random weights every so many steps. No schedule restarts at a reset.
    Unless its budget ends it, such a run has at least three resets, and ends just before another
    would come.

    This follows Li and Bowling (2019), Ease-of-Teaching and Language Structure from Emergent
    Communication.
    """

    sender: Any = optional(None, names="class", engines=FAST, allowed_if=[_NO_LEARNER])
    """Your own Sender, as `+agent.sender._target_=module.Class`. It is a `torch.nn.Module`, whose
    `forward` takes `inputs` [batch, n_features] and a function `say`. It must call `say(logits)`
    with [batch, c_voc], `c_len` times. Each call returns the chosen symbol, one-hot. `say` samples,
    relaxes or chooses greedily, so one Sender works with every estimator. What `forward` returns is
    not used.

    The class is built with the keywords beside `_target_`, and with those that it names of `i_att`,
    `i_val`, `c_voc`, `c_len`, `n_features` (the width of an input) and `outputs` (the shape of
    Receiver's output). With attributes of unequal sizes, `i_val` is the largest and the others are
    padded to it, so that `n_features` is `i_att * i_val`. With `channel=variable`, `c_voc` counts
    the end symbol, which is the last.

    Keep all state in parameters and buffers, and draw from the global generators, so that runs
    resume exactly. Make new tensors on the device of those that you are given. Unless `device=cpu`,
    the launch tries your classes on a stand-in for a GPU, which finds a tensor that would stay
    behind on the CPU.
    """

    receiver: Any = optional(None, names="class", engines=FAST)
    """Your own Receiver, as `+agent.receiver._target_=module.Class`. It is built as `agent.sender`
    is, and its `forward` takes a one-hot `message` [batch, c_len, c_voc].

    - In reconstruction, it returns logits [batch, i_att, i_val].
    - In discrimination, it also gets `candidates` [batch, candidates, n_features], and returns
      logits [batch, candidates].
    - In your own task, it also gets the task's `context`, if there is one, and returns
      `[batch, *outputs]`.
    - With `channel=variable`, a message is zeros after its end symbol. Receiver gets `lengths`
      [batch] if it names that argument. `pack_padded_sequence` needs `lengths.cpu()`.
    """

    sender_cell: str | None = optional(None, choices=CELLS, acts_if=[_OUR_SENDER])
    """The kind of network of Sender alone. Null follows `agent.cell`."""

    sender_hidden: int | None = optional(
        None, range=UNITS, engines=FAST, acts_if=[_built_in("sender", or_width_counts=True)]
    )
    """The units of Sender alone. Null follows `agent.hidden`."""

    sender_layers: int | None = optional(None, range=_LAYERS, engines=FAST, acts_if=[_OUR_SENDER])
    """The layers of Sender alone. Null follows `agent.layers`."""

    receiver_cell: str | None = optional(None, choices=CELLS, acts_if=[_OUR_RECEIVER])
    """The kind of network of Receiver alone. Null follows `agent.cell`."""

    receiver_hidden: int | None = optional(
        None, range=UNITS, engines=FAST, acts_if=[_built_in("receiver", or_width_counts=True)]
    )
    """The units of Receiver alone. Null follows `agent.hidden`."""

    receiver_layers: int | None = optional(
        None, range=_LAYERS, engines=FAST, acts_if=[_OUR_RECEIVER, _SEQUENTIAL]
    )
    """The layers of Receiver alone. Null follows `agent.layers`."""

    heads: int = optional(4, range=UNITS, engines=FAST, acts_if=[_ATTENDS])
    """How many attention heads a Transformer has. Its units must be a multiple of this."""

    impatient: bool = optional(False, engines=FAST, allowed_if=[_READS_IN_TURN])
    """With true, Receiver guesses after every symbol, and the task's loss is the mean over its
    guesses. Accuracy counts the last one. This is the impatient Receiver of Rita, Chaabouni and
    Dupoux (CoNLL 2020).
    """

    input_gain: float | None = optional(
        None, range=(1e-6, 1000), engines=FAST, acts_if=[_OUR_SENDER]
    )
    """The standard deviation of Sender's first state before training. Null keeps PyTorch's
    initialisation, which gives a far smaller one for one-hot inputs.
    """

    memory_bias: float = optional(0.0, range=(-10, 10), engines=FAST, acts_if=[_GATED])
    """How strongly the agents keep their state before training. It is added to the bias of a GRU's
    update gate, or of an LSTM's forget gate. Below 0, the agents start out forgetting. This bears
    on the kind of language that emerges: see docs/results/recipes.md.
    """

    memory_spread: float = optional(0.0, range=(0, 10), engines=FAST, acts_if=[_GATED])
    """How much an agent's units differ in their `agent.memory_bias`. They get evenly spaced biases,
    from so much below that key to so much above it. A few units can then remember while the rest
    forget.
    """

    encoder: Any = optional(None, names="class", engines=FAST)
    """Your own first layers, such as a CNN, as `+agent.encoder._target_=module.Class`. It is a
    module that turns a batch of inputs into [batch, n], and is built from the keywords beside
    `_target_` alone. Sender gets one, and in discrimination Receiver gets another for the
    candidates. Images need an encoder.
    """

    sender_from: str | None = optional(None, names="run", engines=FAST, allowed_if=[_NO_LEARNER])
    """A finished run, from whose weights Sender starts. Give its id or its folder. The two Senders
    must have the same shape. In a population, each agent takes the weights of the one in its place,
    or all take those of the only one. The weights enter the id by their content and are copied into
    the store, so the run still loads after the other is gone.

    They are refused if that run, or one that it started from, was trained on an input that this run
    holds out. They are also refused if an object would look different to them here: if a value has
    another number, or if features are standardized over other training objects.
    """

    receiver_from: str | None = optional(None, names="run", engines=FAST)
    """A finished run, from whose weights Receiver starts. The rules of `agent.sender_from` hold."""

    dialogue: Any = optional(None, names="class", engines=ON_CPU)
    """Your own game of turns, as `+agent.dialogue._target_=module.Class`. It is one
    `torch.nn.Module` that stands for all the agents, and is built as `agent.sender` is. Its
    `forward` takes `inputs`, `say`, and as keywords any `context` and `candidates` of the task. It
    calls `say(logits, speaker)` in the same order in every round, and returns what Receiver would.
    The speaker `sender` gives the run's language. See docs/guide/dialogues.md.
    """

    turns: Turns | None = operational(None, from_planning=True)
    """Not for typing: the launch notes here who says each symbol of `agent.dialogue`."""

    subclasses: list[str] | None = operational(None, from_planning=True)
    """Not for typing: the launch notes here which of your agents are subclasses of ours."""

    @property
    def custom(self) -> bool:
        """Whether either agent is a user's class."""
        return bool(self.sender or self.receiver or self.dialogue)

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
        if self.turns:  # for the estimates of time and memory
            return Network(self.cell, self.turns["units"], 1)
        return Network(cell or self.cell, hidden or self.hidden, layers or self.layers)

    def check(self, config: "Config") -> None:
        """Refuse keys that are each valid, but do not go together."""
        self._check_encoder(config)
        for role, network in config.built_in_networks.items():
            if role == "sender" and not network.kind.is_sequential:
                key = "sender_cell" if self.sender_cell else "cell"
                raise UserError(
                    f"agent.{key}={network.cell} is a Receiver only: use agent.receiver_cell, a "
                    "parent or an agent.sender"
                )
            if role == "receiver" and self.receiver and not network.kind.is_sequential:
                raise UserError(
                    f"agent.receiver_cell={network.cell} cannot be combined with an agent.receiver "
                    "that is a subclass of ours, which reads one symbol at a time"
                )
            if network.kind.has_heads and network.hidden % self.heads:
                key = f"{role}_hidden" if getattr(self, f"{role}_hidden") else "hidden"
                raise UserError(
                    f"agent.{key}={network.hidden} must be a multiple of agent.heads={self.heads}"
                )

    def _check_encoder(self, config: "Config") -> None:
        sees_inputs = {
            "sender": not config.is_learner,
            "receiver": config.game.task_kind.has_candidates,
        }
        seeing = [role for role in ROLES if sees_inputs[role]]
        for role in seeing:
            is_ours = role in config.built_in_networks
            if self.encoder and not is_ours:
                raise UserError(
                    "agent.encoder is for our agents and their subclasses, "
                    f"unlike your agent.{role}"
                )
            if not self.encoder and is_ours and config.game.image_shape:
                raise UserError(
                    "game.data holds images, which need +agent.encoder._target_=module.Class"
                )
        view = config.game.view and config.parent is None  # a parent's comes with its game
        if not seeing and (self.encoder or view):
            key = "agent.encoder" if self.encoder else "game.view"
            raise UserError(
                f"{key} has no use here: with parent or language, no agent sees an input"
            )
