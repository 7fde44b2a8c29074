import json
import time

import pytest

from krites_core import Curated, JudgeError, Request, Usage, Verdict
from tests.cli.sample import HOSTILE, HOSTILE_SHOWN
from tests.support import approve_nearest, reject

FAQ = [
    Curated(f"Topic {n}?", f"Answer {n}.", str(n), phrasings=[f"Topic {n}, {way}?" for way in "ab"])
    for n in range(6)
]


def careful(case):
    """Knows each question's topic, and answers no other task."""
    topic = case.question.removeprefix("Topic ")[0]
    fits = not case.instructions and topic in [entry.id for entry in case.candidates]
    return Verdict(topic if fits else None, usage=Usage("claude-haiku-4-5", 1_000, 0))


@pytest.fixture
def app(make):
    return make(".krites", curated=FAQ, judge=None, clock=time.time)


@pytest.fixture
def check(run, app, myapp):
    return lambda *more: run(
        "judge-check", "--judge", "myapp:judge", "--embedder", "myapp:embedder", *more
    )


def test_a_careful_judge_makes_no_mistake_and_nothing_is_stored(check, app, judge):
    judge.decide = careful
    found = check("--calls", 20, "--json").json
    assert (found["calls"], len(judge.cases), found["mistakes"]) == (20, 20, [])
    assert set(found["kinds"]) == {"reworded", "entry removed", "other task"}
    assert found["wrong_approvals"] == pytest.approx(
        {"share": 0, "low": 0, "high": 0.278, "checked": 10}, abs=0.001
    )
    assert found["dollars"] == pytest.approx(0.02)
    assert (app.stats().verdicts, app.stats().judge_calls) == (0, {})


def test_no_case_shows_the_judge_its_own_wording_or_always_the_right_entry_first(check, judge):
    judge.decide = careful
    check()
    plain = [case for case in judge.cases if not case.instructions]
    for case in plain:
        assert all(case.question not in (at.question, *at.phrasings) for at in case.candidates)
    matched = [(case, match) for case in plain if (match := careful(case).match)]
    assert len(matched) == 12
    assert any(case.candidates[0].id != match for case, match in matched)


@pytest.mark.parametrize(
    ("decide", "approvals", "rejections"), [(approve_nearest, 1, 0), (reject, 0, 1)]
)
def test_a_judge_that_always_says_the_same_is_found_out(
    check, judge, decide, approvals, rejections
):
    judge.decide = decide
    found = check("--json").json
    assert found["wrong_approvals"]["share"] == approvals
    assert found["wrong_rejections"]["share"] == rejections
    assert found["dollars"] is None


def test_an_entry_with_the_same_answer_is_no_wrong_pick(check, app, judge, embedder):
    twin = embedder.place("Twin?", near="Topic 0, a?", cosine=0.8)
    app.curate([Curated(twin, "Answer 0.", "twin")])
    check()
    asked = [case for case in judge.cases if case.question == "Topic 0, a?"]
    assert asked
    assert all(entry.id != "twin" for case in asked for entry in case.candidates)


def test_peoples_verdicts_are_cases_and_their_text_stays_text(check, app, judge, embedder):
    judge.decide = careful
    app.decide(Request(embedder.place(HOSTILE, near="Topic 1?", cosine=0.8)), "1")
    result = check()
    assert "a person's verdict" in result.out
    assert "1 of 13 questions that a candidate answers: 8% (1% to 33%)" in result.out
    assert HOSTILE_SHOWN in result.out


def test_failures_are_counted_apart_from_verdicts(check, judge):
    judge.decide = lambda case: careful(case) if case.question.endswith("a?") else 1 / 0
    found = check("--json").json
    failed = sum(not case.question.endswith("a?") for case in judge.cases)
    assert found["failures"]["share"] == failed / found["calls"]
    assert found["wrong_rejections"]["share"] == 0


def test_a_refused_key_costs_one_call(check, judge):
    def refuse(case):
        raise JudgeError("the credentials were refused", permanent=True)

    judge.decide = refuse
    result = check("--json")
    assert (result.code, json.loads(result.out)["calls"], len(judge.cases)) == (1, 1, 1)
    assert "credentials were refused" in result.err


def test_an_empty_faq_is_refused(check, app):
    for entry in FAQ:
        app.retire(entry.id)
    assert "krites import" in check().err
