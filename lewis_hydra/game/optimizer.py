"""PyTorch's update rules over state that exists from the start and never moves.

A CUDA graph and a checkpoint both want that, and `torch.optim`'s classes would also cost
every worker a few seconds to import the compiler.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from lewis_hydra.config.schema import OptimizerConfig


class Optimizer:
    def __init__(self, config: OptimizerConfig, parameters: Iterable[nn.Parameter]) -> None:
        self.config = config
        self.parameters: list[Tensor] = [p for p in parameters if p.requires_grad]
        device = self.parameters[0].device
        self.lr = torch.tensor(config.lr, device=device)
        self.grads = [torch.zeros_like(p) for p in self.parameters]
        self.means = [torch.zeros_like(p) for p in self.parameters]
        self.squares = [torch.zeros_like(p) for p in self.parameters]
        self.steps = [torch.zeros((), device=device) for _ in self.parameters]
        for parameter, grad in zip(self.parameters, self.grads, strict=True):
            parameter.grad = grad

    @property
    def state(self) -> dict[str, Tensor]:
        kinds = {"mean": self.means, "square": self.squares, "step": self.steps}
        return {f"{kind}.{i}": t for kind, tensors in kinds.items() for i, t in enumerate(tensors)}

    def schedule(self, step: int) -> None:
        if self.config.decay_steps:
            self.lr.fill_(self.config.lr / (1 + step / self.config.decay_steps))

    def forget(self, parameters: Iterable[nn.Parameter]) -> None:
        """Drop what was learnt about parameters that start afresh."""
        fresh = set(parameters)
        for i, parameter in enumerate(self.parameters):
            if parameter in fresh:
                torch._foreach_zero_([self.means[i], self.squares[i], self.steps[i]])

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, then clear them."""
        config = self.config
        if config.name == "sgd":
            for parameter, grad, mean in zip(self.parameters, self.grads, self.means, strict=True):
                mean.mul_(config.beta1).add_(grad).add_(parameter, alpha=config.weight_decay)
                parameter.addcmul_(mean, self.lr, value=-1)
        else:
            adam(
                self.parameters,
                self.grads,
                self.means,
                self.squares,
                [],
                self.steps,
                fused=True,
                capturable=self.lr.is_cuda,
                decoupled_weight_decay=config.name == "adamw",
                amsgrad=False,
                beta1=config.beta1,
                beta2=config.beta2,
                lr=self.lr,
                weight_decay=config.weight_decay,
                eps=1e-8,
                maximize=False,
            )
        torch._foreach_zero_(self.grads)
