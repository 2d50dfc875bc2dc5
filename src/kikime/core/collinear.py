"""Find a column that other columns already determine."""

from collections.abc import Collection, Mapping

import numpy as np


def first_dependent(terms: Mapping[str, np.ndarray], tested: Collection[str]) -> tuple[str, list[str]] | None:
    """The first `tested` term with a column that is a constant plus a mix of earlier columns, and their terms."""
    if not tested:
        return None
    owners = np.array([name for name, term in terms.items() for _ in range(term.size // len(term))], dtype=object)
    columns = np.column_stack(list(terms.values())).astype(float, copy=False)
    columns -= columns.mean(axis=0)
    gram = columns.T @ columns
    norms = np.sqrt(np.diag(gram)).clip(1e-300)
    correlation = gram / np.outer(norms, norms)
    for at in range(1, len(owners)):
        if owners[at] in tested:
            weights = np.linalg.lstsq(correlation[:at, :at], correlation[:at, at], rcond=1e-10)[0]
            if correlation[at, at] - weights @ correlation[:at, at] < 1e-8:
                return owners[at], list(dict.fromkeys(owners[:at][np.abs(weights) > 1e-4]))
    return None
