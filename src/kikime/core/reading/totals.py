"""Know totals and subtotals by their arithmetic, whatever they are called."""

import re
from itertools import product

import numpy as np
import pandas as pd

from kikime.core.reading.files import TEXT

_TOTAL = r"(?:grand ?|sub-?)?totals?|summe|gesamt|総?合計|総計|小計|計"
_NAMES_A_TOTAL = rf"(.*\s)?({_TOTAL})(\W|$)"
_MOST_PIVOT_ROWS = 20_000
_BEYOND_CHANCE = 1000  # The odds against rows with ordinary labels adding up by chance.


def says_total(cell: object) -> bool:
    """Whether a cell is just a word for a total. Such a first or last row is one even if the file is cut off."""
    return bool(re.fullmatch(f"(?:{_TOTAL}):?", str(cell).strip().lower()))


def total_rows(rows: pd.DataFrame) -> tuple[np.ndarray, int | None]:
    """Which rows are totals, and the position of the grand total."""
    is_total, odd, labelled = np.zeros((3, len(rows)), bool)
    if len(rows) < 2 or rows.empty:
        return is_total, None
    seen = slice(None) if len(rows) <= _MOST_PIVOT_ROWS else np.r_[:50, -50:0]
    odd[seen], labelled[seen] = _labels(rows.iloc[seen])
    for end, neighbour in ((0, 1), (-1, -2)):
        # GA4 labels its total in a last cell that no other row has.
        last = rows.iloc[end, -1] if str(rows.iloc[neighbour, -1]) == "" else ""
        is_total[end] = any(map(says_total, [rows.index[end], next(filter(None, map(str, rows.iloc[end])), ""), last]))
    if not (odd[[0, -1]].any() or (len(rows) <= _MOST_PIVOT_ROWS and labelled.any())):
        return is_total, next((end for end in (0, -1) if is_total[end]), None)
    figures = _figures(rows)
    for step in (1, -1):
        _mark_sections(figures[::step], odd[::step], is_total[::step])
    while _mark_pivot(figures, labelled | odd, is_total):
        pass
    for end in (-1, 0):
        own, others = figures[end], np.delete(figures * ~is_total[:, None], end, axis=0)
        ratio = np.divide(own, others.sum(axis=0), out=0 * own, where=(own > others.max(axis=0)) & others.any(axis=0))
        # GA4's counts are estimates, and a file may be cut off. So a total need not be exact.
        near = np.sum((abs(ratio - 1) < 0.02) & (own > 50))
        is_bare = odd[end] and not labelled[end] and (pd.isna(rows.iloc[end, 0]) or rows.iloc[end, 0] == "")
        is_last = end and labelled[end] and others[-1].sum() < others.sum(axis=1).max()  # Unless the rows just grow.
        is_total[end] |= (near and odd[end]) or (near > 1 and is_last) or (is_bare and ratio.max() > 0.9)
        if is_total[end] and (is_total.sum() == 1 or (ratio > 0.98).any()):
            return is_total, end
    return is_total, None


def _labels(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose labels are of another kind than the rest, such as a word among dates; and those with a word."""
    odd, labelled = np.zeros((2, len(rows)), bool)
    for at in range(min(rows.shape[1], 3)):
        if rows.dtypes.iloc[at].kind in "biufM":
            odd |= rows.iloc[:, at].isna().to_numpy() & (at == 0)
            continue
        codes, levels = pd.factorize(rows.iloc[:, at].astype(TEXT).fillna(""))
        text = pd.Series(levels, dtype=TEXT).str.lower()
        # A roll-up, a blank, an address, a date or a number, a total's name; and failing those, a word.
        patterns = [r"\(\D*\)$|others?$|その他$", "$", "/|https?:", r"\W*\d[^a-z]*$|\d+\D\d", _NAMES_A_TOTAL]
        kind = np.select([text.str.match(each).to_numpy(bool) for each in patterns], range(5), 5)[codes]
        usual = [1, 2, 3, 5][np.bincount(kind, minlength=6)[[1, 2, 3, 5]].argmax()]
        # A roll-up such as "(other)" is data, and so is a figure that is missing.
        odd |= (kind == 4) | np.isin(kind, [1, 5]) & (kind != usual) & (at == 0 or usual in (2, 5))
        labelled |= kind > 3
    return odd, labelled


def _figures(rows: pd.DataFrame) -> np.ndarray:
    """The first dozen columns of numbers, shaped (row, column). Other cells are 0."""
    found = [np.zeros(len(rows))]
    for at in range(min(rows.shape[1], 40)):
        column = rows.iloc[:, at]
        examples = map(str, column.iloc[[0, len(rows) // 2, -1]])
        if len(found) <= 12 and any(re.fullmatch(r"\W*\d[\d.,\s']*[円€]?", cell) for cell in examples):
            if column.dtype.kind not in "iuf":
                text = column.astype(TEXT).str.replace(r"[.,](\d{3})\b|[¥￥$€£円\s']", r"\1", regex=True)
                column = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
            found.append(np.nan_to_num(column.to_numpy(float, na_value=0), posinf=0, neginf=0))
    return np.column_stack(found)


def _equal(own: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return (own > 0) & np.isclose(own, sums, rtol=1e-7, atol=0.011 * (own > 5))


def _mark_sections(figures: np.ndarray, odd: np.ndarray, is_total: np.ndarray) -> None:
    """An odd row is a total if it is the sum of the data above it, from the top or from an earlier odd row."""
    running, starts, sofar = np.zeros(figures.shape[1]), [(0, np.zeros(figures.shape[1]))], 0
    edges = np.flatnonzero(odd | is_total)[:2000]
    for before, at in zip(np.append(-1, edges), edges, strict=False):
        running, sofar = running + figures[before + 1 : at].sum(axis=0), sofar + at - before - 1
        tried = [each for each in [starts[0], *starts[-30:]] if sofar - each[0] >= 2 - is_total[:at].any()]
        least = max(1, np.count_nonzero((figures[at] > 0) & (figures[at] % 1 == 0)) / 2)
        matched = [np.sum(_equal(figures[at], running - sums) & (figures[at] > 5)) for _, sums in tried]
        is_total[at] |= max(matched, default=0) >= least
        if is_total[at]:
            starts.append((sofar, running))
        else:
            running, sofar = running + figures[at], sofar + 1


def _mark_pivot(figures: np.ndarray, labelled: np.ndarray, is_total: np.ndarray) -> bool:
    """Look for groups that fill the table, each ending (or each starting) in its sum.

    With one or two levels of subtotals inside it, a group's other rows add up to two or three times that.
    """
    counts = max(np.sum((figures % 1 == 0).all(axis=0) & (np.ptp(figures, axis=0) > 0)), 1)
    for levels, step, column in product((3, 2, 1), (1, -1), range(figures.shape[1])):
        kept, found, odds = np.flatnonzero(~is_total)[::step], is_total.copy(), {}
        values, adds_up = figures[kept, column], np.ones(figures.shape[1], bool)
        running, end = np.append(0, values.cumsum()), len(kept) if values.min(initial=0) >= 0 else -1
        while end > 1 and labelled[kept[end - 1]] and (own := values[end - 1]) > 0 and adds_up[column]:
            start = int(np.searchsorted(running, running[end - 1] - levels * own - 0.011 * (own > 5)))
            sums = figures[kept[start : end - 1]].sum(axis=0) / levels
            adds_up &= _equal(figures[kept[end - 1]], sums) | (sums == figures[kept[end - 1]])
            # Chance hits a sum once in as many steps as it has. The same sum again is no more evidence.
            steps = np.gcd.reduce(np.round(100 * figures[kept[start:end]].clip(-1e15, 1e15)).astype(np.int64))
            odds[own] = np.log((100 * sums / steps.clip(1)).clip(1)) * (end - start > 2)
            found[kept[end - 1]], end = True, start
        is_whole = end == 0 and odds and adds_up[column] and 2 * np.sum(adds_up & figures.any(axis=0)) >= counts
        if is_whole and np.sum(list(odds.values()), axis=0) @ adds_up > np.log(_BEYOND_CHANCE):
            is_total |= found
            return True
    return False
