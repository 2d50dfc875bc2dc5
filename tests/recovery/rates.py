from scipy import stats


def assert_rate(hits, *, sound, faulty):
    """Tell a `sound` rate of hits from a `faulty` one: one fails once in 1,000 runs, the other 19 times in 20."""
    fewest = stats.binom.ppf(0.001, len(hits), sound)
    assert stats.binom.sf(fewest - 1, len(hits), faulty) < 0.05, "Too few trials to catch the fault."
    assert sum(hits) >= fewest
