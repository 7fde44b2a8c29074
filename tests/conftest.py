import functools
import logging
import os
import ssl

import pytest

from krites_core import Krites, Policy
from tests.support import Clock, PlacedEmbedder, ScriptedJudge

pytest_plugins = ["tests.redis_server", "tests.postgres_server", "tests.suites"]

for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "KRITES_"))]:
    del os.environ[name]
os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# An SDK client that outlives its test's event loop complains in whichever later test collects it.
logging.getLogger("asyncio").addFilter(lambda line: "AsyncClient.aclose" not in line.getMessage())

_new_context = ssl.create_default_context
_shared_context = functools.cache(_new_context)


def _context(*arguments, **options):
    """Each new HTTP client would read its file of certificates again, for 35 ms.

    A context with no file is not shared, since its maker may add a test's own authority to it.
    """
    return (_shared_context if options.get("cafile") else _new_context)(*arguments, **options)


ssl.create_default_context = _context


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):  # The controlling process has all the results.
        return
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--fail-on-skip"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _no_credentials_and_an_empty_folder(tmp_path, monkeypatch):
    # The SDK also finds profiles under the home folder.
    monkeypatch.setenv("HOME", str(tmp_path / "no-home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def faults():
    """What a store or a backend reported. A test that expects a fault takes it out."""
    reported = []
    yield reported
    assert not reported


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
