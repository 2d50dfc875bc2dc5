import numpy as np
import pandas as pd
import pytest
from recommender_scenarios import ndcg, ratings

from kikime import InputError, recommender
from kikime.recommender.ratings import gibbs

LOG = recommender.simulate(readers=150, articles=80, days=40, reads=4000)
END = LOG.time.max()


@pytest.fixture(scope="module")
def shelf():
    return recommender.fit(LOG)


def test_ids_are_kept_exactly_and_join_back(write, tmp_path):
    ids = [
        "007",
        "7",
        "NA",
        "-6411371239765052331",
        "-6411371239765052330",
        "1234567890.1700000010",
        "1234567890.170000001",
    ]
    rows = "".join(
        f"{user},{ids[at - step]},{1_700_000_000 + 9000 * at}\n" for at, user in enumerate(ids) for step in (0, 1)
    )
    shelf = recommender.fit(write("user,item,time\n" + rows))
    shelf.export(tmp_path / "out", lists=shelf.recommend())
    back = pd.read_csv(tmp_path / "out/lists.csv", dtype=str, keep_default_na=False)
    assert set(back.user) == set(back.item) == set(ids)
    assert len(back) == 7 * 5


def test_98_is_one_reader_and_integer_ids_come_back_as_integers(shelf):
    pd.testing.assert_frame_equal(shelf.recommend(98), shelf.recommend("98"))
    lists = shelf.recommend()
    assert list(lists.columns) == ["user", "item", "rank", "score", "basis", "why"]
    assert lists.merge(LOG, on=["user", "item"]).empty
    assert lists[lists.user == 98].item.tolist() == shelf.recommend(98).item.tolist()


def test_an_unknown_reader_gets_a_labelled_fallback(shelf):
    lists = shelf.recommend(["stranger", 98], n=3)
    assert lists.basis.tolist() == ["fallback"] * 3 + ["personal"] * 3


def test_short_lists_are_not_padded_and_exclusions_hold(shelf):
    unread = set(LOG.item) - set(LOG[LOG.user == 98].item)
    assert set(shelf.recommend(98, n=500).item) == unread
    assert set(shelf.recommend(98, n=500, exclude=[str(min(unread)), "no such"]).item) == unread - {min(unread)}


def test_repeats_and_the_order_of_rows_change_nothing(shelf):
    again = recommender.fit(pd.concat([LOG, LOG.head(500)]).sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(again.recommend(), shelf.recommend())


def test_crawlers_do_not_swamp_the_trend(shelf):
    crawl = pd.DataFrame({"item": LOG.item.unique(), "time": END}).merge(pd.DataFrame({"user": [-1]}), how="cross")
    before, after = (
        set(each.recommend("stranger", n=5).item) for each in (shelf, recommender.fit(pd.concat([LOG, crawl])))
    )
    assert len(before & after) >= 4


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "offset"])
def test_ways_to_write_a_time(shelf, form):
    seconds = (LOG.time - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    tokyo = (LOG.time + pd.Timedelta(hours=9)).dt.strftime("%Y-%m-%dT%H:%M:%S+09:00")
    time = {"seconds": seconds, "milliseconds": seconds * 1000, "offset": tokyo}[form]
    pd.testing.assert_frame_equal(recommender.fit(LOG.assign(time=time)).recommend(), shelf.recommend())


def test_nothing_after_at_is_used(shelf):
    at = END - pd.Timedelta(days=10)
    later = LOG.time > at
    shuffled = LOG.assign(item=LOG.item.mask(later, pd.Series(LOG.item[later].to_numpy()[::-1], LOG.index[later])))
    lists = shelf.recommend(at=at)
    pd.testing.assert_frame_equal(recommender.fit(shuffled).recommend(at=at), lists)
    assert set(lists.item) <= set(LOG.item[~later])


def test_an_unread_article_is_recommended_to_those_who_like_its_tags():
    items = recommender.simulate_articles(articles=80, days=40)
    new = pd.DataFrame(
        {"item": [900, 901], "title": "New", "published": [END, END + pd.Timedelta(days=3)], "tags": "design"}
    )
    shelf = recommender.fit(LOG, items=pd.concat([items, new]))
    lists = shelf.with_titles(shelf.recommend(n=2))
    liking = LOG.merge(items[items.tags == "design"]).groupby("user").true_affinity.first()
    offered = liking.index.isin(lists.user[lists.title == "New"])
    assert liking[offered].mean() > liking[~offered].mean() + 0.2
    assert 901 not in set(lists.item)


def test_the_backtest_scores_what_recommend_lists(shelf):
    at = END.floor("D") - pd.Timedelta(days=5, microseconds=1)
    firsts = LOG.drop_duplicates(["user", "item"])
    next_day = firsts[firsts.time.between(at, at + pd.Timedelta(days=1)) & firsts.user.isin(LOG.user[LOG.time < at])]
    assert shelf.backtest([at]).summary().ndcg["kikime"] == pytest.approx(ndcg(shelf.recommend(at=at), next_day))


def test_a_tiny_log_gives_lists_and_owns_up():
    shelf = recommender.fit(pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "time": "2026-03-01"}))
    assert shelf.recommend("a").item.tolist() == ["y"]
    assert "untested" in shelf.trust


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": LOG.item.mask(LOG.index == 5)}, "row 5.*needs an id"),
        ({"user": LOG.user * 1.1e18}, "lost digits"),
    ],
)
def test_bad_logs_are_refused_by_row(change, message):
    with pytest.raises(InputError, match=message):
        recommender.fit(LOG.assign(**change))


def test_views_are_capped_and_a_pair_takes_its_first_day():
    rows = pd.DataFrame({"user": ["a"] * 7 + ["b"], "item": "x", "time": pd.date_range("2026-03-01", periods=8)[::-1]})
    model = recommender.fit_ratings(rows, time="time", rank=20)
    assert sorted(model.examples.actual) == [1, 5]
    assert model.predict_interval(rows).basis.eq("personal").tolist() == [False] * 6 + [True] * 2
    assert np.isfinite(model.predict(rows)).all()


def test_unknown_ids_get_a_labelled_and_wider_prediction():
    model = recommender.fit_ratings(ratings(0), rating="rating", sweeps=60)
    rows = pd.DataFrame({"user": ["7", "stranger"], "item": 3})
    with pytest.warns(UserWarning, match="1 row with an unknown"):
        model.predict(rows)
    found = model.predict_interval(rows)
    assert found.basis.tolist() == ["personal", "fallback: unknown user"]
    assert (found.upper - found.lower).diff()[1] > 0


def test_kept_draws_are_bounded(monkeypatch):
    monkeypatch.setattr(gibbs, "KEPT_VALUES", 50_000)
    assert recommender.fit_ratings(ratings(0), rating="rating").parameters.size <= 50_000


def test_ratings_refusals():
    frame = ratings(0, rows=100)
    with pytest.raises(InputError, match="three features"):
        recommender.fit_ratings(frame, rating="rating", order=3)
    with pytest.raises(InputError, match="'rating', row 9, is empty"):
        recommender.fit_ratings(frame.assign(rating=frame.rating.mask(frame.index == 9)), rating="rating")


@pytest.mark.parametrize("dtype", ["category", object, float])
def test_numeric_ids_in_any_dtype_join_back(shelf, dtype):
    lists = recommender.fit(LOG.astype({"user": dtype, "item": dtype})).recommend(LOG[["user"]].head(1))
    pd.testing.assert_frame_equal(lists, shelf.recommend(LOG.user[0]))


def test_ids_written_as_decimals_or_in_full_width(write):
    shelf = recommender.fit(write("user,item\n98.0,１２\n7.0,12\n7.0,13\n"), time=None)
    assert shelf.recommend(98)[["item", "basis"]].to_numpy().tolist() == [["13", "personal"]]


def test_an_items_table_as_people_write_it():
    items = pd.DataFrame({"item": [1, 2], "title": "T", "published": ["01/12/2025", "N/A"], "tags": [["a", "b"], []]})
    shelf = recommender.fit(LOG, items=items, read={"date_format": "%d/%m/%Y"})
    known = shelf.log.items.set_index("id").loc["1"]
    assert (known.tags, pd.Timestamp(known.published, unit="D")) == ("a|b", pd.Timestamp("2025-12-01"))
    assert shelf.with_titles(pd.DataFrame({"item": [1, 999]})).title.notna().tolist() == [True, False]


@pytest.mark.parametrize("name", ["timestamp", "Date", "event_timestamp", "日時"])
def test_the_time_column_is_found_under_its_usual_names(name):
    views = recommender.simulate(readers=30, articles=10, reads=200)
    assert recommender.fit(views.rename(columns={"time": name})).log.end == recommender.fit(views).log.end
