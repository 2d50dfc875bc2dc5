"""Lists for the visitor on the page, updates, and logs as they come."""

import json

import numpy as np
import pandas as pd
import pytest
from recommender_scenarios import power_law_log

import kikime
from kikime import InputError, cli, recommender
from kikime.recommender.ranking.index import NEAR, NEIGHBOURS, NEXT, NEXT_OF_LATE, PRIOR_READS, VISIT, Index, neighbours


@pytest.fixture(scope="module")
def views():
    return recommender.simulate(reads=8000)[["user", "item", "time"]].sort_values("time", ignore_index=True).head(8000)


@pytest.fixture(scope="module")
def shelf(views):
    return recommender.fit(views)


def series(parts=40, readers=600):
    """Each reader starts a series somewhere, and goes on to its next parts."""
    rng = np.random.default_rng(0)
    first, start = rng.integers(parts, size=readers), rng.uniform(0, 30 * 1440, readers)
    rows = [(u, f"part {(first[u] + k) % parts}", start[u] + 2 * k) for u in range(readers) for k in range(3)]
    frame = pd.DataFrame(rows, columns=["user", "item", "time"])
    return frame.assign(time=pd.Timestamp("2026-03-01") + pd.to_timedelta(frame.time.round(), "min"))


def test_a_stranger_gets_what_is_read_next_and_is_told_why():
    found = recommender.fit(series())
    best = found.recommend(history=["part 7"]).iloc[0]
    assert (best["item"], best.why) == ("part 8", "read next after part 7")
    boxes = found.related(n=1)
    assert (boxes.related == [f"part {(int(each[5:]) + 1) % 40}" for each in boxes.item]).mean() > 0.9
    scores = found.backtest().visitors
    assert scores.loc["inside a visit", "kikime"] > 2 * scores.loc["inside a visit", "trending"]


def test_an_update_knows_what_a_refit_knows_and_may_be_repeated(views, shelf):
    updated = recommender.fit(views.head(7000)).update(views.tail(1000)).update(views.tail(1500))
    assert (len(updated.log.user), updated.log.end) == (len(shelf.log.user), shelf.log.end)
    lists = updated.recommend()
    assert set(lists.user) == set(views.user)
    assert lists.merge(views, on=["user", "item"]).empty
    assert len(set(updated.recommend(history=[]).item) & set(shelf.recommend(history=[]).item)) >= 7


@pytest.mark.parametrize(
    ("titles", "new"),
    [
        (["Baking bread at home", "Football league results"], ["Rye bread baking", "Football cup results"]),
        (["家で作るカレーのレシピ", "プロ野球の試合結果"], ["夏野菜カレーのレシピ", "高校野球の試合"]),
    ],
)
def test_a_new_article_is_placed_by_its_title(titles, new):
    rng = np.random.default_rng(0)
    reads = [(u, 2 * k + u % 2) for u in range(100) for k in rng.choice(15, 6, replace=False)]
    items = pd.DataFrame({"item": range(30), "title": titles * 15})
    found = recommender.fit(pd.DataFrame(reads, columns=["user", "item"]), time=None, items=items)
    found = found.update(None, pd.DataFrame({"item": [30, 31], "title": new}))
    best = found.recommend(n=1, exclude=range(30))
    assert (best.item == 30 + best.user % 2).all()


@pytest.mark.parametrize("late", [pd.to_timedelta(np.linspace(3, 21, 60), "D"), pd.to_timedelta([13_000] * 8, "D")])
def test_the_log_ends_where_its_traffic_does(views, shelf, late):
    strays = views.head(len(late)).assign(user=10**6, time=views.time.max() + late)
    found = recommender.fit(pd.concat([views, strays]))
    assert found.log.end == pytest.approx(shelf.log.end, abs=0.1)  # A last slow hour may pass for strays.
    assert len(found.recommend().merge(shelf.recommend(), on=["user", "item"])) > 0.9 * len(shelf.recommend())
    assert "stray views" in " ".join(found.notes)


def test_addresses_are_merged(views):
    tails = np.resize(["", "/", "?utm_source=x", "?fbclid=1"], len(views))
    found = recommender.fit(views.assign(item="/a/" + views.item.astype(str) + tails))
    assert len(found.log.items) == views.item.nunique()


def test_nothing_comes_from_the_future(views, shelf):
    at = views.time[200]
    assert set(shelf.recommend(at=at, n=50).item) <= set(views.item[views.time <= at])


def test_no_views_is_no_read(views, shelf):
    unread = views.assign(item=views.item[::-1].array, views=0)
    assert recommender.fit(pd.concat([views.assign(views=1), unread])).recommend().equals(shelf.recommend())


@pytest.mark.parametrize("nobody", ["(not set)", None])
def test_views_with_no_reader_count_in_the_trend_alone(views, nobody):
    crowd = pd.DataFrame({"user": nobody, "item": -1, "time": [views.time.max()] * 200})
    found = recommender.fit(pd.concat([views.astype({"user": str}), crowd]))
    assert len(found.log.users) == views.user.nunique()
    assert found.recommend(history=[]).item[0] == -1


def test_the_lists_command_can_run_on_its_own_output(views, tmp_path, capsys):
    recommender.fit(views.head(6000)).export(tmp_path / "live")
    saved = tmp_path / "live/result.kikime"
    for end in (7000, 8000):
        views[end - 1000 : end].to_csv(new := tmp_path / "new.csv", index=False)
        left_out = str(views.item[5999])
        assert cli.main(["lists", str(saved), str(new), "--out", str(saved.parent), "--exclude", left_out]) == 0
    assert len(kikime.load(saved).log.user) == len(views.head(8000).drop_duplicates(["user", "item"]))
    boxes = json.loads((saved.parent / "related.json").read_text())
    assert set(boxes) == set(views.head(8000).item.astype(str))
    assert left_out not in {each["item"] for box in boxes.values() for each in box}
    assert (saved.parent / "summary.csv").exists()


def test_refusals(shelf):
    with pytest.raises(InputError, match="not both"):
        shelf.recommend(1, history=[1])
    with pytest.raises(InputError, match="no article 'nothing'"):
        shelf.related("nothing")


def test_without_times_a_few_hits_do_not_lose_to_popularity():
    views = power_law_log(60_000, 3_000, 600, shared=0.8)
    ndcg = recommender.fit(views, time=None).backtest().summary().ndcg
    assert ndcg["kikime"] > 0.85 * ndcg["popularity"]


def test_a_catalogue_shorter_than_a_list_is_backtested_with_readers_in_and_out_of_a_visit():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.uniform(0, 3, 3000), "D")
    shelf = recommender.fit(
        pd.DataFrame({"user": rng.integers(900, size=3000), "item": rng.integers(7, size=3000), "time": times})
    )
    assert shelf.backtest(cutoffs=2, days=0.5).summary().recall["kikime"] == 1


@pytest.mark.parametrize("count", [700, 2000])
def test_neighbours_match_plain_counting(count):
    views = recommender.simulate(readers=40, articles=150, days=2, reads=6000, taste=0.3, ageing=0)
    index = Index(recommender.fit(views).log)
    links, share, fading = index.links, np.linspace(1, 2, len(index.out)) / 200, (0.5, 0.1)
    at, plain = links.day[count - 1], np.zeros((len(share), 3, len(share)))
    for reads in pd.Series(range(count)).groupby(index.log.user[:count]).agg(list):
        for place, read in enumerate(reads):
            slow, quick = links.weight[read] * np.exp2((links.day[read] - at) / np.array(fading))
            for other in reads[max(place - 3, 0) : place] + reads[place + 1 : place + 4]:
                plain[links.item[read], NEAR, links.item[other]] += slow
            for other in reads[place + 1 : place + 2]:
                if links.day[other] - links.day[read] <= VISIT:
                    plain[links.item[read], [NEXT, NEXT_OF_LATE], links.item[other]] += slow, quick
    found, lifts = np.full((len(share), 3, NEIGHBOURS), -1, np.int32), np.zeros((len(share), 3, NEIGHBOURS), np.float32)
    neighbours(links, np.arange(len(share), dtype=np.int32), count, at, fading, share, found, lifts)
    counted = np.take_along_axis(plain, found, axis=2) * (found >= 0)
    np.testing.assert_allclose(counted, -np.sort(-plain)[..., :NEIGHBOURS], rtol=1e-4)
    np.testing.assert_allclose(lifts, np.log1p(counted / np.array(PRIOR_READS)[:, None] / share[found]), rtol=1e-4)
    assert (found[:, NEXT] >= 0).any()
