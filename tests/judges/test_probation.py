import json
import re

import pytest

from krites_core import ClaudeJudge, Curated, Policy
from tests.judging.steps import DAY, HONEY, LOOSE, origin, policy
from tests.loopback import error, reply
from tests.providers.standins import StandIn

NO = json.dumps({"match": None, "stands_alone": False, "reason": "another question"})
YES = json.dumps({"match": 1, "stands_alone": True, "reason": "same"})


@pytest.fixture(autouse=True)
def _near(embedder):
    embedder.place(LOOSE, near=HONEY.question, cosine=0.8)


def sound(body):
    return YES if "honey" in str(body["messages"]) else NO


def served(krites):
    krites.lookup(LOOSE)
    krites.drain(30, wait_for_retries=False)
    return origin(krites.lookup(LOOSE))


def test_a_sound_model_is_tried_once_for_a_store_and_only_when_it_is_needed(
    api, claude, make, embedder
):
    api.default = sound
    krites = make(judge=claude, curated=[HONEY], policy=policy(draft_phrasings=0))
    assert (krites.drain(30), api.requests) == (True, [])
    assert served(krites) == "promoted"
    assert krites.stats().judge_calls == {"tried": 4, "approved": 1}
    krites.close()
    again = make(judge=ClaudeJudge(), policy=policy(draft_phrasings=0))
    again.lookup(embedder.place("Honey for dogs? honey", near=HONEY.question, cosine=0.7))
    assert again.drain(30)
    assert len(api.requests) == 6


@pytest.mark.parametrize("first_ask", ["race", "wait"])
def test_a_model_that_approves_a_wrong_case_serves_and_drafts_nothing(
    api, claude, make, caplog, clock, first_ask
):
    api.script(NO, NO)
    api.default = YES
    for _ in range(2):
        with make(judge=claude, curated=[HONEY], policy=policy(first_ask=first_ask)) as krites:
            assert krites.lookup(LOOSE) is None
            assert served(krites) is None
            assert not krites.judging
            assert krites.stats().judge_calls == {"tried": 3}
            assert "plainly wrong" in krites.stats().judge_paused
        clock.advance(DAY)
    assert "plainly wrong" in caplog.text
    assert len(api.requests) == 3
    assert "honey" not in str(api.requests)
    assert served(make()) == "promoted"


def test_the_cases_count_toward_the_daily_limit_and_go_on_the_next_day(api, claude, make, clock):
    api.default = sound
    limited = policy(judge_calls_per_day=3, draft_phrasings=0)
    krites = make(judge=claude, curated=[HONEY], policy=limited)
    assert (served(krites), len(api.requests), krites.judging) == (None, 2, True)
    clock.advance(DAY)
    assert (served(krites), len(api.requests)) == ("promoted", 5)


def test_an_outage_is_no_failure_and_a_refusal_is_no_approval(api, claude, make, clock):
    api.script(error(529), reply("No.", stop_reason="refusal"))
    api.default = sound
    krites = make(judge=claude, curated=[HONEY], policy=policy(draft_phrasings=0))
    assert served(krites) is None
    clock.advance(5)
    assert served(krites) == "promoted"


def test_teaching_keeps_to_its_budget_with_the_cases_included(api, claude, make, embedder):
    api.default = sound
    log = [embedder.place(f"honey {n}?", near=HONEY.question, cosine=0.7) for n in range(5)]
    make(judge=None, curated=[HONEY], policy=policy()).teach(log, judge=claude, max_calls=6)
    assert len(api.requests) == 6


def test_a_judge_class_of_the_apps_own_is_trusted(api, claude, make):
    class Own(ClaudeJudge):
        def judge(self, case):
            return super().judge(case)

    api.default = YES
    entry = Curated(HONEY.question, HONEY.answer)
    krites = make(judge=Own(), curated=[entry], policy=Policy(draft_phrasings=0))
    assert (served(krites), len(api.requests)) == ("promoted", 1)


@pytest.mark.providers
def test_the_local_model_example_says_that_its_judge_is_not_used(monkeypatch, capsys):
    from examples import local_model

    with StandIn(default=lambda body: YES if "response_format" in body else "Ask us.") as server:
        monkeypatch.setenv("LOCAL_URL", f"{server.url}/v1")
        local_model.main()
    printed = capsys.readouterr().out
    assert re.findall(r"\[(\w+)\]", printed) == ["curated", "model", "generated", "model"]
    assert "plainly wrong" in printed
