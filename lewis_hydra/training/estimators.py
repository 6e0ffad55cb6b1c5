"""How a symbol is chosen, and how Sender gets a gradient through that choice."""

from typing import Any

import torch
from torch import Tensor

from lewis_hydra.config import Config
from lewis_hydra.game.channel import one_hot
from lewis_hydra.training.methods import member_error, shape_of

# In a hot phase, this share of Receiver's loss weighs all messages alike, so that it still
# understands those that Sender is giving up.
PLAIN_SHARE = 0.3
SMALLEST_UNIFORM = 1e-20  # from which Gumbel's noise is made


class Estimator:
    """Chooses Sender's symbols, and gives the factors of the loss in `training/step.py`.

    Its state lives in tensors, so that a CUDA graph can update it.
    """

    passes_gradients = False  # whether back-propagation reaches Sender through its symbols

    def __init__(self, config: Config, device: torch.device) -> None:
        self.config = config.estimator
        self.entropy_weight = config.entropy_weight
        self.state: dict[str, Tensor] = {}
        self.samples_plainly = type(self).choose is Estimator.choose  # so that a kernel may do it

    def schedule(self, step: int, phase: int = 0) -> None:
        """Set whatever depends on the step number, or on the phase."""

    def choose(self, log_probs: Tensor, uniform: Tensor) -> Tensor:
        """Sample a one-hot symbol for each row of `log_probs` [rows, n_symbols]."""
        # Inverting the distribution function lets every engine draw from the same numbers.
        passed = log_probs.detach().exp().cumsum(dim=1)[:, :-1] <= uniform[:, None]
        return one_hot(passed.sum(dim=1), log_probs.shape[1])

    def advantage(self, cost: Tensor, log_prob: Tensor) -> Tensor:
        """Return the factor of each message's log-probability in the loss: cost less baseline."""
        return cost - cost.mean()

    def cost_weight(self, cost: Tensor, log_prob: Tensor) -> Tensor | float:
        """Return the factor of each message's cost in the loss, from which Receiver learns."""
        return 1.0

    def bonus(self, entropy: Tensor) -> Tensor:
        """Return the entropy bonus, which is taken off the loss to keep Sender exploring."""
        return self.entropy_weight * entropy

    def observe(self, mean_cost: Tensor | float) -> None:
        """Learn from a batch, after its loss was computed."""


class RunningMeanReinforce(Estimator):
    """REINFORCE with the paper's baseline: the mean of all earlier batches' mean costs."""

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        self.baseline = torch.zeros((), dtype=torch.float64, device=device)
        self.batches = torch.zeros_like(self.baseline)
        self.state = {"baseline": self.baseline, "batches": self.batches}

    def advantage(self, cost: Tensor, log_prob: Tensor) -> Tensor:
        return cost - self.baseline

    def observe(self, mean_cost: Tensor | float) -> None:
        self.batches += 1
        self.baseline += (mean_cost - self.baseline) / self.batches


class LeaveOneOutReinforce(Estimator):
    """REINFORCE that compares a message with the mean cost of the others for the same input."""

    temperature = 0.0  # of a hot phase

    def advantage(self, cost: Tensor, log_prob: Tensor) -> Tensor:
        k = self.config.messages_per_input
        costs = cost.view(-1, k)  # [inputs, messages]
        if self.config.cost_margin is not None:
            # Uncapped, the huge cost of any slip drowns the small one of an ambiguous message.
            costs = costs.minimum(costs.amin(dim=1, keepdim=True) + self.config.cost_margin)
        return ((costs - costs.mean(dim=1, keepdim=True)) * (k / (k - 1))).flatten()


class Tempered(LeaveOneOutReinforce):
    """The estimator of `recipe=faithful` and `recipe=robust`, which has hot and cold phases.

    Cold ones use leave-one-out. Hot ones are the wake phase of reweighted wake-sleep (Bornschein
    and Bengio, 2015): Sender imitates exp(-cost / temperature). A message weighs more the less
    likely Sender was to say it, so both agents take up a rare lucky message at once, and a costly
    try is punished no more than a mediocre one.
    """

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        self.temperatures = config.hot_temperatures
        self.when_cold = config.entropy_weight
        self.on_device = torch.zeros(2, device=device)  # the temperature, and the entropy weight
        self.phase = -1
        self.schedule(0)

    def schedule(self, step: int, phase: int = 0) -> None:
        if phase != self.phase:
            self.phase = phase
            cold = phase % 2
            self.temperature = 0.0 if cold else self.temperatures[phase > 0]
            self.entropy_weight = self.when_cold if cold else 0.0
            self.on_device.copy_(torch.tensor([self.temperature, self.entropy_weight]))

    def advantage(self, cost: Tensor, log_prob: Tensor) -> Tensor:
        hot = 1 - self._weights(cost, log_prob)
        return hot.where(self.on_device[0] > 0, super().advantage(cost, log_prob))

    def cost_weight(self, cost: Tensor, log_prob: Tensor) -> Tensor:
        hot = PLAIN_SHARE + (1 - PLAIN_SHARE) * self._weights(cost, log_prob)
        return hot.where(self.on_device[0] > 0, 1)

    def bonus(self, entropy: Tensor) -> Tensor:
        return self.on_device[1] * entropy

    def _weights(self, cost: Tensor, log_prob: Tensor) -> Tensor:
        """Return each message's importance weight. Those for one input have a mean of 1."""
        k = self.config.messages_per_input
        return k * (cost / -self.on_device[0] - log_prob).view(-1, k).softmax(dim=1).flatten()


class Gumbel(Estimator):
    """Straight-through Gumbel-softmax: a discrete symbol, with its relaxation's gradient.

    It follows Jang, Gu and Poole (2017), Categorical Reparameterization with Gumbel-Softmax.
    """

    passes_gradients = True

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        self.temperature = torch.tensor(self.config.temperature, device=device)

    def schedule(self, step: int, phase: int = 0) -> None:
        first = self.config.temperature
        last = self.config.final_temperature
        self.temperature.fill_(first * (last / first) ** min(1, step / self.config.anneal_steps))

    def choose(self, log_probs: Tensor, uniform: Tensor) -> Tensor:
        uniform = uniform[:, : log_probs.shape[1]]  # it was drawn for the largest vocabulary
        gumbel = -(-uniform.clamp(min=SMALLEST_UNIFORM).log()).log()
        soft = ((log_probs + gumbel) / self.temperature).softmax(dim=1)
        if not self.config.hard:
            return soft
        return one_hot(soft.argmax(dim=1), soft.shape[1]) + (soft - soft.detach())


class CustomEstimator(Estimator):
    """A user's own estimator, of which this calls `choose`.

    `Methods` calls its other members, and so adds its `loss` in place of REINFORCE's term.
    """

    def __init__(self, config: Config, device: torch.device, own: Any) -> None:
        super().__init__(config, device)
        self.own = own
        self.passes_gradients = not hasattr(own, "loss")
        self.samples_plainly = not hasattr(own, "choose")

    def choose(self, log_probs: Tensor, uniform: Tensor) -> Tensor:
        if self.samples_plainly:
            return super().choose(log_probs, uniform)
        symbol = self.own.choose(log_probs)
        if not isinstance(symbol, Tensor) or symbol.shape != log_probs.shape:
            problem = f"must return [batch, symbols], here {shape_of(log_probs)}"
            problem += f", not {shape_of(symbol)}"
        elif self.passes_gradients and log_probs.requires_grad and not symbol.requires_grad:
            problem = "returned symbols with no gradient, and without a `loss` Sender cannot learn"
        else:
            return symbol
        raise member_error("estimator.custom", self.own, "choose", problem)

    def advantage(self, cost: Tensor, log_prob: Tensor) -> Tensor:
        return super().advantage(cost, log_prob) * self.passes_gradients


def make_reinforce(config: Config, device: torch.device) -> Estimator:
    """REINFORCE, with the baseline that `estimator.baseline` names."""
    if config.estimator.is_hot:
        return Tempered(config, device)
    if config.estimator.is_leave_one_out:
        return LeaveOneOutReinforce(config, device)
    return RunningMeanReinforce(config, device)


def make_estimator(config: Config, device: torch.device, own: Any = None) -> Estimator:
    """Make the estimator that a config names, or wrap the user's `own`."""
    if own is not None:
        return CustomEstimator(config, device, own)
    estimator: Estimator = config.estimator.kind.load()(config, device)
    return estimator
