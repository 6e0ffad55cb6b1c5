"""A round in which several speakers take turns, as a user's module decides.

A *transcript* is all the symbols of a round, in the order in which they were said.
"""

from functools import cached_property
from typing import Any

from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.round import Choose, Play, Round, Speech, choose_likeliest
from lewis_hydra.game.tasks.base import Task, Trial, View

FREE = -1  # in a given transcript, a symbol that its speaker chooses


class Dialogue(Round):
    """The rules of a round for the module at `agent.dialogue`, which is Sender and Receiver."""

    @cached_property
    def turns(self) -> list[tuple[str, int]]:
        return self.config.turns

    def play(
        self,
        sender: nn.Module,
        receiver: nn.Module,
        trial: Trial,
        weight: Tensor,
        choose: Choose,
        corruption: Tensor | None,
    ) -> Play:
        inputs = self.inputs_of(trial)
        context = self.task.context(trial, self.view)
        speech, output = self.converse(sender, inputs, self._keywords(trial, context), choose)
        message, log_probs, _ = speech.of("sender")
        return Play(
            round=self,
            sender=sender,
            receiver=receiver,
            trial=trial,
            weight=weight,
            inputs=inputs,
            said=message,
            message=message,
            log_probs=log_probs,
            heard=message,
            seen=context,
            output=output,
            task_loss=self.task.cost(output, trial),
            states=None,
            speech=speech,
        )

    def shown(self, trial: Trial) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the inputs and the keywords that the module gets in greedy play."""
        return self.inputs_of(trial), self._keywords(trial, self.task.context(trial))

    def _keywords(self, trial: Trial, context: dict[str, Any]) -> dict[str, Any]:
        """Return the task's context as the module takes it, with a row for each round."""
        if "candidates" not in context:
            return context
        return context | {"candidates": self.task.candidates_of(trial, context)}

    def converse(
        self, module: nn.Module, inputs: Tensor, keywords: dict[str, Tensor], choose: Choose
    ) -> tuple[Speech, Tensor]:
        """Call the module, and return what was said and its output."""
        speech = Speech(choose)

        def say(logits: Tensor, speaker: str = "sender") -> Tensor:
            place = len(speech.turns)
            if self.turns[place : place + 1] != [(speaker, logits.shape[-1])]:
                raise self._other_turns([*speech.turns, (speaker, logits.shape[-1])])
            return speech(logits, speaker)

        output = module(inputs, say, **keywords)
        if len(speech.turns) < len(self.turns):
            raise self._other_turns(speech.turns)
        return speech, output.float()

    def _other_turns(self, turns: list[tuple[str, int]]) -> UserError:
        return UserError(
            "agent.dialogue must take the same turns in every round, also in evaluation. At first "
            f"they were {_listed(self.turns)}, and now {_listed(turns)}"
        )

    def speak_in(self, sender: nn.Module, trial: Trial) -> Tensor:
        """Return the likeliest transcript, [rows, symbols]."""
        speech, _ = self.converse(sender, *self.shown(trial), choose_likeliest)
        return speech.whole.symbols

    def listen(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        """Return the greedy guess after a given transcript, in which some symbols may be FREE."""
        _, output = self.converse(receiver, *self.shown(trial), following(symbols))
        return self.task.guess(output, trial)

    def replay(
        self, sender: nn.Module, inputs: Tensor, message: Tensor, items: Tensor | None = None
    ) -> Tensor:
        raise UserError("`play.replay` takes a Sender, which agent.dialogue does not have")


def following(transcript: Tensor) -> Choose:
    """Make the choice that says a transcript's symbols, and the likeliest where one is FREE."""

    def choose(log_probs: Tensor, place: int) -> Tensor:
        given = transcript[:, place]
        return one_hot(given.where(given != FREE, log_probs.argmax(dim=1)), log_probs.shape[1])

    return choose


def make_round(
    config: Config, task: Task, noise: View | None = None, view: View | None = None
) -> Round:
    return (Dialogue if config.agent.dialogue else Round)(config, task, noise, view)


def _listed(turns: list[tuple[str, int]]) -> str:
    return ", ".join(f"{speaker} (of {symbols})" for speaker, symbols in turns)
