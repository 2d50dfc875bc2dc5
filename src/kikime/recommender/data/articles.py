"""What is known about the articles: the items table, and the words of their titles and tags."""

import re
import unicodedata

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from kikime.core.errors import InputError
from kikime.core.reading import Data, Read, values
from kikime.core.reading.files import TEXT
from kikime.core.reading.tables import for_side_table, read_table
from kikime.core.reading.times import times
from kikime.core.text import count
from kikime.recommender.data.ids import article_ids, positions
from kikime.recommender.data.log import in_days

TITLE = ("title", "headline", "name", "タイトル")
PUBLISHED = (
    "published",
    "published at",
    "publication time",
    "publication date",
    "publish date",
    "time",
    "date",
    "公開日",
    "公開日時",
)
TAGS = ("tags", "tag", "genres", "categories", "category", "topic", "タグ", "カテゴリ")
# Scripts that put no spaces between words are taken two characters at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]{{2,}})")


def described(known: pd.DataFrame, given: Data | None, read: Read, item: str, notes: list[str]) -> pd.DataFrame:
    """The `known` articles, with what an items table says of them, and then its others."""
    if given is None:
        return known
    table = read_table(given, for_side_table(read), [item, *TITLE, *PUBLISHED, *TAGS])
    key = table.find(item, "item", "id") or table.column(item)
    codes, levels = article_ids(table, key)
    table.refuse(
        key,
        pd.Series(values.labels(table, key).codes).duplicated().to_numpy(),
        "the items table has this article twice.",
    )
    listed = undescribed(levels.take(codes))
    found = {role: table.find(*names) for role, names in {"title": TITLE, "tags": TAGS, "published": PUBLISHED}.items()}
    for role, column in found.items():
        if column and role != "published":
            codes, levels = values.labels(table, column)
            listed[role] = (
                (levels.str.replace("[,;、]", "|", regex=True) if role == "tags" else levels).take(codes).array
            )
        elif (
            column and (dated := (text := values.folded(table, column)).where(~text.levels.isin(values.MISSING))).any()
        ):
            listed.loc[dated, role] = in_days(times(table.take(dated), column).utc())
    listed = listed.drop_duplicates("id")
    unread = listed["id"][positions(known, listed["id"]) < 0]
    if len(unread) == len(listed) and not _has_text(known):
        raise InputError(
            f"The items table matches no article: it has {unread.iloc[0]!r}, and the log has {known['id'].iloc[0]!r}."
        )
    used = ", ".join(f"{role} from {column!r}" for role, column in found.items() if column) or "no known column"
    notes += [*table.notes, f"The items table gives {used}, and {count(len(unread), 'article')} that nobody has read."]
    every = pd.concat([known, undescribed(unread.sort_values())], ignore_index=True)
    for role in filter(found.get, found):
        every.loc[positions(every, listed["id"]), role] = listed[role].array
    return every


def _has_text(items: pd.DataFrame) -> bool:
    return bool((items["title"] != "").any() or (items["tags"] != "").any())


def undescribed(ids: pd.Series) -> pd.DataFrame:
    """Articles of which only the ids are known."""
    blank = pd.array([""] * len(ids), dtype=TEXT)
    return pd.DataFrame({"id": ids.astype(TEXT).array, "title": blank, "tags": blank, "published": np.nan})


def words(items: pd.DataFrame) -> csr_array:
    """Articles by tags and words of titles, at unit length. Rare ones count most, but for unique ones."""
    if not _has_text(items):
        return csr_array((len(items), 0), dtype=np.float32)
    titles = [
        ["".join(found) for found in _WORD.findall(unicodedata.normalize("NFKC", title).lower())]
        for title in items["title"]
    ]
    tags = [[tag for tag in map(str.strip, each.split("|")) if tag] for each in items["tags"]]
    return _unit_rows(csr_array(hstack([_weighted(tags), 0.7 * _weighted(titles)], format="csr")))


def _weighted(lists: list[list[str]]) -> csr_array:
    lists = [list(dict.fromkeys(each)) for each in lists]
    codes, names = pd.factorize(np.array([word for each in lists for word in each], object))
    uses = np.bincount(codes, minlength=len(names))
    weights = (np.log((1 + len(lists)) / uses.clip(1)) * (uses > 1))[codes]
    matrix = csr_array((weights, codes, np.cumsum([0, *map(len, lists)])), shape=(len(lists), len(names)))
    matrix.eliminate_zeros()
    return _unit_rows(matrix)


def _unit_rows(matrix: csr_array) -> csr_array:
    lengths = np.sqrt((matrix * matrix).sum(axis=1))
    return csr_array(matrix / lengths.clip(1e-12)[:, None], dtype=np.float32)
