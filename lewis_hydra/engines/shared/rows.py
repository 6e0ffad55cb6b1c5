"""PyTorch's GRU and LSTM cells as kernels under autograd, for agents that no tree can play.

They take a batch row by row, and so suit any module that calls an `nn.GRUCell` or `nn.LSTMCell`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.engines.shared.cells import gru, gru_backward, lstm, lstm_backward
from lewis_hydra.engines.shared.compiler import Floats, add, f32, kernel, vectorise
from lewis_hydra.engines.shared.players import array, replacing
from lewis_hydra.engines.shared.products import ADD, SET, SMALL, add_to_rows, clear
from lewis_hydra.engines.table import WIDE

_GRU_FORWARD = nn.GRUCell.forward
_LSTM_FORWARD = nn.LSTMCell.forward
_SPARE_ROWS = 1  # or rows that are used together would often compete for a place in the cache


@contextmanager
def compiled_cells() -> Iterator[None]:
    """Let every small GRU or LSTM cell compute with kernels, for the length of a block."""
    with replacing(nn.GRUCell, "forward", _gru_cell), replacing(nn.LSTMCell, "forward", _lstm_cell):
        yield


def _gru_cell(cell: nn.GRUCell, input: Tensor, hx: Tensor | None = None) -> Any:
    if not _suits(cell, input, () if hx is None else (hx,)):
        return _GRU_FORWARD(cell, input, hx)
    hidden = input.new_zeros(len(input), cell.hidden_size) if hx is None else hx
    return _apply(cell, input, (hidden,))[0]


def _lstm_cell(cell: nn.LSTMCell, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> Any:
    if not _suits(cell, input, hx or ()):
        return _LSTM_FORWARD(cell, input, hx)
    return _apply(cell, input, hx or (input.new_zeros(len(input), cell.hidden_size),) * 2)


def _suits(cell: nn.RNNCellBase, below: Tensor, states: tuple[Tensor, ...]) -> bool:
    """Return whether the kernels can take a call. PyTorch takes any other, and reports errors."""
    if torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active():
        return False
    width, units = cell.weight_hh.shape
    if not cell.bias or units >= WIDE or below.dim() != 2 or not len(below):
        return False
    if cell.weight_ih.shape != (width, below.shape[1]):
        return False
    if any(state.shape != (len(below), units) for state in states):
        return False
    tensors = below, cell.weight_hh, *states
    return all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def _apply(cell: nn.RNNCellBase, below: Tensor, states: tuple[Tensor, ...]) -> Any:
    weights = cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh
    return _Cell.apply(below, *weights, *states)  # type: ignore[no-untyped-call]


class _Cell(torch.autograd.Function):
    """One step of a cell. Its states are a GRU's h, or an LSTM's h and c."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        below, w_ih, w_hh, b_ih, b_hh, *old = ctx.arrays = list(map(array, tensors))
        rows, units = old[0].shape
        # W_ih x + b_ih, and W_hh h. PyTorch's memory is aligned, and NumPy's is not.
        terms = torch.empty(2, rows + _SPARE_ROWS, len(b_hh)).numpy()
        _project(below, old[0], w_ih, w_hh, b_ih, terms)
        bias = b_hh.reshape(-1, units)
        ctx.by_gate = terms.reshape(2, -1, *bias.shape), bias, np.empty_like(bias)
        new = [np.empty_like(state) for state in old]
        (_gru_rows if len(old) == 1 else _lstm_rows)(*ctx.by_gate, *old, *new)
        outputs = tuple(map(torch.from_numpy, new))
        ctx.save_for_backward(*tensors, *outputs[1:])
        return outputs

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> Any:
        saved = ctx.saved_tensors  # which also checks that none was changed in place
        if torch.is_grad_enabled():
            return _differentiable_gradients(saved[: len(ctx.arrays)], d_outputs)
        below, w_ih, w_hh, _, _, *old = ctx.arrays
        gradients = [np.empty(each.shape, f32) for each in ctx.arrays]
        d_terms = torch.empty(ctx.by_gate[0].shape).numpy()
        cell = map(array, saved[len(ctx.arrays) :])  # an LSTM's new c
        backward = _gru_rows_backward if len(old) == 1 else _lstm_rows_backward
        d_arrays = *map(array, d_outputs), gradients[-1], d_terms
        d_biases = (each.reshape(-1, old[0].shape[1]) for each in gradients[3:5])
        backward(*ctx.by_gate, old[-1], *cell, *d_arrays, *d_biases)
        d_terms = d_terms.reshape(2, -1, len(w_hh))[:, : len(below)]
        # A GRU's h already has the gradient that its gates carry over.
        keep = ADD if len(old) == 1 else SET
        _project_backward(below, w_ih, d_terms[0], *gradients[:2], SET)
        _project_backward(old[0], w_hh, d_terms[2 - len(old)], gradients[5], gradients[2], keep)
        return tuple(map(torch.from_numpy, gradients))


def _differentiable_gradients(tensors: tuple[Tensor, ...], d_outputs: tuple[Tensor, ...]) -> Any:
    """Let PyTorch find a cell's gradients, for a loss that will differentiate them again."""
    # A view of each, or a gradient would also take in the paths from one of them to another.
    below, *parameters = views = [tensor.view_as(tensor) for tensor in tensors]
    weights = parameters[:4]
    states = parameters[4:]
    if len(states) == 1:
        outputs: Any = torch.gru_cell(below, states[0], *weights)
    else:
        outputs = torch.lstm_cell(below, states, *weights)
    wanted = [view for view in views if view.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, d_outputs, create_graph=True))
    return tuple(next(found) if view.requires_grad else None for view in views)


@kernel
def _project(
    below: Floats, hidden: Floats, w_ih: Floats, w_hh: Floats, b_ih: Floats, terms: Floats
) -> None:
    from_input = terms[0][: len(below)]
    SMALL.multiply(below, w_ih.T, from_input, SET)
    add_to_rows(from_input, b_ih)
    SMALL.multiply(hidden, w_hh.T, terms[1][: len(below)], SET)


@kernel
def _project_backward(
    values: Floats, weight: Floats, d_term: Floats, d_values: Floats, d_weight: Floats, keep: f32
) -> None:
    SMALL.multiply(d_term, weight, d_values, keep)
    SMALL.multiply(d_term.T, values, d_weight, SET)


@kernel
def _gru_rows(terms: Floats, bias: Floats, gates: Floats, old: Floats, out: Floats) -> None:
    vectorise()
    for i in range(len(old)):
        gru(terms[0, i], terms[1, i], bias, gates, old[i], out[i])


@kernel
def _gru_rows_backward(
    terms: Floats,
    bias: Floats,
    gates: Floats,
    old: Floats,
    d_out: Floats,
    d_old: Floats,
    d_terms: Floats,
    d_b_ih: Floats,
    d_b_hh: Floats,
) -> None:
    vectorise()
    clear(d_b_ih)
    clear(d_b_hh)
    for i in range(len(old)):
        d_x = d_terms[0, i]
        d_h = d_terms[1, i]
        clear(d_x)  # row by row, while it is in the cache
        clear(d_h)
        clear(d_old[i])
        gru_backward(terms[0, i], terms[1, i], bias, gates, old[i], d_out[i], d_old[i], d_x, d_h)
        for g in range(len(bias)):
            add(d_b_ih[g], d_x[g])
            add(d_b_hh[g], d_h[g])


@kernel
def _lstm_rows(
    terms: Floats, bias: Floats, gates: Floats, _h: Floats, old: Floats, out: Floats, cell: Floats
) -> None:
    vectorise()
    for i in range(len(old)):
        lstm(terms[0, i], terms[1, i], bias, gates, old[i], cell[i], out[i])


@kernel
def _lstm_rows_backward(
    terms: Floats,
    bias: Floats,
    gates: Floats,
    old: Floats,
    cell: Floats,
    d_out: Floats,
    d_cell: Floats,
    d_old: Floats,
    d_terms: Floats,
    d_b_ih: Floats,
    d_b_hh: Floats,
) -> None:
    """An LSTM's two terms have one gradient, which is left in the first of `d_terms`."""
    vectorise()
    clear(d_b_ih)
    clear(d_b_hh)
    for i in range(len(old)):
        x = terms[0, i]
        h = terms[1, i]
        d_x = d_terms[0, i]
        clear(d_x)
        clear(d_old[i])
        lstm_backward(
            x, h, bias, gates, old[i], cell[i], d_out[i], d_cell[i], d_old[i], d_x, d_b_hh
        )
    for g in range(len(bias)):
        add(d_b_ih[g], d_b_hh[g])
