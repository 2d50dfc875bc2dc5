"""Bring a saved recommender up to date and write its lists, with no notebook and no backtest."""

from collections.abc import Sequence

import kikime
from kikime.core.errors import InputError
from kikime.core.reading import Data, Read
from kikime.core.text import count
from kikime.core.writing.csv_output import write_csv
from kikime.core.writing.staging import whole_folder
from kikime.recommender import Shelf


def write_lists(
    saved: str,
    out: str,
    data: Data | None = None,
    items: Data | None = None,
    n: int = 10,
    exclude: Sequence[str] = (),
    read: Read = None,
) -> str:
    """Returns a line on what was written. The result in `out` can be the next run's `saved`."""
    if not isinstance(shelf := kikime.load(saved), Shelf):
        raise InputError(f"{saved!r} is not the result of `kikime recommend`.")
    if not shelf.reliable:
        raise InputError(shelf.headline)
    if data is not None or items is not None:
        shelf = shelf.update(data, items, read=read)
    lists = shelf.with_titles(shelf.recommend(n=n, exclude=exclude))
    with whole_folder(out, keeping=True) as scratch:
        write_csv(lists, scratch / "recommendations.csv")
        (scratch / "related.json").write_text(shelf.related_json(n, exclude), encoding="utf-8")
        shelf.save(scratch / "result.kikime")
    return f"Wrote lists for {count(lists['user'].nunique(), 'reader')} to {out}. {shelf.notes[-1]}"
