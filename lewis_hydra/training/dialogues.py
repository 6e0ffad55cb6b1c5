"""Train and measure a dialogue, whose one module takes the place of a pair of agents."""

from copy import copy
from math import ceil

import torch
from torch import Tensor, nn

from lewis_hydra.game.dialogue import FREE
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.training.evaluation import REPORT, TRIALS_TO_REPORT, Evaluator, Scores
from lewis_hydra.training.population import Population, Turn
from lewis_hydra.training.randomness import generators_restored, own_random_numbers


class DialogueAgents(Population):
    """The one module of a dialogue, named `dialogue`, which is both its Sender and its Receiver."""

    def __init__(self, module: nn.Module) -> None:
        nn.ModuleDict.__init__(self, {"dialogue": module})
        self.senders = self.receivers = [module]
        self.pairs = [(module, module)]

    def turn(self, step: int) -> Turn:
        return Turn(*self.pairs[0], updated=(self["dialogue"],))

    def freeze(self, roles: object) -> None:
        """Do nothing, since a dialogue has no roles to freeze."""


class DialogueEvaluator(Evaluator):
    """Takes one speaker's symbols for the message. The other speakers answer them greedily.

    Neither `speak` nor `listen` moves the generators on, so that both meet the same noise.
    """

    speaker = "sender"

    def other_speakers(self) -> dict[str, Evaluator]:
        others: dict[str, Evaluator] = {}
        for speaker in self.config.speakers[1:]:
            other = others[speaker] = copy(self)
            other.speaker = speaker
        return others

    def speak(self, sender: nn.Module, trial: Trial) -> Tensor:
        with generators_restored(self._gpus):
            return super().speak(sender, trial)[:, self._is_speakers]

    def listen(
        self, receiver: nn.Module, symbols: Tensor, trial: Trial, noisy: bool = False
    ) -> Tensor:
        transcript = symbols.new_full((len(symbols), len(self._is_speakers)), FREE)
        transcript[:, self._is_speakers] = symbols
        with generators_restored(self._gpus):
            return super().listen(receiver, transcript, trial)

    def final_scores(self) -> dict[str, object]:
        with own_random_numbers(self.task.device, self.config.game.split_seed):
            return super().final_scores()

    def report(self) -> Scores:
        scores = super().report()
        for speaker, evaluator in {"sender": self, **self.other_speakers()}.items():
            assert isinstance(evaluator, DialogueEvaluator)
            scores[f"shuffled_{speaker}_acc"] = evaluator.shuffled_accuracy()
        return scores

    def shuffled_accuracy(self) -> float:
        """Return the training accuracy if the speaker says what it said in another round."""
        module = self.agents["dialogue"]
        repeats = ceil(TRIALS_TO_REPORT / len(self.task.splits["train"]))
        said = torch.cat([self.speak(module, t) for _, t in self.trials("train", repeats, REPORT)])
        shuffler = torch.Generator().manual_seed(self.config.game.split_seed)
        said = said[torch.randperm(len(said), generator=shuffler)]
        played = right = 0
        for part, trial in self.trials("train", repeats, REPORT):
            guess = self.listen(module, said[played : played + len(part)], trial)
            right += int(self.task.right(guess, trial).sum())
            played += len(part)
        return right / played

    @property
    def _is_speakers(self) -> list[bool]:
        return [speaker == self.speaker for speaker, _ in self.config.turns]

    @property
    def _gpus(self) -> list[torch.device]:
        return [self.task.device] if self.task.device.type == "cuda" else []
