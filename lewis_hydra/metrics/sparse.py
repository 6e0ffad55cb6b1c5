"""Count a language's values and symbols in sparse matrices, with a row for each of its rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lewis_hydra.metrics.language import Codes, occurrences


def counts(codes: Codes) -> Any:
    """Count how often each row has each code, as [rows, the codes that occur]."""
    rows, _, said = occurrences(codes)
    seen, columns = np.unique(said, return_inverse=True)
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(codes), len(seen)))


def one_hot_columns(codes: Codes) -> list[Any]:
    """Encode each column one-hot, as [rows, the codes that occur in it]."""
    return [counts(column[:, None]) for column in codes.T]
