import pytest

from krites_core import ClaudeJudge
from tests.loopback import Loopback


@pytest.fixture
def api(monkeypatch, tmp_path):
    """The SDK is pointed at the loopback server, and finds no credentials until given some."""
    with Loopback() as api:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("HOME", str(tmp_path))
        yield api


@pytest.fixture
def claude(api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "CANARY-4417")
    return ClaudeJudge()
