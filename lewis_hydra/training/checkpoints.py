"""The parts of a checkpoint that are not plain tensors: the progress, and a user's objects.

Of such an object, a checkpoint holds the parameters and buffers, the attributes that have a
`state_dict`, and those made of tensors, numbers and text. Loading runs no code.
"""

import io
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor, nn

from lewis_hydra.config.stages import Stage
from lewis_hydra.training.stopping import Progress

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


class UnfitCheckpointError(Exception):
    """A checkpoint from which this run cannot go on."""


def read_progress(saved: dict[str, Any], stages: list[Stage]) -> Progress:
    """Read the progress in a checkpoint of this release or of an earlier one."""
    saved = saved if "stage" in saved else _in_stages(saved, stages)
    if unknown := sorted(saved.keys() - {field.name for field in fields(Progress)}):
        raise UnfitCheckpointError(f"its progress has an unknown field {unknown[0]!r}")
    return Progress(**saved)


def _in_stages(old: dict[str, Any], stages: list[Stage]) -> dict[str, Any]:
    """Convert the progress of a version up to 0.2.0, which had no stages.

    It counted generations, each of which began after its imitation.
    """
    new = {k: v for k, v in old.items() if k not in ("generation", "handing_over", "stop_reason")}
    own = [i for i, stage in enumerate(stages) if stage.generation == old.get("generation", 1)]
    new |= {"stage": own[-1], "ending": "capped" if old.get("handing_over") else None}
    if old["step"] < old.get("began_at", 0):  # it is still imitating
        new |= {"stage": own[0], "began_at": old["began_at"] - stages[own[0]].config.step_budget}
    return new


def attributes_of(holder: object) -> dict[str, Any]:
    """Return all that a user's object holds, by name."""
    own = dict(getattr(holder, "__dict__", {}))
    if isinstance(holder, nn.Module):
        own = {name: value for name, value in own.items() if name not in _OF_EVERY_MODULE}
        own.update(holder.named_children())
        own.update(holder.named_parameters(recurse=False))
        own.update(holder.named_buffers(recurse=False))
    return own


def can_be_saved(value: Any) -> bool:
    return hasattr(value, "state_dict") or isinstance(value, nn.Parameter) or _is_plain(value)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    return type(value) in (Tensor, int, float, bool, str, type(None))


def save_state(holder: object) -> Tensor:
    """Return the state of a user's object, as bytes in a tensor."""
    held = {name: value for name, value in attributes_of(holder).items() if can_be_saved(value)}
    states = {name: v.state_dict() for name, v in held.items() if hasattr(v, "state_dict")}
    values = {name: value for name, value in held.items() if name not in states}
    torch.save((states, values), buffer := io.BytesIO())
    return torch.frombuffer(bytearray(buffer.getvalue()), dtype=torch.uint8)


def load_state(holder: object, saved: Tensor, device: torch.device) -> None:
    """Restore what `save_state` took of an object like this one."""
    buffer = io.BytesIO(saved.numpy().tobytes())
    own = attributes_of(holder)
    states, values = torch.load(buffer, map_location={"cuda:0": str(device)}, weights_only=True)
    for name, state in states.items():
        if not hasattr(own.get(name), "load_state_dict"):
            raise UnfitCheckpointError(
                f"{type(holder).__name__} has no `{name}` to load: make it in __init__ or setup"
            )
        own[name].load_state_dict(state)
    for name, value in values.items():
        if isinstance(own.get(name), nn.Parameter):  # the optimizer holds on to it
            own[name].data.copy_(value.data)
        else:
            setattr(holder, name, value)
