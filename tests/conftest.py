import os

import pytest

from krites_core import Krites, Policy
from tests.support import Clock, PlacedEmbedder, ScriptedJudge

for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def _no_credentials_and_an_empty_folder(tmp_path, monkeypatch):
    profiles = tmp_path / ".no-profiles"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(profiles))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def embedder():
    return PlacedEmbedder()


@pytest.fixture
def judge():
    judge = ScriptedJudge()
    yield judge
    judge.resume()


@pytest.fixture
def make(tmp_path, clock, embedder, judge):
    """Opens caches on one folder with the fixtures above, and closes them after the test.

    The clock stands still, so the default policy here has no rate limit.
    """
    opened = []

    def make(store=None, **arguments):
        defaults = {
            "judge": judge,
            "embedder": embedder,
            "clock": clock,
            "policy": Policy(judge_calls_per_second=None),
            "timeout_seconds": 30,
        }
        opened.append(Krites(store or tmp_path / "store", **defaults | arguments))
        return opened[-1]

    yield make
    judge.resume()
    for krites in opened:
        krites.close()
