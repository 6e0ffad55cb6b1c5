"""When a run is evaluated, when it has converged, and when a phase or a stage ends."""

import sys
from dataclasses import dataclass

from lewis_hydra.config import Config
from lewis_hydra.config.training import CONVERGED_ABOVE

IMPROVEMENT = 0.9  # the error rate or the cost has improved if it fell to this share of its mark

# A run with resets of Receiver or a length cost does not end early before those have acted.
MIN_RESETS = 3
SHORTENING = 0.98  # messages have grown shorter if their mean length fell to this share of its mark
# Under a length cost, nothing must have improved for so many steps. Messages can stay long for
# well over 1,000 after convergence, and then shorten by half.
SETTLING_STEPS = 2500

# The hot and cold phases of `recipe=faithful` and `recipe=robust`.
COOL_BELOW = 0.03  # the error rate at which the first hot phase has done its work
HOPE = 0.75  # a cold phase gives hope if it ends with this share of the last one's errors, or less
FEW_INPUTS = 10  # so few wrong ones are never hopeless: one lucky hot phase may mend them


@dataclass
class Progress:
    """Where a run stands. All that follows `began_at` starts again with each stage.

    A mark is a measure's value when it last improved, and `*_at` are steps of the whole run.
    """

    step: int = 0
    stage: int = 0  # its place in the list
    began_at: int = 0
    evaluated_at: int = 0
    ending: str | None = None  # why the stage has ended: reached, stalled or capped
    converged_at: int | None = None  # counted from the stage's beginning
    passed_at: int | None = None  # likewise: when the trials that are reported first showed it
    improved_at: int = 0
    error_mark: float = 1.0
    cost_mark: float = sys.float_info.max
    shortened_at: int = 0
    length_mark: float = sys.float_info.max
    phase: int = 0  # even ones are hot
    switched_at: int = 0
    cold_error: float | None = None  # the error mark at the end of the last cold phase

    @property
    def step_in_stage(self) -> int:
        return self.step - self.began_at

    @property
    def cold(self) -> bool:
        return self.phase % 2 == 1

    def begin_next_stage(self) -> None:
        step = self.step
        vars(self).update(vars(Progress(step, self.stage + 1, step, step, improved_at=step)))

    def evaluation_due(self, config: Config) -> bool:
        interval = config.eval_every
        if config.is_learner:  # a new Receiver may learn within a few steps
            interval = min(interval, max(1, self.evaluated_at // 8))
        return self.step - self.evaluated_at >= interval or self.step_in_stage >= config.step_budget

    def record(self, config: Config, train_acc: float, cost: float, length: float = 0.0) -> None:
        """Take in an evaluation, and end the phase or the stage if a rule says so."""
        self.evaluated_at = self.step
        if self.converged_at is None and train_acc > CONVERGED_ABOVE:
            self.converged_at = self.step_in_stage
        self._move_marks(1 - train_acc, cost, length)
        hopeless = self._phase_is_over(config) and self._switch_phase(config)
        patience = config.training.patience
        may_end = self._treatment_has_acted(config)
        stalled = hopeless or (patience and self.step - self.improved_at >= patience)
        if may_end and train_acc > config.training.stop_acc:
            self.ending = "reached"
        elif self.step_in_stage >= config.step_budget:
            self.ending = "capped"
        elif may_end and stalled:
            self.ending = "stalled"

    def _move_marks(self, error: float, cost: float, length: float) -> None:
        if error < IMPROVEMENT * self.error_mark:
            self.error_mark = error
            self.improved_at = self.step
        # A user's cost may be negative.
        cheaper = cost < self.cost_mark * (IMPROVEMENT if self.cost_mark > 0 else 2 - IMPROVEMENT)
        # In a cold phase the cost falls anyway, as the agents grow surer of what they know.
        if cheaper and not self.cold:
            self.cost_mark = cost
            self.improved_at = self.step
        if length < SHORTENING * self.length_mark:
            self.length_mark = length
            self.shortened_at = self.step

    def _treatment_has_acted(self, config: Config) -> bool:
        """Return whether any resets and any length cost have had the time to show their effect."""
        if (period := config.agent.reset_receiver_every) and period < config.step_budget:
            # Only just before a reset, so that the last Receiver has had as long as the others.
            before_reset = -self.step_in_stage % period < config.eval_every
            if self.step_in_stage <= MIN_RESETS * period or not before_reset:
                return False
        if config.channel.length_cost and not config.is_learner:
            return self.step - max(self.shortened_at, self.improved_at) >= SETTLING_STEPS
        return True

    def _phase_is_over(self, config: Config) -> bool:
        """Return whether the phase has stalled, or the first one has nearly solved the game."""
        patience = config.training.phase_patience
        if patience is None or (self.cold and self.converged_at is not None):
            return False
        nearly_there = self.phase == 0 and self.error_mark < COOL_BELOW
        return nearly_there or self.step - max(self.improved_at, self.switched_at) >= patience

    def _switch_phase(self, config: Config) -> bool:
        """Begin the next phase. Return whether a cold one has gained too little to go on."""
        self.phase = self.phase + 1
        self.switched_at = self.step
        if self.cold:
            return False
        error = self.error_mark
        last_error = self.cold_error
        self.cold_error = self.error_mark
        far = 1 - error < config.training.give_up_below and error * config.game.n_train > FEW_INPUTS
        return far and last_error is not None and error > HOPE * last_error
