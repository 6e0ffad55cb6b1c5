"""The parts of a checkpoint that are not plain tensors: the progress, and a user's objects."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from lewis_hydra.config.parts import Spec
from lewis_hydra.config.stages import Stage
from lewis_hydra.errors import UserError
from lewis_hydra.training.attributes import (
    Attributes,
    FileVariables,
    Place,
    attributes_of,
    from_bytes,
    to_bytes,
)
from lewis_hydra.training.stopping import Progress

ATTRIBUTES = "attributes."  # begins the names of what `Attributes` has saved
SHARED = "shared_attributes"  # the groups of attributes that are one object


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


class UserStates:
    """Saves and restores the state of a user's objects, and all of the agents' but their weights.

    `objects` and `specs` are by key, and `files` are the modules that they come from, by names that
    stay the same on resuming. Make it when the run is built, before any step.
    """

    def __init__(
        self,
        objects: Mapping[str, object],
        specs: Mapping[str, Spec],
        agents: nn.ModuleDict,
        files: Mapping[str, ModuleType],
    ) -> None:
        self.objects = {}
        for key, holder in objects.items():
            # A probe is not in the id, and starts afresh if it is edited.
            version = f".{zlib.crc32(repr(specs[key]).encode())}" * key.startswith("probes.")
            self.objects[key + version] = holder
        # A method may change an attribute of our agents too.
        self.of_agents = {name: Attributes(agent) for name, agent in agents.items() if specs}
        self.of_objects = {
            name: Attributes(holder, agents.values()) for name, holder in self.objects.items()
        }
        self.of_files = {name: FileVariables(file, agents.values()) for name, file in files.items()}
        self.of_all: dict[str, Attributes] = {**self.of_agents, **self.of_objects, **self.of_files}
        self.is_measured = any(key.startswith(("probes.", "metrics.")) for key in specs)
        self._variables = self._file_fingerprints()
        self._changed_by: dict[str, set[str]] = {"training": set(), "measuring": set()}

    def save(self) -> dict[str, Tensor]:
        """Return the tensors for a checkpoint. Raise UserError if any state would be lost."""
        states = {f"user.{name}": save_state(holder) for name, holder in self.objects.items()}
        if shared := self._shared():
            states[SHARED] = to_bytes(shared)
        return states | _saved(self.of_all, strict=True)

    def _shared(self) -> list[list[tuple[str, Place]]]:
        """Group the attributes that are one object, as after `self.rng = rng`."""
        groups: dict[int, list[tuple[str, Place]]] = {}
        for name, attributes in self.of_all.items():
            for place, value in attributes.mutable_values():
                groups.setdefault(id(value), []).append((name, place))
        return [group for group in groups.values() if len(group) > 1]

    def _share_again(self, group: list[tuple[str, Place]]) -> None:
        """Make one object of the copies that were loaded for such a group."""
        known = [(self.of_all[name], place) for name, place in group if name in self.of_all]
        values = [dict(attributes.mutable_values()).get(place) for attributes, place in known]
        for (attributes, place), value in zip(known, values, strict=True):
            if value is not None and values[0] is not None:
                attributes.set(place, values[0])

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Refuse a probe or a metric that changes a variable which training changes too.

        It is not in the run's id, so it must have no way to change the result.
        """
        if not self.is_measured:
            yield
            return
        self._note_changes("training")
        yield
        self._note_changes("measuring")
        if both := sorted(self._changed_by["training"] & self._changed_by["measuring"]):
            raise UserError(
                f"probes and metrics.extra must not change a run, but one changes `{both[0]}`, "
                "which training uses too: keep them in another file, with variables of their own"
            )

    def _note_changes(self, cause: str) -> None:
        now = self._file_fingerprints()
        self._changed_by[cause] |= {name for name in now if now[name] != self._variables.get(name)}
        self._variables = now

    def _file_fingerprints(self) -> dict[str, object]:
        return {
            ".".join(filter(None, (variables.holder.__name__, *place))): fingerprint
            for variables in self.of_files.values()
            for place, fingerprint in variables.fingerprints().items()
        }

    def save_agents(self) -> dict[str, Tensor]:
        """Return what must be kept beside the agents' weights."""
        return _saved(self.of_agents, strict=False)

    def save_objects(self, keys: Collection[str]) -> dict[str, Tensor]:
        """Return as much as can be saved of some objects, for `load`."""
        states = {f"user.{key}": save_state(self.objects[key]) for key in keys}
        return states | _saved({key: self.of_objects[key] for key in keys}, strict=False)

    def load(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        for name, holder in self.objects.items():
            if f"user.{name}" in tensors:  # unlike a new probe
                load_state(holder, tensors[f"user.{name}"], device)
        for name, attributes in self.of_all.items():
            if ATTRIBUTES + name in tensors:
                attributes.load(tensors[ATTRIBUTES + name], device)
        for group in from_bytes(tensors[SHARED], device) if SHARED in tensors else ():
            self._share_again(group)
        self._variables = self._file_fingerprints()


def _saved(by_name: Mapping[str, Attributes], strict: bool) -> dict[str, Tensor]:
    tensors = {}
    for name, attributes in by_name.items():
        try:
            saved = attributes.save(strict)
        except UserError as error:
            raise UserError(f"{name} ({type(attributes.holder).__name__}): {error}") from None
        if saved is not None:
            tensors[ATTRIBUTES + name] = saved
    return tensors


def load_agents(agents: nn.ModuleDict, tensors: Mapping[str, Tensor]) -> None:
    """Restore agents on the CPU, from what `Trainer.agents_state` returned."""
    agents.load_state_dict({n: t for n, t in tensors.items() if not n.startswith(ATTRIBUTES)})
    for name, agent in agents.items():
        if ATTRIBUTES + name in tensors:
            Attributes(agent).load(tensors[ATTRIBUTES + name], torch.device("cpu"))


def save_state(holder: object) -> Tensor:
    """Return an object's parameters and buffers, and each attribute that has a `state_dict`."""
    held = attributes_of(holder)
    own = holder.state_dict() if isinstance(holder, nn.Module) else ()
    states = {name: v.state_dict() for name, v in held.items() if hasattr(v, "state_dict")}
    values = {name: v for name, v in held.items() if name in own or isinstance(v, nn.Parameter)}
    return to_bytes((states, values))


def load_state(holder: object, saved: Tensor, device: torch.device) -> None:
    """Restore what `save_state` took of an object like this one."""
    own = attributes_of(holder)
    states, values = from_bytes(saved, device)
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
