import logging

import pytest

from krites_core import Curated, Request
from tests.loopback import Hang, error, reply

CLOSE = Curated("How do I close my account?", "Choose Close.", "close")
ASKED = "Can I shut my account?"
YES = '{"reason": "same intent", "match": 1}'


@pytest.fixture
def krites(make, claude, embedder):
    embedder.place(ASKED, near=CLOSE.question, cosine=0.8)
    return make(judge=claude, curated=[CLOSE])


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


def test_a_rejection_is_paid_for_once(api, krites):
    api.script('{"reason": "other intent", "match": null}')
    assert [ask_and_settle(krites), ask_and_settle(krites)] == [None, None]
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("step", "output_tokens"),
    [
        (error(529), 20),
        (reply(YES, stop_reason="refusal"), 40),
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


def test_a_refused_key_stops_judging_and_is_written_nowhere(api, krites, clock, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    api.default = error(401, "invalid key CANARY-4417")
    ask_and_settle(krites)
    clock.advance(3_600)
    krites.update(ASKED, "The model's answer.")
    assert ask_and_settle(krites).origin == "generated"
    assert ["CANARY-4417" in str(headers) for headers in api.headers] == [True]
    assert "credentials were refused" in caplog.text
    assert "CANARY" not in f"{caplog.text} {krites.stats()} {api.requests}"
    krites.close()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").iterdir())
    assert ASKED.encode() in stored
    assert b"CANARY" not in stored
