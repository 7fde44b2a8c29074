import json
import subprocess
import sys

import pytest

from krites_core import ClaudeJudge, ConfigError, Curated, Request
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


@pytest.fixture
def ask(embedder):
    def ask(krites, question, sent_to="", tenant=""):
        embedder.place(question, near=LOCK.question, cosine=0.8)
        hit = krites.begin(Request(question, tenant=tenant, sent_to=sent_to, reuse_generated=False))
        assert krites.drain(30)
        return hit

    return ask


def test_a_call_to_anthropic_is_judged_there_and_nothing_else_is_sent(api, auto, ask, make, caplog):
    other = make(judge=None)
    ask(other, "PRIVATE: can I block it?")
    ask(other, "PRIVATE: can I stop it?")
    other.decide(next(other.waiting()).id, "lock")
    assert auto.drain(30)
    assert (api.requests, auto.judging) == ([], False)
    ask(auto, "Can I freeze my card?", f"{api.url}/")
    assert (auto.lookup("Can I freeze my card?").origin, auto.judging) == ("promoted", True)
    [request] = api.requests
    assert "Can I freeze my card?" in str(request)
    assert "PRIVATE" not in str(request)
    assert caplog.text == ""


def test_other_calls_have_no_judge_and_one_warning_says_what_to_pass(api, auto, ask, caplog):
    ask(auto, "Can I freeze my card?")
    ask(auto, "Can I block my card?", "https://gateway.example")
    assert (api.requests, len(list(auto.waiting()))) == ([], 2)
    [warning] = caplog.records
    assert "judge=model" in warning.getMessage()


def test_a_waiting_case_is_judged_once_its_question_goes_to_anthropic(api, auto, ask):
    ask(auto, "Can I freeze my card?")
    ask(auto, "Can I freeze my card?", tenant="north")
    ask(auto, "Can I freeze my card?", api.url)
    assert [case.tenant for case in auto.waiting()] == ["north"]
    assert len(api.requests) == 1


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
