"""Which questions go to the judge: for a first asker under a system prompt, and from a log."""

import pytest

from krites_core import ConfigError, Curated, Request
from tests.core.faq import HONEY, LOOSE, origin, policy
from tests.support import reject


def test_a_first_asker_gets_a_verdict_under_a_prompt_that_never_returns(make, embedder, judge):
    embedder.place(LOOSE, near=HONEY.question, cosine=0.7)
    krites = make(curated=[HONEY], policy=policy(first_ask="wait", wait_seconds=30, max_error=None))
    prompt = "You are a vet. The customer's dog is called Rex."
    assert origin(krites.begin(Request(LOOSE, system_prompt=prompt))) == "promoted"
    assert [case.instructions for case in judge.cases] == [prompt]


def test_but_not_under_one_that_is_known_to_set_another_task(make, embedder, judge):
    judge.decide = reject
    faq = [Curated(f"What does treatment {n} cost?", f"{n} euros.") for n in range(8)]
    krites = make(curated=faq, policy=policy(first_ask="wait", wait_seconds=30, max_error=None))
    prompt = "Translate the message into French. The customer's number is {}."
    for n, entry in enumerate(faq):
        krites.begin(Request(entry.question, system_prompt=prompt.format(n)), wait=False)
        assert krites.drain(30)
    loose = embedder.place(LOOSE, near=faq[0].question, cosine=0.7)
    assert krites.begin(Request(loose, system_prompt=prompt.format(99))) is None
    assert loose not in [case.question for case in judge.cases]


def test_reading_a_log_again_is_not_asking_again(make, embedder, judge):
    log = [
        embedder.place(HONEY.question.lower() + "?" * n, near=HONEY.question, cosine=0.99)
        for n in range(12)
    ]
    krites = make(curated=[HONEY], judge=None)
    first = krites.teach(log, judge=judge)
    assert 0 < first.judge_calls < len(log)
    assert krites.teach(log, judge=judge).judge_calls == 0


def test_teaching_names_a_bad_tenant(make):
    with pytest.raises(ConfigError, match="tenant"):
        make(curated=[HONEY]).teach([LOOSE], tenant=None)


def test_a_follow_up_is_not_and_explain_says_why(make, embedder):
    follow_up = embedder.place("How much is it?", near=HONEY.question, cosine=0.7)
    found = make(curated=[HONEY]).explain(Request(follow_up, obstacle="history"))
    assert (found.needs_verdict, "follow-up" in found.reason) == (False, True)
