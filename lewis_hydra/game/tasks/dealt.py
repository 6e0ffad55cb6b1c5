"""A user's task that deals its own rounds. docs/guide/context.md says what its `deal` returns."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.config.game import Deals
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sets import one_by_one
from lewis_hydra.game.objects import Objects
from lewis_hydra.game.tasks.base import MakeEncoder, Task, Trial, View
from lewis_hydra.game.tasks.custom import Combiner, CustomTask
from lewis_hydra.game.tasks.discrimination import CandidateScorer, scores_as_ours

# What the agents may see of a round, with the axes that each can have after `batch`.
SEEN = {"inputs": ("n", "objects, n"), "context": ("n",), "candidates": ("k, n",)}
_KEYS = (*SEEN, "targets", "labels")


def deal_by(rules: Any, items: Tensor, shapes: Deals | None) -> Trial:
    """Call a user's `deal`. Refuse anything but a round for each item, of any known `shapes`."""
    dealt = rules.deal(items.clone())
    if not isinstance(dealt, dict):
        raise UserError(f"`deal` must return a dictionary, not {type(dealt).__name__}")
    for key in dealt:
        if key not in _KEYS:
            raise UserError(f"`deal` returns the unknown key {key!r}: there are {', '.join(_KEYS)}")
    for key in ("inputs", "targets"):
        if key not in dealt:
            raise UserError(f"`deal` must return `{key}`")
    labels = dealt.get("labels", {})
    if not isinstance(labels, dict):
        raise UserError(f"`deal` must return `labels` as a dictionary, not {type(labels).__name__}")

    rows = len(items)
    tensors = {"targets": _checked("`targets`", dealt["targets"], rows)}
    for key in filter(dealt.__contains__, SEEN):
        tensors[key] = _checked(f"`{key}`", dealt[key], rows, SEEN[key]).float()
    labels = {name: _checked(f"the label {name!r}", labels[name], rows, ("",)) for name in labels}
    trial = Trial.of(items)._replace(dealt=tensors, labels=labels)
    if shapes and shapes_of(trial) != shapes:
        raise UserError(
            f"`deal` must always return rounds of one shape, but at first it gave {shapes}, and "
            f"for a batch of {rows} {shapes_of(trial)}"
        )
    return trial


def _checked(what: str, values: Any, rows: int, axes: tuple[str, ...] = ("...",)) -> Tensor:
    """Return a tensor that has so many rows, and after them one of these lists of axes."""
    if isinstance(values, Tensor):
        lengths = [len(names.split()) + 1 for names in axes]
        has_axes = "..." in axes or values.dim() in lengths
        if has_axes and values.shape[:1] == (rows,) and values.numel():
            return values.detach()
    shapes = " or ".join(f"[batch, {names}]".replace(", ]", "]") for names in axes)
    given = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
    raise UserError(
        f"`deal` must return {what} as a tensor {shapes}, but for a batch of {rows} it is {given}"
    )


def shapes_of(trial: Trial) -> Deals:
    """Return what `game.found` records of a task's rounds."""
    shapes = {key: list(trial.dealt[key].shape[1:]) for key in SEEN if key in trial.dealt}
    return cast(Deals, shapes | {"labels": list(trial.labels)})


class DealtScorer(CandidateScorer):
    """Scores a round's candidates, which it embeds once for all the messages that share them."""

    def __init__(self, hidden: int, features: int, context: int) -> None:
        super().__init__(hidden, None, features)
        if context:
            self.message = Combiner(hidden, context, (hidden,))

    def forward(self, hidden: Tensor, candidates: Any, **context: Tensor) -> Tensor:
        keys: Tensor = self.candidate(candidates).tanh()  # [rounds, k, hidden]
        queries: Tensor = self.message(hidden, **context).unflatten(0, (len(keys), -1))
        return (queries @ keys.mT).flatten(0, 1)


class DealtTask(CustomTask):
    """The task whose rounds come from the `deal` of a user's class, anew at every step."""

    deals_at_random = True

    def __init__(self, config: Config, objects: Objects, device: torch.device, rules: Any) -> None:
        super().__init__(config, objects, device, rules)
        self.shapes = cast(Deals, config.game.deals)
        self.receiver_sees = tuple(key for key in ("candidates", "context") if key in self.shapes)

    @property
    def output_shape(self) -> tuple[int, ...]:
        if "candidates" in self.shapes:
            return (self.shapes["candidates"][0],)
        return super().output_shape

    def head(self, hidden: int, make_encoder: MakeEncoder) -> nn.Module:
        (context,) = self.shapes.get("context", [0])
        if "candidates" in self.shapes:
            return DealtScorer(hidden, self.shapes["candidates"][1], context)
        if context:
            return Combiner(hidden, context, self.output_shape)
        return Task.head(self, hidden, make_encoder)

    def deal(self, items: Tensor, split: str | None = None) -> Trial:
        trial = deal_by(self.rules, items.cpu(), self.shapes)
        return trial if items.is_cpu else trial.map(lambda values: values.to(items.device))

    def encode(self, inputs: Tensor) -> Tensor:
        return inputs.float()

    def inputs_of(self, items: Tensor) -> Tensor:
        """Return one object that Sender might see for each item, to try a user's class on."""
        inputs = self.deal(items).dealt["inputs"]
        return inputs[:, 0] if self.config.game.sender_sees_set else inputs

    def scene(self, trial: Trial) -> Tensor:
        return trial.dealt["inputs"]

    def context(self, trial: Trial, view: View | None = None) -> dict[str, Any]:
        context = {key: trial.dealt[key] for key in self.receiver_sees}
        if "candidates" in context:
            shown = context["candidates"][:: trial.copies]
            context["candidates"] = shown if view is None else one_by_one(view, shown)
        return context

    def candidates_of(self, trial: Trial, context: dict[str, Any]) -> Tensor | None:
        return _for_each_row(context, len(trial.items)).get("candidates")

    def targets_of(self, trial: Trial) -> Tensor:
        return trial.dealt["targets"]

    def ask(self, receiver: nn.Module, message: Tensor, keywords: dict[str, Any]) -> Any:
        if not scores_as_ours(receiver, DealtScorer):
            keywords = _for_each_row(keywords, len(message))
        return receiver(message, **keywords)


def _for_each_row(context: dict[str, Any], rows: int) -> dict[str, Any]:
    """Repeat each round's candidates for all the messages that share it."""
    if "candidates" not in context:
        return context
    shown = context["candidates"]
    return context | {"candidates": shown.repeat_interleave(rows // len(shown), dim=0)}
