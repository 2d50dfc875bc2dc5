import signal
import subprocess
import sys
import time

import psutil
import pytest

from kikime.core.stan import runner

pytestmark = pytest.mark.stan
FIT = "from kikime import ad_effect; ad_effect.fit(ad_effect.simulate(), method='stan', draws=20_000)"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.usefixtures("ctrl_c_works")
def test_a_stopped_fit_leaves_no_process_and_no_file(tmp_path, monkeypatch, ending):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", FIT], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as parent:
        assert any("sampling" in line and " 0%" not in line for line in parent.stderr)
        workers = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(ending)
        parent.communicate()

    def is_alive(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert parent.returncode == -ending
    assert len(workers) > 1
    assert not any(map(is_alive, workers))
    assert not list(tmp_path.iterdir())


def test_draws_are_sorted_by_chain_and_not_cached(tmp_path):
    import httpstan.cache

    program = """
        data { real y; } parameters { vector[2] x; }
        model { for (i in 1:2) target += log_sum_exp(normal_lpdf(x[i] | -y, 1), normal_lpdf(x[i] | y, 1)); }
    """
    (tmp_path / "modes.stan").write_text(program)
    signs = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    init = [{"x": [100 * sign for sign in chain]} for chain in signs]
    cached = set(httpstan.cache.cache_directory().rglob("*.gz"))
    draws, _ = runner.sample(str(tmp_path / "modes"), {"y": 100}, seed=0, init=init, num_samples=50)
    assert draws["x"].shape == (4, 50, 2)
    assert (draws["x"].mean(axis=1) / 100).round(1).tolist() == signs
    assert set(httpstan.cache.cache_directory().rglob("*.gz")) == cached
