"""Check a user's dialogue: learn its turns, and refuse one that leaks its inputs."""

import pickle
import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config.agent import Turns
from lewis_hydra.config.parts import is_name
from lewis_hydra.errors import UserError
from lewis_hydra.game.dialogue import Dialogue, following
from lewis_hydra.game.round import Choose, Speech, choose_likeliest
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.store.languages import file_name
from lewis_hydra.training.evaluation import at_rest
from lewis_hydra.training.probes import copy_of
from lewis_hydra.training.randomness import own_random_numbers
from lewis_hydra.user_code.contracts import check_shape, some_items

_ROWS_COMPARED = 256
MAX_SYMBOLS = 1024  # in a round


def call_once(module: nn.Module, task: Task) -> None:
    """Let a module's lazy layers find their sizes."""
    inputs, keywords = Dialogue(task.config, task).shown(task.deal(some_items(task), "train"))
    with at_rest(module):
        module(inputs, Speech(choose_likeliest), **keywords)


def find_turns(module: nn.Module, task: Task) -> Turns:
    """Play a few rounds, refuse a module that breaks a rule, and return what planning records."""
    game = Dialogue(task.config, task)
    inputs, keywords = game.shown(task.deal(some_items(task), "train"))
    speech = Speech(choose_likeliest)

    def say(logits: Tensor, speaker: str = "sender") -> Tensor:
        width = logits.shape[-1] if isinstance(logits, Tensor) and logits.dim() > 1 else 1
        check_shape(logits, "`say` takes logits [batch, symbols]", width)
        if len(speech.turns) == MAX_SYMBOLS:
            raise UserError(f"a round may have up to {MAX_SYMBOLS:,} symbols")
        return speech(logits, speaker)

    output = copy_of(module).train()(inputs, say, **keywords)
    check_shape(output, "it must return the task's output", *task.output_shape)
    if not any(each.requires_grad for each in (output, *speech.log_probs)):
        raise UserError("neither its output nor any logits have a gradient, so it cannot learn")
    _check_speakers(speech.turns, _informed(module), task.config.game.splits)
    game.turns = speech.turns

    def at_evaluation() -> list[Tensor]:
        with at_rest(module):
            again, output = game.converse(module, inputs, keywords, choose_likeliest)
        return [output, *again.log_probs]

    is_random = _check_repeats(at_evaluation, task.device)
    check_leaks(module, game)
    sides = (min(each.flatten(1).shape) for each in module.parameters() if each.dim() > 1)
    return {
        "order": [speaker for speaker, _ in speech.turns],
        "symbols": dict(speech.turns),
        "is_random": is_random or task.deals_at_random,
        "units": max(sides, default=1),
    }


def _informed(module: nn.Module) -> list[str]:
    informed = getattr(module, "informed", ())
    return ["sender", *([informed] if isinstance(informed, str) else informed)]


def _check_speakers(
    turns: list[tuple[str, int]], informed: list[str], splits: tuple[str, ...]
) -> None:
    for speaker, _ in turns:
        if not (isinstance(speaker, str) and is_name(speaker)):
            raise UserError(f"a speaker's name takes letters, digits and _, unlike {speaker!r}")
    symbols = dict(turns)
    for speaker in informed:
        if speaker not in symbols:
            others = f": the speakers are {', '.join(symbols)}" if symbols else ""
            raise UserError(f'it never calls `say(logits, "{speaker}")`{others}')
    for speaker, width in turns:
        if width != symbols[speaker]:
            raise UserError(
                f"a speaker has one vocabulary, but {speaker} has logits of {width} and of "
                f"{symbols[speaker]} symbols"
            )
    files: set[str] = set()
    for speaker in dict.fromkeys(["sender", *symbols]):
        own = {file_name(split, speaker).casefold() for split in splits}
        if own & files:
            raise UserError(f"{speaker} needs another name: {min(own & files)} is taken")
        files |= own


def _check_repeats(play: Callable[[], list[Tensor]], device: torch.device) -> bool:
    """Refuse a round that one seed does not repeat, and return whether it draws numbers."""
    with own_random_numbers(device, 0):
        first = play()
    with own_random_numbers(device, 0):
        before = _generators()
        again = play()
        draws = _generators() != before
    if not all(map(_same, first, again)):
        raise UserError(
            "in evaluation it plays another round for the same seed, so runs could not be scored "
            "alike: let it draw from torch's own generator, as torch.rand does, and change its "
            "state only if `self.training`"
        )
    return draws


def _generators() -> bytes:
    return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))


def check_leaks(module: nn.Module, game: Dialogue) -> None:
    """Refuse a module whose answer, or an uninformed speaker, sees more than the symbols.

    Copies of it say the same symbols for other inputs, with the same random numbers.
    """
    task = game.task
    informed = _informed(module)
    train = task.splits["train"]

    def deal() -> Trial:
        return task.deal(train[torch.randint(len(train), (_ROWS_COMPARED,))], "train")

    def play(inputs: Tensor, choose: Choose, training: bool) -> tuple[Speech, Tensor]:
        seen = {key: values.clone() for key, values in keywords.items()}
        with own_random_numbers(task.device, 1), torch.no_grad():
            twin = copy_of(module).train(training)
            return game.converse(twin, inputs.clone(), seen, choose)

    with own_random_numbers(task.device, 0):
        inputs, keywords = game.shown(deal())
        other_inputs = game.inputs_of(deal())
    for training in (True, False):
        speech, output = play(inputs, choose_likeliest, training)
        other, other_output = play(other_inputs, following(speech.whole.symbols), training)
        for (speaker, _), *both in zip(
            speech.turns, speech.log_probs, other.log_probs, strict=True
        ):
            if speaker not in informed and not _same(*both):
                raise UserError(
                    f"the logits of {speaker} depend on `inputs` other than through symbols. If "
                    f'{speaker} may see them, give the class `informed = ["{speaker}"]`'
                )
        if not _same(output, other_output):
            raise UserError(
                "its output depends on `inputs` other than through symbols, so it could be right "
                "without a language: let the answer use only what `say` returns"
            )


def _same(first: Tensor, second: Tensor) -> bool:
    return torch.equal(first.nan_to_num(), second.nan_to_num())
