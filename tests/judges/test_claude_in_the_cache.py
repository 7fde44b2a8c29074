import logging

import pytest

from krites_core import Curated, Policy, Request
from tests.judges.steps import as_if_tried
from tests.loopback import Hang, HeldAt, error, reply

CLOSE = Curated("How do I close my account?", "Choose Close.", "close")
ASKED = "Can I shut my account?"
YES = '{"reason": "same intent", "match": 1}'


@pytest.fixture
def krites(request, make, claude, embedder):
    embedder.place(ASKED, near=CLOSE.question, cosine=0.8)
    first_ask = getattr(request, "param", "race")
    policy = Policy(
        first_ask=first_ask, wait_seconds=30, draft_phrasings=0, judge_calls_per_second=None
    )
    krites = make(judge=claude, curated=[CLOSE], policy=policy)
    as_if_tried(krites)
    return krites


def ask_and_settle(krites):
    hit = krites.lookup(ASKED)
    krites.drain(30, wait_for_retries=False)
    return hit


def test_an_approval_promotes_and_its_tokens_are_counted(api, krites):
    api.script(YES)
    assert ask_and_settle(krites) is None
    hit = krites.lookup(ASKED)
    assert (hit.origin, hit.answer) == ("promoted", CLOSE.answer)
    assert krites.stats().tokens["judge"]["claude-haiku-5-5"].input_tokens == 50


@pytest.mark.parametrize("krites", ["wait"], indirect=True)
@pytest.mark.parametrize(("ending", "reason"), [("end_turn", "same intent"), ("max_tokens", "")])
def test_the_asker_has_the_verdict_before_its_reason_is_written(api, krites, ending, reason):
    said = '{"match": 1, "stands_alone": true, "reason": "same intent"}'
    api.script(held := HeldAt("intent", reply(said, stop_reason=ending)))
    assert krites.lookup(ASKED).answer == CLOSE.answer
    assert next(krites.verdicts()).verdict.reason == ""
    held.release()
    assert krites.drain(30)
    assert next(krites.verdicts()).verdict.reason == reason
    assert krites.stats().judge_calls == {"approved": 1}


def test_a_rejection_is_paid_for_once(api, krites):
    api.script('{"reason": "other intent", "match": null}')
    assert [ask_and_settle(krites), ask_and_settle(krites)] == [None, None]
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("step", "output_tokens"),
    [
        (error(529), 20),
        (reply(YES, stop_reason="max_tokens"), 40),
        ("Yes.", 40),
        ('{"reason": "", "match": 2}', 40),
    ],
)
def test_a_failure_promotes_nothing_and_is_tried_again(api, krites, clock, step, output_tokens):
    api.script(step, YES)
    ask_and_settle(krites)
    assert krites.lookup(ASKED) is None
    clock.advance(5)
    assert krites.drain(30)
    assert krites.lookup(ASKED).origin == "promoted"
    stats = krites.stats()
    assert stats.judge_calls == {"failed": 1, "approved": 1}
    assert stats.tokens["judge"]["claude-haiku-5-5"].output_tokens == output_tokens


def test_a_refusal_is_a_failure_that_is_left_to_another_judge(api, krites, clock, make):
    api.default = reply(YES, stop_reason="refusal")
    for _ in range(3):
        assert ask_and_settle(krites) is None
        clock.advance(3_600)
    assert (len(api.requests), krites.stats().judge_calls) == (1, {"failed": 1})
    assert make().drain(30)
    assert krites.lookup(ASKED).origin == "promoted"


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (error(400, "You have reached your specified API usage limits."), "spend limit"),
        (error(402), "billing"),
        (error(429), "monthly cap"),
    ],
)
def test_a_lack_of_money_pauses_judging_and_the_case_waits(
    api, krites, clock, caplog, refusal, cause
):
    api.default = refusal
    ask_and_settle(krites)
    assert (len(api.requests), krites.judging) == (1, False)
    assert cause in caplog.text
    for _ in range(6):
        clock.advance(900)
        assert not krites.drain(30)
    api.default = YES
    clock.advance(900)
    assert krites.drain(30)
    assert (krites.lookup(ASKED).origin, krites.judging) == ("promoted", True)


def test_a_request_that_is_not_accepted_waits_for_the_next_ask(api, krites, clock):
    api.default = error(400)
    ask_and_settle(krites)
    clock.advance(3_600)
    assert krites.drain(30)
    assert ["output_config" in request for request in api.requests] == [True, False]
    api.default = YES
    ask_and_settle(krites)
    assert krites.lookup(ASKED).origin == "promoted"


def test_retry_after_is_obeyed(api, krites, clock):
    api.script(error(429, headers={"retry-after": "60"}), YES)
    ask_and_settle(krites)
    clock.advance(59)
    ask_and_settle(krites)
    assert len(api.requests) == 1
    clock.advance(2)
    assert krites.drain(30)
    assert krites.lookup(ASKED).origin == "promoted"


def test_no_request_waits_for_a_hung_call(api, krites):
    api.script(hang := Hang(then=YES))
    assert krites.lookup(ASKED) is None
    assert hang.reached.wait(30)
    krites.update(ASKED, "The model's answer.")
    assert krites.lookup(ASKED).origin == "generated"
    hang.release()
    assert krites.drain(30)
    assert krites.lookup(ASKED).origin == "promoted"


def test_claude_sees_the_system_prompt(api, krites):
    api.script('{"reason": "not French", "match": null}')
    # A prompt earns judge calls once it has been seen with more than one question.
    for question in ("Good morning", CLOSE.question):
        assert krites.begin(Request(question, system_prompt="Translate into French.")) is None
    assert krites.drain(30)
    assert "Translate into French." in api.requests[0]["messages"][0]["content"]


def test_a_refused_key_pauses_judging_and_is_written_nowhere(api, krites, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    api.default = error(401, "invalid key CANARY-4417")
    ask_and_settle(krites)
    krites.update(ASKED, "The model's answer.")
    assert ask_and_settle(krites).origin == "generated"
    assert ["CANARY-4417" in str(headers) for headers in api.headers] == [True]
    assert "credentials were refused" in caplog.text
    assert "CANARY" not in f"{caplog.text} {krites.stats()} {api.requests}"
    krites.close()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").iterdir())
    assert ASKED.encode() in stored
    assert b"CANARY" not in stored
