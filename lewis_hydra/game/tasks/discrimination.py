"""Discrimination, in which Receiver picks Sender's input out of several candidates.

In training, a message may be scored in several trials at once (`estimator.trials_per_message`).
Candidates and logits are then [rows, trials, candidates], and the loss is the mean over the trials.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import FeedForwardReceiver, Receiver
from lewis_hydra.game.agents.sets import one_by_one
from lewis_hydra.game.tasks.base import MakeEncoder, Task, Trial, View


class Candidates(NamedTuple):
    """The candidates as our Receiver takes them, so that it need embed an input only once."""

    inputs: Tensor  # [inputs, n_features]
    which: Tensor  # [rows, candidates] or [rows, trials, candidates]: rows of `inputs`

    @classmethod
    def of(cls, shown: Tensor) -> "Candidates":
        """Make them from [rows, candidates, n_features], which a user's Receiver gets."""
        return cls(shown.flatten(0, 1), _numbered(shown.shape[:2], shown.device))


class CandidateScorer(nn.Module):
    """Scores a candidate by the product of its embedding with that of the message."""

    def __init__(self, hidden: int, encoder: nn.Module | None, features: int) -> None:
        super().__init__()
        self.message: nn.Module = nn.Linear(hidden, hidden)
        last = nn.Linear(features, hidden)
        self.candidate = last if encoder is None else nn.Sequential(encoder, last)

    def forward(self, hidden: Tensor, candidates: Candidates | Tensor) -> Tensor:
        if isinstance(candidates, Tensor):
            candidates = Candidates.of(candidates)
        keys: Tensor = self.candidate(candidates.inputs).tanh()
        query: Tensor = self.message(hidden)
        which = candidates.which
        if which.dim() == 3 and which.is_cpu:  # a row has most of the inputs, so score them all
            return (query @ keys.T).gather(1, which.flatten(1)).view_as(which)
        shown = nn.functional.embedding(which.flatten(1), keys)  # [rows, all its candidates, n]
        return (shown * query[:, None]).sum(dim=2).view_as(which)


class Discrimination(Task):
    """Receiver picks the target out of several candidates.

    The target is at a random place. Receiver scores each candidate by the product of its embedding
    with the message's, and the loss is the cross-entropy over them. |C| may then be below |I|.
    `game=discrimination` chooses this task and the number of candidates.

    Accuracy depends on the candidates that are dealt. Each evaluation deals at least 1,024 new
    trials for each split. One lucky deal does not stop a run, since four times 8,192 further trials
    must put its accuracy well above `training.stop_acc`, by three standard errors of 8,192. The
    accuracies that are reported, and so convergence, come from at least 8,192 trials that training
    never used. These depend on the game and `game.split_seed` alone, so all conditions of a study
    are scored on the same ones.
    """

    deals_at_random = True
    receiver_sees = ("candidates",)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.config.game.candidates_in("train"),)

    def head(self, hidden: int, make_encoder: MakeEncoder) -> nn.Module:
        return CandidateScorer(hidden, *make_encoder())

    def deal(self, items: Tensor, split: str | None = None) -> Trial:
        game = self.config.game
        device = items.device
        count = game.candidates_in(split or "train")
        trials = 1 if split else self.config.trials_per_message
        if game.shared_attributes is not None:
            others = self._resembling(items, split or "train", count - 1)
        elif game.distractors == "batch" and split is None:
            others = self._from_batch(items, count - 1)
        else:
            others = self._afresh(items, split or "train", trials * (count - 1))
        targets = items[:, None, None].expand(-1, trials, 1)
        candidates = torch.cat([targets, others.unflatten(1, (trials, count - 1))], dim=2)
        # Each trial is rotated at random, so that the target may be in any place.
        turns = torch.randint(count, targets.shape, device=device)
        places = (torch.arange(count, device=device) + turns) % count
        return Trial(items, candidates.gather(2, places).squeeze(1))

    def _from_batch(self, items: Tensor, count: int) -> Tensor:
        """Take each row's distractors from the rows that follow it in the shuffled batch.

        One that is the target again is left blank.
        """
        order = torch.randperm(len(items), device=items.device)
        after = order.argsort()[:, None] + torch.arange(1, count + 1, device=items.device)
        others = items[order][after % len(items)]
        return others.where(others != items[:, None], -1)

    def _afresh(self, items: Tensor, split: str, count: int) -> Tensor:
        """Draw `count` distinct distractors for each item, from its split.

        The split is shuffled once, and each row takes a stretch of that deck. A spare stands in for
        the target, if the stretch holds it. A split that is too small borrows from training.
        """
        deck = self.splits[split]
        device = items.device
        if len(deck) <= count:
            deck = torch.cat([deck, self.splits["train"]])
        order = torch.randperm(len(deck), device=device)
        deck = deck.to(device)[order[: len(items) + count + 1]]
        starts = torch.randint(len(deck), (len(items), 1), device=device)
        drawn = deck[(starts + torch.arange(count + 1, device=device)) % len(deck)]
        others = drawn[:, :-1]
        spare = drawn[:, -1:]
        return others.where(others != items[:, None], spare)

    def _resembling(self, items: Tensor, split: str, count: int) -> Tensor:
        """Draw distinct distractors that share exactly `game.shared_attributes` with the target.

        They come from its own split or from training, since a small split has few such inputs.
        """
        decks = [self.splits[name] for name in dict.fromkeys([split, "train"])]
        deck = torch.cat(decks).to(items.device)
        attributes = self.attributes.to(items.device)
        wanted = self.config.game.shared_attributes
        shared = torch.zeros((len(items), len(deck)), dtype=torch.int8, device=items.device)
        for values in attributes.T:
            shared += values[items, None] == values[deck]
        fit = (shared == wanted) & (deck != items[:, None])
        if (fewest := int(fit.sum(dim=1).min())) < count:
            raise UserError(
                f"game.shared_attributes={wanted} leaves a {split} input only {fewest} "
                f"distractors, and {count + 1} candidates need {count}: lower game.candidates"
            )
        return deck[(torch.rand(fit.shape, device=items.device) + 2 * fit).topk(count).indices]

    def context(self, trial: Trial, view: View | None = None) -> dict[str, Any]:
        """Return the candidates. A view or an encoder meets each object that is shown just once.

        It must not meet the others, whose test inputs a batch norm would learn.
        """
        shown = trial.candidates.clamp(min=0)
        has_encoder = self.config.agent.encoder is not None
        if not has_encoder and self._is_worth_embedding_all(shown):
            inputs = self.encode(self.inputs)
            if view is not None:
                items = shown.unique()
                inputs = inputs.index_put((items,), view(inputs[items]).to(inputs.dtype))
            return {"candidates": Candidates(inputs, shown)}
        if shown.is_cpu or has_encoder or view is not None:
            items, which = shown.unique(return_inverse=True)
        else:  # a CUDA graph has no `unique`
            items = shown.flatten()
            which = _numbered(shown.shape, shown.device)
        inputs = self.inputs_of(items)
        return {"candidates": Candidates(inputs if view is None else view(inputs), which)}

    def candidates_of(self, trial: Trial, context: dict[str, Any]) -> Tensor:
        inputs, which = context["candidates"]
        shown: Tensor = inputs[_first_trial(which)]
        shown[_first_trial(trial.candidates) < 0] = 0
        return shown

    def targets_of(self, trial: Trial) -> Tensor:
        return _target(trial.items, _first_trial(trial.candidates))[:, 0]

    def ask(self, receiver: nn.Module, message: Tensor, keywords: dict[str, Any]) -> Any:
        """Call Receiver. A user's takes one trial for each row, so it gets a row for each trial."""
        candidates = keywords["candidates"]
        if isinstance(candidates, Tensor) or scores_as_ours(receiver, CandidateScorer):
            return receiver(message, **keywords)
        inputs, which = candidates
        shown = inputs[which.flatten(0, -2)]  # [rows * trials, candidates, n_features]
        if which.dim() == 2:
            return receiver(message, **keywords | {"candidates": shown})
        trials = which.shape[1]
        others = {
            name: value.repeat_interleave(trials, dim=0)
            for name, value in keywords.items()
            if name != "candidates"
        }
        output = receiver(message.repeat_interleave(trials, dim=0), **others, candidates=shown)
        return output.unflatten(0, (-1, trials))

    def _is_worth_embedding_all(self, shown: Tensor) -> bool:
        """Return whether embedding all the game's inputs is quicker than picking out the shown."""
        if shown.dim() == 3 and shown.is_cpu:  # the rows share most of their trials' distractors
            return 4 * shown[0].numel() >= len(self.inputs)
        return shown.numel() >= len(self.inputs)

    def cost(self, output: Tensor, trial: Trial) -> Tensor:
        log_probs = _without_blanks(output, trial.candidates).log_softmax(dim=-1)
        return -log_probs.gather(-1, _target(trial.items, trial.candidates)).flatten(1).mean(dim=1)

    def answer(self, output: Tensor) -> Tensor:
        return _first_trial(output)

    def guess(self, output: Tensor, trial: Trial) -> Tensor:
        return _without_blanks(output, _first_trial(trial.candidates)).argmax(dim=1)

    def right(self, guess: Tensor, trial: Trial) -> Tensor:
        return guess == self.targets_of(trial)

    def guess_to_store(self, guess: Tensor, trial: Trial) -> Tensor:
        picked = trial.candidates.gather(1, guess[:, None])[:, 0]
        return picked if self.config.game.found else self.attributes[picked]


class DiscriminationInContext(Discrimination):
    """Discrimination in which Sender sees the candidates too, with the target first."""

    def scene(self, trial: Trial) -> Tensor:
        target = trial.items[:, None]
        # They are sorted, or Sender could point to a place among Receiver's candidates.
        others = trial.candidates.where(trial.candidates != target, -1).sort().values[:, 1:]
        return one_by_one(self.inputs_of, torch.cat([target, others], dim=1))


def scores_as_ours(receiver: nn.Module, scorer: type[CandidateScorer]) -> bool:
    """Return whether a Receiver hands its candidates to our scorer, and to nothing else."""
    is_ours = type(receiver).forward in (Receiver.forward, FeedForwardReceiver.forward)
    layers = receiver.children() if is_ours else [receiver]  # it may be a Receiver's head alone
    return any(type(layer) is scorer for layer in layers)


def _numbered(shape: torch.Size, device: torch.device) -> Tensor:
    return torch.arange(shape.numel(), device=device).view(shape)


def _first_trial(values: Tensor) -> Tensor:
    return values[:, 0] if values.dim() == 3 else values


def _target(items: Tensor, candidates: Tensor) -> Tensor:
    """Find the target's place among each trial's candidates, in a last dimension of size 1."""
    is_target = candidates == items.view(-1, *[1] * (candidates.dim() - 1))
    return is_target.int().argmax(dim=-1, keepdim=True)


def _without_blanks(logits: Tensor, candidates: Tensor) -> Tensor:
    return logits.masked_fill(candidates < 0, -torch.inf)
