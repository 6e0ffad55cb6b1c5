"""When a run is evaluated, when it has converged, and when it ends."""

import sys
from dataclasses import dataclass

from lewis_hydra.config import Config
from lewis_hydra.config.schema import CONVERGED_ABOVE

# The error rate or the cost must fall to this share of its last mark to count as improving.
IMPROVEMENT = 0.9


@dataclass
class Progress:
    step: int = 0
    evaluated_at: int = 0
    converged_at: int | None = None
    improved_at: int = 0
    error_mark: float = 1.0
    cost_mark: float = sys.float_info.max
    stop_reason: str | None = None  # reached, stalled or capped

    def evaluation_due(self, config: Config) -> bool:
        interval = config.eval_every
        if config.parent is not None:  # a new Receiver may learn within a few steps
            interval = min(interval, max(1, self.evaluated_at // 8))
        return self.step - self.evaluated_at >= interval or self.step >= config.step_budget

    def record(self, config: Config, train_acc: float, cost: float) -> None:
        self.evaluated_at = self.step
        if self.converged_at is None and train_acc > CONVERGED_ABOVE:
            self.converged_at = self.step
        if 1 - train_acc < IMPROVEMENT * self.error_mark:
            self.error_mark, self.improved_at = 1 - train_acc, self.step
        if cost < IMPROVEMENT * self.cost_mark:
            self.cost_mark, self.improved_at = cost, self.step

        patience = config.training.patience
        if train_acc > config.training.stop_acc:
            self.stop_reason = "reached"
        elif self.step >= config.step_budget:
            self.stop_reason = "capped"
        elif patience and self.step - self.improved_at >= patience:
            self.stop_reason = "stalled"
