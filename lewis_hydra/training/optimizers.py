"""SGD, Adam and AdamW, which turn the agents' gradients into new weights.

They are not `torch.optim`'s classes, because a CUDA graph and the CPU engine need state that
exists from the start and never moves, and those classes take seconds to import. Only the agents
that played are stepped: momentum and weight decay would move idle ones.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.config.optimizer import OptimizerConfig
from lewis_hydra.game.agents.sender_receiver import Receiver, Sender
from lewis_hydra.training.population import Population

EPSILON = 1e-8
_ALIGNMENT = 16  # floats: matrix products are slower on weights that straddle cache lines


class Slot(NamedTuple):
    """A parameter with its gradient and Adam's state, or several of them end to end."""

    parameter: Tensor
    grad: Tensor
    mean: Tensor
    square: Tensor
    step: Tensor

    @classmethod
    def of(cls, parameter: Tensor) -> "Slot":
        parameter.grad, mean, square = (torch.zeros_like(parameter) for _ in range(3))
        return cls(parameter, parameter.grad, mean, square, parameter.new_zeros(()).float())

    @classmethod
    def joining(cls, parameters: list[Tensor]) -> tuple["Slot", list["Slot"]]:
        """Move parameters into one slot. Returns it, and each one's share of it."""
        sizes = [p.numel() + -p.numel() % _ALIGNMENT for p in parameters]
        whole = cls.of(parameters[0].new_zeros(sum(sizes)))
        shares = []
        for p, *parts in zip(parameters, *(t.split(sizes) for t in whole[:4]), strict=True):
            value, grad, mean, square = (part[: p.numel()].view_as(p) for part in parts)
            p.data = value.copy_(p.data)
            p.grad = grad
            shares.append(cls(p, grad, mean, square, whole.step))
        return whole, shares


class Optimizer:
    """Keeps the state of the update rule for every module of a run, and applies it.

    `join` allows each built-in agent's parameters to be moved into one tensor, which is quicker.
    """

    decoupled = False  # whether weight decay shrinks the weights, or is part of the gradient

    def __init__(
        self, config: OptimizerConfig, agents: Iterable[nn.Module], join: bool = True
    ) -> None:
        self.config = config
        self.agents = list(agents)
        device = next(p for agent in self.agents for p in agent.parameters()).device
        self.lr = torch.tensor(config.lr, device=device)
        self.decay = torch.full_like(self.lr, config.weight_decay)
        self.cold = False
        self.factors: dict[nn.Module, float] = {}  # of the rate, for agents that have their own
        self.slots: dict[nn.Module, list[Slot]] = {}  # what is stepped
        self.shares: dict[nn.Module, list[Slot]] = {}  # the same, one for each parameter
        for agent in self.agents:
            # A user's agent may move its own parameters.
            self.add(agent, join and type(agent) in (Sender, Receiver))

    def add(self, module: nn.Module, join: bool = False) -> None:
        """Train a module from now on. A known one keeps its state unless it has new parameters."""
        others = (slots for owner, slots in self.shares.items() if owner is not module)
        taken = {slot.parameter for slots in others for slot in slots}  # a method may hold an agent
        own: list[Tensor] = [p for p in module.parameters() if p.requires_grad and p not in taken]
        if module in self.shares and {slot.parameter for slot in self.shares[module]} == set(own):
            return
        if join:
            whole, self.shares[module] = Slot.joining(own)
            self.slots[module] = [whole]
        else:
            self.slots[module] = self.shares[module] = list(map(Slot.of, own))
        self.forget(module)

    def forget(self, module: nn.Module) -> None:
        """Clear the moments of a module that has new weights."""
        for slot in self.slots[module]:
            for tensor in (slot.mean, slot.square, slot.step):
                tensor.zero_()

    def configure(self, config: Config, agents: Population) -> None:
        """Follow the rates and the weight decay of a stage."""
        own = config.optimizer
        self.config = replace(own, lr=config.lr)
        self.cold = False
        self.lr.fill_(config.lr)
        self.decay.fill_(own.weight_decay)
        rates = (agents.senders, own.sender_lr), (agents.receivers, own.receiver_lr)
        self.factors = {agent: lr / own.lr for role, lr in rates if lr for agent in role}

    @property
    def all_slots(self) -> list[Slot]:
        return [slot for slots in self.shares.values() for slot in slots]

    @property
    def state(self) -> dict[str, Tensor]:
        """The tensors for a checkpoint, which knows a parameter by its place among them all."""
        kinds = ("mean", "square", "step")
        numbered = list(enumerate(self.all_slots))
        return {f"{kind}.{i}": getattr(slot, kind) for kind in kinds for i, slot in numbered}

    @property
    def user_objects(self) -> dict[str, object]:
        """The user's objects whose state a checkpoint must hold as well."""
        return {}

    def all_finite(self) -> bool:
        slots = (slot for slots in self.slots.values() for slot in slots)
        return all(slot.parameter.isfinite().all() for slot in slots)

    def schedule(self, step: int, cold: bool = False) -> None:
        """Set the rate and the weight decay for a step."""
        config = self.config
        if config.decay_steps or config.cold_factor != 1:
            lr = config.lr / (1 + step / config.decay_steps) if config.decay_steps else config.lr
            self.lr.fill_(lr * config.cold_factor if cold else lr)
        if cold != self.cold:  # a cold phase has no decay: sure answers need large weights
            self.cold = cold
            self.decay.fill_(0 if cold else config.weight_decay)

    @torch.no_grad()
    def step(self, updated: Collection[nn.Module], players: Iterable[nn.Module]) -> None:
        """Apply the gradients of the `updated` modules, then clear those of all who played."""
        self.clip(updated)
        for module in updated:
            lr = self.lr * self.factors[module] if module in self.factors else self.lr
            # A method's copy of an agent would shrink away under weight decay.
            decays = self.config.weight_decay and module in self.agents
            self._update(module, lr, self.decay if decays else None)
        for module in players:
            for slot in self.slots[module]:
                slot.grad.zero_()

    def clip(self, modules: Iterable[nn.Module]) -> None:
        """Scale these modules' gradients down together, to a norm of `clip_norm` at most."""
        if self.config.clip_norm:
            parameters = [slot.parameter for module in modules for slot in self.slots[module]]
            nn.utils.clip_grad_norm_(parameters, self.config.clip_norm)

    def _update(self, module: nn.Module, lr: Tensor, decay: Tensor | None) -> None:
        for state in self.slots[module]:
            if decay is not None and self.decoupled:
                state.parameter.mul_(1 - lr * decay)
            elif decay is not None:
                state.grad.addcmul_(state.parameter, decay)
            self.apply(state, lr)

    def apply(self, state: Slot, lr: Tensor) -> None:
        """Change a parameter in place, by its gradient. This is what a subclass defines."""
        raise NotImplementedError


class Sgd(Optimizer):
    """Stochastic gradient descent, whose momentum is `optimizer.beta1`."""

    def apply(self, state: Slot, lr: Tensor) -> None:
        state.mean.mul_(self.config.beta1).add_(state.grad)
        state.parameter.addcmul_(state.mean, lr, value=-1)


class Adam(Optimizer):
    """Adam, whose weight decay is part of the gradient."""

    def apply(self, state: Slot, lr: Tensor) -> None:
        parameter, grad, mean, square, step = state
        beta1 = self.config.beta1
        beta2 = self.config.beta2
        steps = step.add_(1).double()
        mean.lerp_(grad, 1 - beta1)
        square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        scale = (square / (1 - beta2**steps)).sqrt_().add_(EPSILON)
        parameter.addcmul_(mean / scale, lr / (1 - beta1**steps), value=-1)


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the weights directly."""

    decoupled = True


class CustomOptimizer(Optimizer):
    """Any class of `torch.optim`'s kind, with an instance for each module, at our rates."""

    def __init__(
        self,
        config: OptimizerConfig,
        agents: Iterable[nn.Module],
        make: Callable[..., torch.optim.Optimizer],
    ) -> None:
        self.make = make
        self.instances = dict[nn.Module, torch.optim.Optimizer]()
        super().__init__(config, agents, join=False)

    def forget(self, module: nn.Module) -> None:
        if parameters := [slot.parameter for slot in self.slots[module]]:
            self.instances[module] = self.make(parameters, lr=self.config.lr)

    @property
    def state(self) -> dict[str, Tensor]:
        return {}

    @property
    def user_objects(self) -> dict[str, object]:
        by_place = {str(place): each for place, each in enumerate(self.instances.values())}
        return {"optimizer.custom": SimpleNamespace(**by_place)}

    def _update(self, module: nn.Module, lr: Tensor, decay: Tensor | None) -> None:
        if instance := self.instances.get(module):
            for group in instance.param_groups:
                group["lr"] = lr.item()
            instance.step()
