from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kikime import InputError
from kikime.core.checks import all_sound, check, convergence, try_harder_once
from kikime.core.posterior import interval
from kikime.core.stan import methods


def test_each_way_of_not_converging_fails_its_own_check():
    sound = np.random.default_rng(0).normal(size=(2, 4, 1000))

    def failed(chains, divergences=0):
        return {record.name for record in convergence(chains, chains, divergences, "") if record.verdict == "fail"}

    assert failed(sound) == set()
    assert "R-hat" in failed(sound + np.arange(4)[:, None])
    assert "ESS" in failed(sound[..., :40])
    sticky = sound.copy()
    sticky[..., 480:530] = -3 - 0.01 * np.abs(sound[..., 480:530])  # Each chain makes one long visit to its tail.
    assert "tail ESS" in failed(sticky)
    assert failed(sound, divergences=1) == {"divergences"}


@pytest.mark.parametrize(
    ("outcomes", "calls"), [([True], [False]), ([False, True], [False, True]), ([False, False], [False, True])]
)
def test_a_fit_tries_harder_once(outcomes, calls):
    seen = []

    def attempt(harder):
        seen.append(harder)
        return SimpleNamespace(checks=(check("x", 0, ok=outcomes[len(seen) - 1], advice="", fatal=True),))

    assert all_sound(try_harder_once(attempt).checks) == outcomes[-1]
    assert seen == calls


@given(st.integers(2, 300), st.floats(0.01, 0.99))
def test_an_interval_is_the_central_quantiles(count, level):
    draws = np.random.default_rng(count).normal(size=(count, 3))
    np.testing.assert_allclose(
        interval(draws, level), np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0), atol=1e-12
    )


def run_where(*sound):
    return lambda method: SimpleNamespace(checks=(check("x", 0, ok=method in sound, advice="", fatal=True),))


def test_without_a_compiler_auto_is_fast_and_says_so(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    _, method, note = methods.by_method("auto", run_where("stan"), small_enough=True)
    assert method == "fast"
    assert "because" in note
    with pytest.raises(InputError, match="method='fast'"):
        methods.by_method("stan", run_where("stan"), small_enough=True)


@pytest.mark.parametrize(
    ("asked", "sound", "small", "ran"),
    [
        ("auto", ["stan", "fast"], True, "fast"),
        ("auto", ["stan"], True, "stan"),
        ("auto", ["stan"], False, "fast"),
        ("fast", ["stan"], True, "fast"),
        ("stan", ["fast"], False, "stan"),
    ],
)
def test_which_method_runs(monkeypatch, asked, sound, small, ran):
    monkeypatch.setattr(methods, "why_no_stan", lambda: None)
    assert methods.by_method(asked, run_where(*sound), small_enough=small)[1] == ran
