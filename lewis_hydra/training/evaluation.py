"""Measure the agents: greedy play of whole splits, by every pair that plays in training."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import ceil, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import GreedyPair, Task, Trial
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.training.population import Population
from lewis_hydra.training.randomness import own_random_numbers
from lewis_hydra.training.step import Engine

# Where chance decides a trial, a split's inputs are played again until there are so many trials.
TRIALS_IN_TRAINING = 1024
TRIALS_TO_REPORT = 8192
# How many sets of TRIALS_TO_REPORT must confirm an accuracy. A run has so many evaluations that,
# with a single set, one of them would pass by luck.
CONFIRMATIONS = 4
REPORT = ("report", 0)  # the purpose of the trials that are reported
_DEALT_AT_ONCE = 1024  # fixed, so that the trials depend on the game alone
_FLOATS_AT_ONCE = 2**23

Scores = dict[str, float | None]


def rows_at_once(config: Config, task: Task) -> int:
    """Estimate how many rows an evaluation can play at a time without taking much memory."""
    game = config.game
    seen = game.n_features if config.agent.receiver else config.agent.widest
    if config.agent.encoder:  # a guess at its activations
        seen = 16 * game.n_features
    floats = sum(symbols for _, symbols in config.turns) + game.n_features + prod(task.output_shape)
    if game.sender_sees_set:
        floats += game.set_size * (game.n_features + seen)
    floats += max(1, game.most_candidates) * seen
    scale = 8 if task.device.type == "cuda" else 1
    return scale * max(1, min(1024, _FLOATS_AT_ONCE // floats))


@contextmanager
def at_rest(agent: nn.Module) -> Iterator[None]:
    """Use an agent in evaluation mode, without gradients. Each module gets its own mode back."""
    modes = {module: module.training for module in agent.modules()}
    agent.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


class Evaluator:
    """Plays a run's agents greedily, in pieces of at most `piece` rows."""

    def __init__(self, game: Round, agents: Population, engine: Engine, piece: int) -> None:
        self.round = game
        self.task = game.task
        self.config = game.config
        self.agents = agents
        self.engine = engine
        self.piece = piece
        self.by_chance = self.task.deals_at_random or self.config.messages_vary

    def speak(self, sender: nn.Module, trial: Trial) -> Tensor:
        """Return Sender's most likely symbols, [rows, c_len]."""
        with at_rest(sender):
            return torch.cat([self.engine.speak(sender, part) for part in trial.split(self.piece)])

    def listen(
        self, receiver: nn.Module, symbols: Tensor, trial: Trial, noisy: bool = False
    ) -> Tensor:
        """Return Receiver's greedy guess for each row of `symbols`."""
        listen = self.round.listen_through_noise if noisy else self.engine.listen
        parts = zip(symbols.split(self.piece), trial.split(self.piece), strict=True)
        with at_rest(receiver):
            return torch.cat([listen(receiver, said, shown) for said, shown in parts])

    def evaluate(self, step: int) -> tuple[Scores, Tensor]:
        """Play every split. Give the scores to log, and which training inputs any pair missed."""
        by_split = self._play_splits(TRIALS_IN_TRAINING, ("evaluation", step))
        return self._scores(by_split), by_split["train"]["right"] < 1

    def confirm(self, step: int, bar: float) -> tuple[float, Tensor]:
        """Check on many more trials a training accuracy that may have passed the `bar` by luck.

        Give their accuracy, less three standard errors of the accuracy that will be reported, and
        which inputs failed. So a run that stops above the bar is very seldom reported below it.
        """
        rights: list[Tensor] = []
        for attempt in range(CONFIRMATIONS):
            purpose = (f"confirmation {attempt}", step)
            rights.append(self._play("train", TRIALS_TO_REPORT, purpose)["right"])
            right = torch.stack(rights).mean(dim=0)
            accuracy = right.mean().item()
            trials = max(TRIALS_TO_REPORT, len(right))
            accuracy -= 3 * (accuracy * (1 - accuracy) / trials) ** 0.5
            if accuracy <= bar:
                break
        return accuracy, right < 1

    def reported_accuracy(self) -> float:
        """Return the training accuracy that `report` would give now. It must not steer the run."""
        return self._play("train", TRIALS_TO_REPORT, REPORT)["right"].mean().item()

    def report(self) -> Scores:
        """Return the scores that a stage's last evaluation adds or replaces.

        They come from trials that had no part in the decision to stop.
        """
        scores: Scores = {}
        if self.by_chance:
            scores |= self._scores(self._play_splits(TRIALS_TO_REPORT, REPORT))
        if self.round.is_noisy:
            noisy = self._play_splits(TRIALS_TO_REPORT, REPORT, noisy=True)
            for split, values in noisy.items():
                scores[f"{_short(split)}_acc_noisy"] = values["right"].mean().item()
        return scores

    def _play_splits(
        self, trials: int, purpose: tuple[str, int], noisy: bool = False
    ) -> dict[str, dict[str, Tensor]]:
        names = [name for name, items in self.task.splits.items() if len(items)]
        return {name: self._play(name, trials, purpose, noisy) for name in names}

    def _play(
        self, split: str, trials: int, purpose: tuple[str, int], noisy: bool = False
    ) -> dict[str, Tensor]:
        """Play a split. Give each item's values, averaged over the pairs and over its trials."""
        task = self.task
        items = task.splits[split]
        senders = self.agents.senders
        pairs = self.agents.pairs
        said = {}  # for each item, if it settles what is said
        if not self.config.messages_vary:
            said = {sender: self.speak(sender, Trial.of(items)) for sender in senders}
        by_chance = self.by_chance or noisy
        repeats = ceil(trials / len(items)) if by_chance else 1
        sums: dict[str, Tensor] = defaultdict(lambda: items.new_zeros(len(items)).double())
        lengths = items.new_zeros(len(items))
        for part, trial in self.trials(split, repeats, purpose if by_chance else None):
            messages = {s: said[s][part] if said else self.speak(s, trial) for s in senders}
            for symbols in messages.values():
                lengths.index_add_(0, part, (symbols < self.config.channel.c_voc).sum(dim=1))
            for sender, receiver in pairs:
                guess = self.listen(receiver, messages[sender], trial, noisy)
                sums["right"].index_add_(0, part, task.right(guess, trial).double())
                for name, values in task.extras(guess, trial).items():
                    sums[EXTRA + name].index_add_(0, part, values.double())
        means = {name: total / (repeats * len(pairs)) for name, total in sums.items()}
        return means | {"length": lengths.double() / (repeats * len(senders))}

    def trials(
        self, split: str, repeats: int, purpose: tuple[str, int] | None
    ) -> Iterator[tuple[Tensor, Trial]]:
        """Yield trials for each item of a split, in parts, with their items' places in the split.

        Each purpose has its own random numbers, whatever the run's seed. They last while a part is
        played. Without a purpose, nothing may be left to chance.
        """
        items = self.task.splits[split]
        rows = torch.arange(len(items), device=items.device).repeat(repeats)
        if purpose is None:
            yield rows, self.task.deal(items, split)
            return
        why, step = purpose
        seeds = (self.config.game.split_seed, step, *f"{why} {split}".encode())
        for place, part in enumerate(rows.split(_DEALT_AT_ONCE)):
            with own_random_numbers(items.device, place, *seeds):
                yield part, self._deal(items[part], split)

    def _deal(self, items: Tensor, split: str) -> Trial:
        """Deal the trials on the CPU, whose random numbers are the same on every machine."""
        return self.task.deal(items.cpu(), split).map(lambda values: values.to(items.device))

    def _scores(self, by_split: dict[str, dict[str, Tensor]]) -> Scores:
        scores: Scores = {"train_acc": None, "test_acc": None}
        for split, values in by_split.items():
            scores |= self._means(f"{_short(split)}_acc", values["right"], split)
        if self.config.channel.variable:
            scores |= self._means("mean_length", by_split["train"]["length"], "train")
        for split, values in by_split.items():
            suffix = "" if split == "train" else f"_{_short(split)}"
            extras = {name: v for name, v in values.items() if name.startswith(EXTRA)}
            scores |= {name + suffix: v.mean().item() for name, v in extras.items()}
        return scores

    def _means(self, name: str, values: Tensor, split: str) -> Scores:
        """Average over a split's inputs, and also by their frequencies if those differ."""
        means: Scores = {name: values.mean().item()}
        if (weights := self.task.objects.weights) is not None:
            own = weights[self.task.objects.splits[split]]
            means[f"{name}_weighted"] = float(np.average(values.cpu().numpy(), weights=own))
        return means

    @property
    def pairs(self) -> list[GreedyPair]:
        return [
            GreedyPair(partial(self.speak, sender), partial(self.listen, receiver))
            for sender, receiver in self.agents.pairs
        ]

    def final_scores(self) -> dict[str, Any]:
        return self.task.final_scores(self.pairs)

    def other_speakers(self) -> dict[str, "Evaluator"]:
        """Return an evaluator for each further speaker, which takes its symbols for the message."""
        return {}

    def language(self, sender: nn.Module, split: str) -> list[Tensor]:
        """Return the items, the symbols and each label of a split's language, in the items' order.

        It has a row for each item, or for each reported round if Sender sees what is dealt.
        """
        trials: Iterable[Trial] = [Trial.of(self.task.splits[split].sort().values)]
        if self.config.messages_vary:
            trials = self._trials_of_language(split)
        return _by_item((t.items, self.speak(sender, t), *t.labels.values()) for t in trials)

    def guesses(self) -> dict[str, Any]:
        """Return, by split, whether the first pair is `correct` in each row, and its `guess`."""
        task = self.task
        speak, listen = self.pairs[0]

        def answer(trial: Trial) -> list[Tensor]:
            guess = listen(speak(trial), trial)
            kept = task.guess_to_store(guess, trial)
            return [trial.items, task.right(guess, trial).bool(), *([] if kept is None else [kept])]

        answers = {}
        for split, items in task.splits.items():
            if len(items):
                _, *columns = _by_item(map(answer, self._trials_of_language(split)))
                lists = (column.tolist() for column in columns)
                answers[split] = dict(zip(("correct", "guess"), lists, strict=False))
        return answers

    def _trials_of_language(self, split: str) -> Iterable[Trial]:
        items = self.task.splits[split]
        if self.config.messages_vary:
            repeats = ceil(TRIALS_TO_REPORT / len(items))
            return (trial for _, trial in self.trials(split, repeats, REPORT))
        with own_random_numbers(items.device, self.config.game.split_seed):
            return [self._deal(part, split) for part in items.split(_DEALT_AT_ONCE)]


def _by_item(parts: Iterable[Sequence[Tensor]]) -> list[Tensor]:
    """Join parts whose first tensor holds items, and sort all their rows by those."""
    columns = [torch.cat(column) for column in zip(*parts, strict=True)]
    order = columns[0].argsort(stable=True)
    return [column[order] for column in columns]


def _short(split: str) -> str:
    """Return a split's name as a column has it, as in `val_acc`."""
    return "val" if split == "validation" else split
