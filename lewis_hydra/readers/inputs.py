"""Read the inputs of a language's table: attributes, one-hot blocks of them, or features."""

from typing import NamedTuple

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Floats
from lewis_hydra.readers.cells import Attributes, numbers, read_numbers, respelled, unpack
from lewis_hydra.readers.options import ReadOptions, hint
from lewis_hydra.readers.table import Table
from lewis_hydra.tables import plural

MAX_ATTRIBUTES = 64


class Inputs(NamedTuple):
    """What Sender saw in each row."""

    attributes: Attributes
    features: Floats | None
    account: str


def read_inputs(
    table: Table, named: list[int], featured: list[int], options: ReadOptions
) -> Inputs:
    """Read the attributes from the columns `named`, and the features from those `featured`."""
    attributes = [(name, respelled(cells, table, options)) for name, cells in unpack(table, named)]
    values = numbers([cells for _, cells in attributes]) if attributes else None  # [values, n]
    features = None
    how = ""
    as_numbers = options.input_distance not in (None, "hamming")
    if featured or (as_numbers and attributes):
        features = read_numbers(table, unpack(table, featured) if featured else attributes)
    if sizes := _one_hot_sizes(values, options):
        assert values is not None
        blocks = np.split(values, np.cumsum(sizes)[:-1])
        attributes = [(f"a{i}", block.argmax(axis=0).tolist()) for i, block in enumerate(blocks, 1)]
        how = f" from one-hot blocks of {', '.join(map(str, sizes))}"
    elif values is not None and not featured and options.input_distance != "hamming":
        many = len(values) > MAX_ATTRIBUTES
        if _continuous(values, as_numbers=as_numbers) or (as_numbers and many):
            features = read_numbers(table, attributes)
            attributes = []
    parts = [plural(len(attributes), "attribute") + how] if attributes else []
    if features is not None:
        parts.append(f"{len(features)} features")
        features = features.T
    return Inputs(attributes, features, ", ".join(parts) or "none")


def _one_hot_sizes(values: Floats | None, options: ReadOptions) -> list[int]:
    """Return the sizes of the one-hot blocks, or none if the inputs are not one-hot.

    A block ends where every row has had one 1. A value that no row has changes nothing.
    """
    if options.one_hot == ("none",):
        return []
    bits = values if values is not None and np.isin(values, (0, 1)).all() else np.zeros((0, 1))
    if not options.one_hot:
        ones = bits.cumsum(axis=0)
        ends = np.flatnonzero((ones == ones[:, :1]).all(axis=1) & bits.any(axis=1)) + 1
        sizes = np.diff([0, *ends[:-1], len(bits)]).tolist()
        # Two rows of two bits are as likely to be binary attributes.
        if not _are_blocks(bits, sizes) or len({row.tobytes() for row in bits.T}) < 3:
            return []
        return [int(size) for size in sizes]
    if not all(size.isdecimal() and int(size) for size in options.one_hot):
        raise UserError("--one-hot takes the attributes' numbers of values, as in 3,4, or none")
    sizes = [int(size) for size in options.one_hot]
    sizes *= len(bits) // sizes[0] if len(sizes) == 1 else 1
    if not _are_blocks(bits, sizes):
        found = f"{len(bits)} bits" if len(bits) else "not bits"
        raise UserError(
            f"--one-hot: the inputs are {found}, and not blocks of {','.join(options.one_hot)} "
            "with one 1 each"
        )
    return [int(size) for size in sizes]


def _are_blocks(bits: Floats, sizes: list[int]) -> bool:
    if not len(bits) or sum(sizes) != len(bits):
        return False
    return bool((np.add.reduceat(bits, np.cumsum([0, *sizes[:-1]])) == 1).all())


def _continuous(values: Floats, *, as_numbers: bool) -> bool:
    """Return whether numbers are features, as fractions are if they seldom recur."""
    if (values % 1 == 0).all():
        return False
    kinds = np.mean([len(np.unique(column)) for column in values])
    seldom = kinds > np.clip(0.8 * len({row.tobytes() for row in values.T}), 4, 100)
    continuous = len(values) > (1 if seldom else MAX_ATTRIBUTES)
    if not continuous and not as_numbers:
        raise UserError(
            "the inputs have fractions: say `--input-distance hamming` if they are categories, "
            f"or {hint('--input-distance', 'cosine', 'euclidean')} if they are measurements"
        )
    return continuous
