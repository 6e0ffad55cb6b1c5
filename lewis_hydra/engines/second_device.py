"""A stand-in for a GPU, on which a tensor that was left on the CPU shows.

It is PyTorch's `meta` device, whose tensors have no values. Here each has a twin on the CPU that
holds them, so real code can run.
"""

import weakref
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
_CPU = torch.device("cpu")
# The errors that CUDA would raise too.
FAULTS = "on the GPU and on the CPU|needs its lengths on the CPU|device type tensor to numpy"
_aten = torch.ops.aten
_INDEXING = (_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_)


class SecondDevice(TorchDispatchMode):
    """While this is entered, operations on `DEVICE` compute, and refuse what CUDA refuses."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would import its compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        on_device = [tensor for tensor in tensors if tensor.is_meta]
        target = kwargs.get("device") or (DEVICE if on_device else _CPU)
        if not on_device and target.type != "meta":
            return func(*args, **kwargs)
        _check_devices(func, args, tensors)

        twins = {id(tensor): _twin(tensor) for tensor in on_device}
        args, kwargs = tree_map_only(Tensor, lambda t: twins.get(id(t), t), (args, kwargs))
        result = func(*args, **(kwargs | ({"device": _CPU} if "device" in kwargs else {})))

        def placed(values: Tensor) -> Tensor:
            for tensor in tensors:
                if values is twins.get(id(tensor), tensor):  # changed in place
                    return tensor.set_(*_layout(values)) if _resized(tensor, values) else tensor
            return _on_device(values) if target.type == "meta" else values

        if func.overloadpacket is _aten._pack_padded_sequence:  # its batch sizes stay on the CPU
            return placed(result[0]), result[1]
        return tree_map_only(Tensor, placed, result)


def _check_devices(func: Any, args: Any, tensors: list[Tensor]) -> None:
    operation = func.overloadpacket
    if operation is _aten._pack_padded_sequence:
        if args[1].is_meta:
            raise RuntimeError("pack_padded_sequence needs its lengths on the CPU")
        return
    if operation in _INDEXING and args[0].is_meta:  # its indices may be anywhere
        tensors = [args[0], *(value for value in args[2:] if isinstance(value, Tensor))]
    # So may a single number, unless it is written to.
    written = args[0] if func._schema.is_mutable else None
    on_cpu = any(t.is_cpu and (t.dim() or t is written) for t in tensors)
    if on_cpu and any(t.is_meta for t in tensors) and operation is not _aten.copy_:
        raise RuntimeError(f"{operation.__name__} got tensors on the GPU and on the CPU")


# Twins are kept by storage, so that views and changes in place carry over.


def _twin(tensor: Tensor) -> Tensor:
    storage: Any = tensor.untyped_storage()
    if not hasattr(storage, "twin"):  # `torch.tensor(..., device=DEVICE)` drops its values unseen
        storage.twin = torch.zeros(storage.nbytes(), dtype=torch.uint8).untyped_storage()
        storage.twin.original = weakref.ref(storage)
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(storage.twin, *layout)


def _layout(values: Tensor) -> tuple[Any, ...]:
    """Return the arguments with which `set_` makes a tensor on `DEVICE` stand for `values`."""
    twin: Any = values.untyped_storage()
    storage: Any = twin.original() if hasattr(twin, "original") else None
    if storage is None:
        storage = torch.UntypedStorage(twin.nbytes(), device=DEVICE)
        storage.twin = twin
        twin.original = weakref.ref(storage)
    return storage, values.storage_offset(), values.shape, values.stride()


def _on_device(values: Tensor) -> Tensor:
    return torch.empty(0, dtype=values.dtype, device=DEVICE).set_(*_layout(values))


def _resized(tensor: Tensor, values: Tensor) -> bool:
    return (tensor.shape, tensor.stride()) != (values.shape, values.stride())
