"""A user's own task. docs/guide/game.md says what their class must have."""

from typing import Any

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.game.agents.sender_receiver import ShapedLinear
from lewis_hydra.game.objects import Objects
from lewis_hydra.game.tasks.base import MakeEncoder, Task, Trial, View


class Combiner(nn.Module):
    """Receiver's last layers where it sees a context, which may change what a message means."""

    def __init__(self, hidden: int, context: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(hidden + context, hidden), nn.LeakyReLU(), ShapedLinear(hidden, shape)
        )

    def forward(self, hidden: Tensor, context: Tensor) -> Any:
        return self.layers(torch.cat([hidden, context], dim=1))


class CustomTask(Task):
    """The task whose loss and right answers come from a user's class, `rules`."""

    def __init__(self, config: Config, objects: Objects, device: torch.device, rules: Any) -> None:
        super().__init__(config, objects, device)
        self.rules: Any = rules.to(device) if isinstance(rules, nn.Module) else rules
        self.user_objects["game.task"] = self.rules
        arrays = objects.arrays
        self.targets = self.tensor(arrays["targets"]) if "targets" in arrays else self.inputs
        self.seen = self.tensor(arrays["context"]) if "context" in arrays else None
        self.receiver_sees = () if self.seen is None else ("context",)

    @property
    def output_shape(self) -> tuple[int, ...]:
        outputs = self.rules.outputs
        return tuple(outputs) if isinstance(outputs, tuple | list) else (int(outputs),)

    def head(self, hidden: int, make_encoder: MakeEncoder) -> nn.Module:
        if self.seen is None:
            return ShapedLinear(hidden, self.output_shape)
        return Combiner(hidden, self.seen.shape[1], self.output_shape)

    def context(self, trial: Trial, view: View | None = None) -> dict[str, Any]:
        return {} if self.seen is None else {"context": self.seen[trial.items]}

    def targets_of(self, trial: Trial) -> Tensor:
        return self.targets[trial.items]

    def cost(self, output: Tensor, trial: Trial) -> Tensor:
        cost: Tensor = self.rules.cost(output, self.targets_of(trial))
        return cost.float() if isinstance(cost, Tensor) else cost  # else a check will refuse it

    def guess(self, output: Tensor, trial: Trial) -> Tensor:
        return output

    def right(self, guess: Tensor, trial: Trial) -> Tensor:
        right: Tensor = self.rules.right(guess, self.targets_of(trial))
        return right

    def extras(self, guess: Tensor, trial: Trial) -> dict[str, Tensor]:
        if not hasattr(self.rules, "extras"):
            return {}
        return dict(self.rules.extras(guess, self.targets_of(trial)))
