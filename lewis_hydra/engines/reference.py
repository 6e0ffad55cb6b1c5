"""The reference engine: the round as it is written, and autograd."""

from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.engines.hardware import tensor_float_32
from lewis_hydra.game.dialogue import make_round
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.population import Turn
from lewis_hydra.training.step import Engine, Learn, RoundSummary, Step


class ReferenceEngine(Engine):
    """The engine of `training.path=reference`, which can play every run."""

    def __init__(self, config: Config, task: Task, precision: str, _rows: int) -> None:
        self.round = make_round(config, task)
        self.precision = precision

    def prepare(self, step: Step, rows: int, state: list[Tensor]) -> Learn:
        return tensor_float_32(self.precision == "tf32")(step.__call__)

    def backward(self, step: Step, turn: Turn, batch: Batch) -> tuple[Tensor, RoundSummary]:
        with tensor_float_32(self.precision == "tf32"):
            return step.backward(turn, batch)

    def speak(self, sender: nn.Module, trial: Trial) -> Tensor:
        with tensor_float_32(False):
            return self.round.speak_in(sender, trial)

    def listen(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        with tensor_float_32(False):
            return self.round.listen(receiver, symbols, trial)
