"""Try the `deal` of a user's task at the launch, and record the shape of its rounds."""

import re
from typing import Any

import torch

from lewis_hydra.config.game import Deals
from lewis_hydra.config.parts import is_name
from lewis_hydra.errors import UserError
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.game.tasks.dealt import SEEN, deal_by, shapes_of
from lewis_hydra.metrics.language import ROUND
from lewis_hydra.store.languages import OUR_COLUMNS
from lewis_hydra.training.randomness import own_random_numbers

_MEANINGS_TRIED = 256


def try_deal(rules: Any, meanings: int) -> Deals:
    """Deal a few batches, refuse any that breaks a rule, and return the shape of a round."""

    def deal(items: torch.Tensor, shapes: Deals | None = None) -> Trial:
        with own_random_numbers(items.device, 0):
            return deal_by(rules, items, shapes)

    shapes = shapes_of(deal(torch.arange(7) % meanings))  # unlike any likely size of an axis
    deal(torch.arange(1), shapes)
    items = torch.linspace(0, meanings - 1, _MEANINGS_TRIED).round().long()
    trial = deal(items, shapes)
    for key in SEEN.keys() & trial.dealt.keys():
        if not trial.dealt[key].isfinite().all():
            raise UserError(f"`deal` returns `{key}` that are not finite")
    for first, again in zip(trial.tensors(), deal(items, shapes).tensors(), strict=True):
        if not torch.equal(first.nan_to_num(), again.nan_to_num()):
            raise UserError(
                "`deal` gives other rounds for the same seed, so runs could not be scored alike: "
                "let it draw from torch's own generator, as torch.rand does, and keep no state"
            )
    _check_labels(trial)
    if "candidates" not in shapes and getattr(rules, "outputs", None) is None:
        raise UserError("it needs `outputs`, since `deal` returns no `candidates`")
    if "candidates" in shapes:
        count = shapes["candidates"][0]
        if getattr(rules, "outputs", None) not in (None, count, (count,), [count]):
            raise UserError(f"leave out `outputs`: Receiver scores each of the {count} candidates")
    return shapes


def _check_labels(trial: Trial) -> None:
    for name, values in trial.labels.items():
        is_ours = name in (*OUR_COLUMNS, ROUND) or re.fullmatch(r"a\d+|message_\w+", str(name))
        if is_ours or not (isinstance(name, str) and is_name(name)):
            raise UserError(
                f"`deal` cannot call a label {name!r}: its name takes letters, digits and _, and "
                "must differ from the language's other columns"
            )
        if values.is_floating_point() or values.min() < 0:
            raise UserError(f"`deal` must return the label {name!r} as whole numbers from 0")
