"""Find the symbol that goes best with each concept, which is one value of one attribute."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import hstack

from lewis_hydra.metrics.language import PAD, Codes, Language
from lewis_hydra.metrics.sparse import counts, one_hot_columns


class DictionaryEntry(NamedTuple):
    """A line of a dictionary: a concept, and the form that goes best with it."""

    attribute: int
    value: int
    symbol: int
    position: int  # from 1, or 0 for anywhere in the message
    npmi: float


def dictionary(language: Language, size: int) -> tuple[list[DictionaryEntry], Any]:
    """List the `size` concepts that go best with a form: a symbol, anywhere or at one position.

    Also return the NPMI of each entry's concept with each entry's form, as a sparse [entries,
    entries]. Pairs that never come together are left out of it.
    """
    places = [language.messages, *language.messages.T[:, :, None]]
    forms = [(symbol, i) for i, codes in enumerate(places) for symbol in _present(codes)]
    concepts = [
        (i, value) for i, codes in enumerate(language.inputs.T) for value in _present(codes)
    ]
    if not forms or not concepts:
        return [], None
    meant = hstack(one_hot_columns(language.inputs))
    said = hstack([counts(codes).sign() for codes in places])
    npmi = (meant.T @ said).tocoo()
    together = npmi.data / len(language)
    independent = meant.sum(axis=0)[npmi.row] * said.sum(axis=0)[npmi.col] / len(language) ** 2
    # A pair that is in every row has no surprise, and gets 0.
    npmi.data = (np.log(together / independent) / np.log(1 / together).clip(1e-12)).round(12)
    npmi = npmi.tocsr()
    strengths = npmi.max(axis=1).toarray()
    kept = np.sort(np.argsort(-strengths, kind="stable")[: min(size, sum(strengths > 0))])
    best = npmi.argmax(axis=1)[kept]
    entries = [
        DictionaryEntry._make([*concepts[i], *forms[j], strengths[i]])
        for i, j in zip(kept, best, strict=True)
    ]
    return entries, npmi[kept][:, best]


def _present(codes: Codes) -> Any:
    return np.unique(codes[codes != PAD]).tolist()
