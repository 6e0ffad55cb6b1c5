"""A metric takes inputs [n, i_att] and messages [n, c_len], and returns a number or None."""

import numpy as np


def symbols_used(inputs: np.ndarray, messages: np.ndarray) -> int:
    return len(np.unique(messages))
