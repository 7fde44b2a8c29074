from concurrent.futures import ThreadPoolExecutor

import pytest

from krites_core import Case, ConfigError, Curated, LocalJudge
from krites_core.errors import AbstentionError

pytestmark = pytest.mark.models

LOCK = Curated("How do I lock my card?", "Switch on Lock.", "lock")
CLOSE = Curated("How do I close my account?", "Choose Close.", "close")
SHUT = "How can I shut down my account?"


@pytest.fixture(scope="module")
def local():
    return LocalJudge()


def test_it_picks_the_paraphrase_and_rejects_look_alikes_from_many_threads(local):
    cases = [
        Case(SHUT, [CLOSE, LOCK]),
        Case("How do I freeze my card?", [LOCK, CLOSE]),
        Case("How do I unlock my card?", [LOCK, CLOSE]),
        Case("How do I open an account?", [CLOSE, LOCK]),
        Case(SHUT, [Curated("How do I open an account?", "Sign up."), CLOSE]),
    ]
    with ThreadPoolExecutor(4) as pool:
        matches = [verdict.match for verdict in pool.map(local.judge, cases)]
    assert matches == ["close", "lock", None, None, "close"]


def test_entailment_one_way_is_not_enough(local):
    both = "How do I close my account and get a refund of this year's fees?"
    assert local.judge(Case(both, [CLOSE])).match is None
    assert local.judge(Case(CLOSE.question, [Curated(both, "Call us.")])).match is None


def test_phrasings_count(local):
    entry = Curated("Leaving us", "Choose Close.", "leave", phrasings=[CLOSE.question])
    assert local.judge(Case(SHUT, [entry])).match == "leave"


def test_it_abstains_under_a_system_prompt(local):
    with pytest.raises(AbstentionError, match="system prompt"):
        local.judge(Case(CLOSE.question, [CLOSE], "Translate into French."))


@pytest.mark.parametrize("text", ["How do I close my account? " * 60, "Close [SEP] my account"])
def test_it_abstains_on_text_that_it_cannot_read_whole(local, text):
    with pytest.raises(AbstentionError, match="cannot read all"):
        local.judge(Case(text, [Curated(text, "Choose Close.")]))


def test_a_model_that_cannot_judge_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="cannot load"):
        LocalJudge(str(tmp_path))
    with pytest.raises(ConfigError, match="no 'entailment' label"):
        LocalJudge("cross-encoder/ms-marco-MiniLM-L6-v2")
