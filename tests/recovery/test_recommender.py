import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from rates import assert_rate
from recommender_checks import CHECKS, fires
from recommender_scenarios import last_fifth, movielens, ndcg, ratings
from scipy import special

from kikime import recommender


def fit(frame, **options):
    return recommender.fit_ratings(frame.head(10_000), rating="rating", **options)


def held_out_error(frame, **options):
    model, test = fit(frame, **options), frame.tail(2000)
    assert model.reliable
    return np.mean((model.predict(test) - test.rating) ** 2)


def test_interactions_are_recovered_and_intervals_cover():
    frame = ratings(seed=0, rows=20_000)
    model, test = fit(frame, context="place"), frame.tail(10_000)

    def centred(values):
        grid = pd.DataFrame({"user": test.user, "item": test.item, "value": values})
        for column in ("user", "item") * 5:
            grid["value"] -= grid.groupby(column).value.transform("mean")
        return grid.value

    assert np.corrcoef(centred(model.predict(test.assign(place="place 0"))), centred(test.pair))[0, 1] > 0.9
    found = model.predict_interval(test)
    assert 0.87 < test.rating.between(found.lower, found.upper).mean() < 0.93


def test_the_true_order_wins():
    assert held_out_error(ratings(1), order=2) < 0.5 * held_out_error(ratings(1), order=1)
    three_way = ratings(1, triples=0.7)
    assert held_out_error(three_way, context="place", order=3) < 0.7 * held_out_error(
        three_way, context="place", order=2
    )


def test_click_probabilities():
    frame = ratings(2)
    truth = special.ndtr(frame["mean"] - 3.5)
    frame["rating"] = (np.random.default_rng(0).random(len(frame)) < truth).astype(int)
    model = fit(frame, context="place")
    predicted = model.predict(frame.tail(2000))
    assert np.corrcoef(predicted, truth.tail(2000))[0, 1] > 0.85
    assert predicted.mean() == pytest.approx(truth.tail(2000).mean(), abs=0.02)
    assert set(model.diagnostics().verdict) == {"pass"}


def test_tags_and_numbers_are_used():
    frame, rng = ratings(3), np.random.default_rng(3)
    has = rng.random((len(frame), 3)) < 0.5
    frame["genres"] = ["|".join(np.array(["a", "b", "c"])[row]) for row in has]
    frame["price"] = rng.normal(5000, 1000, len(frame))
    frame["rating"] += has @ [2, -2, 0] / has.sum(axis=1).clip(1) + (frame.price - 5000) / 1000
    assert held_out_error(frame, context=["place", "genres", "price"]) < 0.33  # The noise alone is 0.25.


@pytest.mark.parametrize("is_broken", [False, True])
@pytest.mark.parametrize("check", CHECKS)
def test_checks_fire_only_on_broken_data(check, is_broken):
    sound, faulty = (0.84, 0.4) if is_broken else (0.98, 0.7)
    assert_rate([fires(check, seed, is_broken) == is_broken for seed in range(30)], sound=sound, faulty=faulty)


def test_the_ranker_learns_taste_and_ageing_and_beats_the_baselines():
    shelf = recommender.fit(recommender.simulate())
    weights, scores = shelf.summary(), shelf.backtest().summary()
    assert weights.loc["taste", "lower"] > 0 > weights["mean"][["log age", "returning: log age"]].sum()
    assert (scores.lead_lower.drop("kikime") > 0).all()


def test_taste_alone_on_movielens():
    train, test = last_fifth(movielens())
    assert ndcg(recommender.fit(train, time=None).recommend(), test) > 0.132  # Tuned ALS scores 0.132.


def test_a_network_learns_pairs_and_predicts_once_saved_without_jax(tmp_path):
    frame = ratings(seed=0, rows=20_000)
    model, test = fit(frame, context="place", model="network"), frame.tail(5000)
    found = model.predict_interval(test)
    assert np.mean((found["mean"] - test.rating) ** 2) < 0.6 * held_out_error(frame, context="place", order=1)
    assert 0.86 < test.rating.between(found.lower, found.upper).mean() < 0.94
    model.save(tmp_path / "network")
    test.to_csv(tmp_path / "test.csv", index=False)
    code = "import sys, kikime; sys.modules['jax'] = None; print(kikime.load('network').predict('test.csv').mean())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(printed) == pytest.approx(found["mean"].mean(), abs=1e-4)
