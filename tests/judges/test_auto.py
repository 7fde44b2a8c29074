import json
import subprocess
import sys

import pytest

from krites_core import ClaudeJudge, ConfigError, Curated
from krites_core.judging.judges import as_judge

pytestmark = pytest.mark.usefixtures("api")

LOCK = Curated("How do I lock my card?", "Switch on Lock.", "lock")
YES = '{"match": 1, "stands_alone": true, "reason": "same"}'


@pytest.fixture
def profiles(tmp_path):
    folder = tmp_path / ".config" / "anthropic" / "configs"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def auto(api, make, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    api.default = YES
    return make(judge="auto", curated=[LOCK])


def test_a_log_is_taught_only_to_a_judge_that_was_named(api, auto, embedder):
    log = [embedder.place("Can I freeze my card?", near=LOCK.question, cosine=0.8)]
    with pytest.raises(ConfigError, match="pass judge="):
        auto.teach(log)
    assert api.requests == []


def test_without_credentials_the_sdk_is_not_even_imported():
    code = (
        "import sys; from krites_core.judging.judges import as_judge;"
        "print(as_judge('auto'), 'anthropic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "None False\n"


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
def test_a_key_or_a_token_means_claude_and_sends_nothing(api, monkeypatch, name):
    monkeypatch.setenv(name, "test")
    assert isinstance(as_judge("auto"), ClaudeJudge)
    assert api.requests == []


def test_a_profile_means_claude(profiles):
    (profiles / "default.json").write_text(json.dumps({"authentication": {"type": "user_oauth"}}))
    assert isinstance(as_judge("auto"), ClaudeJudge)


@pytest.mark.usefixtures("profiles")
def test_an_empty_key_and_an_empty_profile_folder_mean_no_judge(monkeypatch, caplog):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    assert as_judge("auto") is None
    assert caplog.text == ""


def test_a_broken_profile_is_reported_and_does_not_stop_the_app(monkeypatch, caplog):
    monkeypatch.setenv("ANTHROPIC_PROFILE", "missing")
    assert as_judge("auto") is None
    assert "cannot load its profile" in caplog.text
