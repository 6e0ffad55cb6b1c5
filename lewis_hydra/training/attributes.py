"""Save the plain attributes of a user's objects, such as a counter or a NumPy array.

A `state_dict` leaves them out, so without this a resumed run would go another way. Only those that
have changed since the run was built are saved. They are pickled, but loading builds nothing except
data and the classes of the object's own file.
"""

import io
import pickle
import zlib
from collections.abc import Collection, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.errors import UserError

_OF_EVERY_MODULE = frozenset(vars(nn.Module())) - {"training"}
# What a pickle may name: by package, its types of data and the functions that rebuild them.
_DATA = {
    "builtins": {"bool", "complex", "dict", "float", "frozenset", "int", "list", "range", "set"},
    "collections": {"Counter", "OrderedDict", "defaultdict", "deque"},
    "types": {"SimpleNamespace"},
    "random": {"Random"},
    "numpy": {
        *("dtype", "ndarray", "scalar", "_frombuffer", "_reconstruct"),
        *("MT19937", "PCG64", "SeedSequence", "__pyx_unpickle_SeedSequence"),
        *("__bit_generator_ctor", "__generator_ctor", "__randomstate_ctor"),
    },
    "torch": {"Generator", "Size", "device"},
}

Place = tuple[str, str]  # the path of an attribute's owner within the object, and its name


class Attributes:
    """The attributes of one object and of the modules in it, compared with how they began.

    `others` are modules that it may refer to, and whose state is saved elsewhere.
    """

    def __init__(self, holder: object, others: Iterable[nn.Module] = ()) -> None:
        self.holder = holder
        self.others = [module for other in others for module in other.modules()]
        self.at_first = self.fingerprints()

    def fingerprints(self) -> dict[Place, object]:
        """Return something for each attribute that changes whenever the attribute does."""
        return {place: self._fingerprint(value) for place, value in self._values()}

    def mutable_values(self) -> Iterator[tuple[Place, Any]]:
        """Yield the attributes that can change in place, and so may be shared with another."""
        for place, value in self._values():
            if not isinstance(value, int | float | str | tuple | np.generic | None):
                yield place, value

    def set(self, place: Place, value: Any) -> None:
        setattr(self._owners()[place[0]], place[1], value)

    def save(self, strict: bool = True) -> Tensor | None:
        """Return what has changed, as bytes in a tensor, or None if nothing has.

        If `strict`, an attribute that could not be loaded again is an error. Else it is left out.
        """
        values = dict(self._values())
        changed = {}
        for place, value in values.items():
            is_new = self._fingerprint(value) != self.at_first.get(place)
            if is_new and self._is_data(place, value, strict):
                changed[place] = value
        owners = self._owners()
        gone = self.at_first.keys() - values.keys()
        deleted = sorted(place for place in gone if not hasattr(owners.get(place[0]), place[1]))
        return self._dumps((changed, deleted)) if changed or deleted else None

    def load(self, saved: Tensor, device: torch.device) -> None:
        """Restore what `save` took of an object like this one."""
        changed, deleted = self._loads(saved, device)
        owners = self._owners()
        for (path, name), value in changed.items():
            setattr(owners[path], name, value)
        for path, name in deleted:
            delattr(owners[path], name)

    def _owners(self) -> dict[str, Any]:
        """Return the object and all the modules that it holds, by their paths."""
        owners: dict[str, Any] = {"": self.holder}
        for name, value in attributes_of(self.holder).items():
            if isinstance(value, nn.Module):
                owners |= value.named_modules(set(self.others), prefix=name)
        return owners

    def _own_files(self) -> Collection[str]:
        """Name the modules whose classes loading may build."""
        return {type(owner).__module__ for owner in self._owners().values()}

    def _values(self) -> Iterator[tuple[Place, Any]]:
        for path, owner in self._owners().items():
            saved_as_weights = owner.state_dict() if isinstance(owner, nn.Module) else ()
            is_pytorchs = type(owner).__module__.startswith("torch.")
            for name, value in attributes_of(owner).items():
                has_own_state = hasattr(value, "state_dict") or isinstance(value, nn.Parameter)
                is_cache = is_pytorchs and name.startswith("_")
                if not (has_own_state or is_cache or name in saved_as_weights):
                    yield (path, name), value

    def _fingerprint(self, value: Any) -> object:
        if isinstance(value, int | float | str | None):
            return repr(value)
        try:
            # A task's arrays may be too large to copy, so their bytes are read where they lie.
            if isinstance(value, Tensor):
                data = value.detach().flatten().contiguous().view(torch.uint8).numpy(force=True)
            elif isinstance(value, np.ndarray) and value.dtype != object:
                data = np.ascontiguousarray(value)
            else:
                return zlib.crc32(self._dumps(value).numpy().data)
            return value.shape, value.dtype, zlib.crc32(data.data)
        except Exception:  # such as a function, which holds no state
            return id(value)

    def _is_data(self, place: Place, value: Any, strict: bool) -> bool:
        try:
            self._loads(self._dumps(value), torch.device("cpu"))
        except Exception as error:
            if strict:
                raise UserError(
                    f"`{'.'.join(filter(None, place))}`, a {type(value).__name__}, changes but "
                    f"cannot be saved ({error}), so a run could not be resumed: keep state in "
                    "modules, tensors, arrays, numbers, lists and dictionaries"
                ) from None
            return False
        return True

    def _live(self) -> list[Any]:
        """List the modules and parameters that exist anyway, which a pickle only points to."""
        modules = [m for m in (*self.others, *self._owners().values()) if isinstance(m, nn.Module)]
        return [*modules, *(p for module in modules for p in module.parameters(recurse=False))]

    def _dumps(self, value: Any) -> Tensor:
        live = {id(each): number for number, each in enumerate(self._live())}
        tensors: dict[int, tuple[int, Tensor]] = {}

        class Pickler(pickle.Pickler):
            def persistent_id(self, each: Any) -> tuple[str, int] | None:
                if id(each) in live:
                    return "live", live[id(each)]
                if isinstance(each, Tensor):
                    return "tensor", tensors.setdefault(id(each), (len(tensors), each))[0]
                return None

        pickled = io.BytesIO()
        Pickler(pickled).dump(value)
        plain = [tensor.detach() for _, tensor in tensors.values()]
        return to_bytes((pickled.getvalue().decode("latin-1"), plain))

    def _loads(self, saved: Tensor, device: torch.device) -> Any:
        pickled, tensors = from_bytes(saved, device)
        stored = {"live": self._live(), "tensor": tensors}
        own_files = self._own_files()

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, reference: Any) -> Any:
                kind, number = reference
                return stored[kind][number]

            def find_class(self, module: str, name: str) -> Any:
                package = module.partition(".")[0]
                if name in _DATA.get(package, ()):
                    return super().find_class(module, name)
                is_users = module in own_files and package not in ("torch", "lewis_hydra")
                if is_users or module.startswith("torch.distributions."):
                    found = super().find_class(module, name)
                    if isinstance(found, type) and found.__module__ == module:
                        return found
                raise pickle.UnpicklingError(f"it holds a {module}.{name}")

        return Unpickler(io.BytesIO(pickled.encode("latin-1"))).load()


class FileVariables(Attributes):
    """The variables at the top of a user's file and on its classes, such as a global counter."""

    holder: ModuleType

    def __init__(self, file: ModuleType, others: Iterable[nn.Module] = ()) -> None:
        super().__init__(file, others)
        self.filled = {place for place, value in self._values() if not _is_empty(value)}

    def _owners(self) -> dict[str, Any]:
        file = self.holder
        classes = {name: value for name, value in vars(file).items() if isinstance(value, type)}
        own = {name: each for name, each in classes.items() if each.__module__ == file.__name__}
        return {"": file, **own}

    def _own_files(self) -> Collection[str]:
        return {self.holder.__name__}

    def _values(self) -> Iterator[tuple[Place, Any]]:
        for (path, name), value in super()._values():
            if not (name.startswith("__") or isinstance(value, ModuleType | FunctionType | type)):
                yield (path, name), value

    def _is_data(self, place: Place, value: Any, strict: bool) -> bool:
        # What began empty and is no data, such as a cache of models, is filled again on resuming.
        return super()._is_data(place, value, strict and place in self.filled)


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, dict) and not value)


def attributes_of(holder: object) -> dict[str, Any]:
    """Return all that a user's object holds, by name."""
    own = dict(getattr(holder, "__dict__", {}))
    if isinstance(holder, nn.Module):
        own = {name: value for name, value in own.items() if name not in _OF_EVERY_MODULE}
        own.update(holder.named_children())
        own.update(holder.named_parameters(recurse=False))
        own.update(holder.named_buffers(recurse=False))
    return own


def to_bytes(values: object) -> Tensor:
    """Turn tensors and plain data into one tensor of bytes, which a checkpoint can hold."""
    buffer = io.BytesIO()
    torch.save(values, buffer)
    return torch.frombuffer(bytearray(buffer.getvalue()), dtype=torch.uint8)


def from_bytes(saved: Tensor, device: torch.device) -> Any:
    """Undo `to_bytes`. What was on any GPU goes to `device`, and what was on the CPU stays."""

    def place(storage: Any, location: str) -> Any:
        return storage if location == "cpu" else storage.to(device=device)

    return torch.load(io.BytesIO(saved.numpy().tobytes()), map_location=place, weights_only=True)
