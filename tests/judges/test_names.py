import json
import sys

import pytest

from krites_core import Case, ConfigError, Curated
from krites_core.cli.judges import load_judge
from tests.providers.standins import StandIn

pytestmark = pytest.mark.providers

CASE = Case("Can I shut my account?", [Curated("How do I close it?", "Choose Close.", "close")])


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("openai:gpt-4o-mini", "/v1/chat/completions"),
        ("ollama:qwen3:8b", "/api/chat"),
        ("claude:claude-sonnet-4-5", "/v1/messages"),
    ],
)
def test_a_provider_and_a_model_name_a_judge(monkeypatch, name, path):
    with StandIn(json.dumps({"reason": "", "match": 1, "stands_alone": True})) as api:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{api.url}/v1")
        monkeypatch.setenv("OLLAMA_HOST", api.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_API_KEY", "dummy")
        assert load_judge(name).judge(CASE).match == "close"
    assert (api.paths, api.requests[0]["model"]) == ([path], name.partition(":")[2])


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_missing_library_names_its_extra(monkeypatch, provider):
    monkeypatch.setitem(sys.modules, f"langchain_{provider}", None)
    with pytest.raises(ImportError, match=rf"krites-cache\[{provider}\]"):
        load_judge(f"{provider}:some-model")


@pytest.mark.parametrize(
    ("name", "fix"),
    [("openai:gpt-4o-mini", "OPENAI_API_KEY"), ("ollama", "ollama:MODEL"), ("gpt", "openai:MODEL")],
)
def test_a_name_that_cannot_work_says_why(monkeypatch, name, fix):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(ConfigError, match=fix):
        load_judge(name)
