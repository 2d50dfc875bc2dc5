import signal

import pytest
from hypothesis import settings

from kikime import ad_effect
from kikime.core.stan.methods import why_no_stan

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("stan") and (reason := why_no_stan()):
        pytest.skip(reason)


@pytest.fixture
def write(tmp_path):
    def write_text(text, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_text


@pytest.fixture(scope="session")
def classic():
    return ad_effect.fit(ad_effect.simulate(), method="fast")


@pytest.fixture
def ctrl_c_works():
    """A shell's background job ignores SIGINT, and so would the processes that a test starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
