import io
import sys
import time

import pytest

from tests.cli.sample import HOSTILE, HOSTILE_SHOWN, LOCK, on_every_store

FORGOT, FREEZE = "I forgot my password", "Freeze my card"


class Keyboard(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def typing(run, monkeypatch):
    """Runs `krites review` as if in a terminal, with these lines typed."""

    def typing(lines, *arguments):
        monkeypatch.setattr(sys, "stdin", Keyboard("".join(f"{line}\n" for line in lines)))
        monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: True, raising=False)
        return run("review", *arguments)

    return typing


@on_every_store
def test_cases_are_listed_most_asked_first(run, app, near_miss):
    rare, frequent = near_miss(FORGOT), near_miss(FREEZE, near=LOCK.question, times=3)
    app.close()
    cases = run("review", "--json").json
    assert [(case["id"], case["asks"]) for case in cases] == [(frequent, 3), (rare, 1)]
    assert cases[0]["candidates"][0] == {
        "id": "lock",
        "question": LOCK.question,
        "answer": LOCK.answer,
        "similarity": pytest.approx(0.8, abs=0.01),
    }
    _, only = run("review", "--limit", 1).out.splitlines()
    assert only.split(maxsplit=4) == [frequent, "3", "0.800", "lock", FREEZE]


def test_one_tenants_cases_can_be_listed(run, near_miss):
    near_miss(FORGOT, tenant="north")
    south = near_miss(FREEZE, tenant="south")
    assert [case["id"] for case in run("review", "--tenant", "south", "--json").json] == [south]


@on_every_store
def test_an_approval_reaches_the_running_app_at_once(run, app, near_miss):
    case = near_miss(FORGOT)
    assert run("review", case, "--approve", "reset", "--reason", "same need").code == 0
    assert app.lookup(FORGOT).origin == "promoted"
    assert run("review", "--json").json == []
    [decided] = run("review", "--verdicts", "--json").json
    assert (decided["verdict"]["judge"], decided["verdict"]["reason"]) == ("person", "same need")


def test_a_rejected_question_is_not_queued_again(run, app, near_miss):
    case = near_miss(FORGOT)
    assert run("review", case, "--reject", "--json").json == {"id": case, "match": None}
    assert app.lookup(FORGOT) is None
    assert app.stats().queue_depth == 0


@on_every_store
def test_an_overturned_verdict_stops_at_once_and_outranks_the_judge(run, make, store, near_miss):
    case = near_miss(FORGOT)
    judged = make(store, clock=time.time)
    assert judged.drain(30)
    assert judged.lookup(FORGOT).curated_id == "reset"
    assert run("review", case, "--overturn").out == "Rejected.\n"
    assert judged.lookup(FORGOT) is None
    assert judged.drain(30)
    assert judged.lookup(FORGOT) is None


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["CASE", "--overturn"], 1, "not approved"),
        (["CASE", "--approve", "absent"], 1, "no curated entry"),
        (["CASE", "--approve", ""], 1, "no curated entry"),
        (["absent", "--reject"], 1, "no case"),
        (["CASE", "--reject", "--approve", "reset"], 2, "one of"),
        (["--reject"], 2, "one CASE"),
    ],
)
def test_a_bad_decision_is_refused_and_changes_nothing(run, app, near_miss, arguments, code, cause):
    case = near_miss(FORGOT)
    result = run("review", *[case if word == "CASE" else word for word in arguments])
    assert result.code == code
    assert cause in result.err
    assert (app.stats().queue_depth, app.stats().verdicts) == (1, 0)


def test_a_session_approves_rejects_and_skips(typing, app, near_miss):
    for question in ("One?", "Two?", "Three?"):
        near_miss(question)
    first, second, third = (case.id for case in app.waiting())
    assert "Decided 2 of 3 shown." in typing(["9", "1", "N", ""]).out
    assert {case.id: case.verdict.match for case in app.verdicts()} == {
        first: "reset",
        second: None,
    }
    assert [case.id for case in app.waiting()] == [third]


def test_a_slip_can_be_mended_even_on_the_last_case(typing, app, near_miss):
    near_miss(FORGOT)
    result = typing(["1", "b", "=absent", "=lock"])
    assert "Verdict: person approved reset" in result.out
    assert "Not saved: there is no curated entry" in result.err
    assert app.lookup(FORGOT).curated_id == "lock"


@pytest.mark.parametrize("ending", [["q"], []], ids=["quit", "end of input"])
def test_leaving_keeps_what_was_decided(typing, app, near_miss, ending):
    near_miss(FORGOT)
    near_miss(FREEZE)
    assert typing(["1", *ending]).code == 0
    assert (app.stats().queue_depth, app.stats().verdicts) == (1, 1)


def test_long_text_is_cut_until_asked_for(typing, near_miss):
    near_miss("word " * 100 + "ending?")
    assert "ending?" not in typing(["q"]).out
    assert "ending?" in typing(["f", "q"]).out


def test_markup_and_escapes_stay_text(run, typing, near_miss):
    near_miss(HOSTILE, tenant=HOSTILE)
    assert HOSTILE_SHOWN in run("review", "--list").out
    assert typing(["q"]).out.count(HOSTILE_SHOWN) == 2


@on_every_store
def test_hit_that_no_judge_saw_can_be_rejected_and_approved(run, app, embedder, myapp):
    asked = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    own = "--embedder", "myapp:embedder"
    assert "--question" in run("ask", asked, *own).out
    assert run("review", "--question", asked, "--tenant", "north", "--reject", *own).code == 0
    assert app.lookup(asked, tenant="north") is None
    assert app.lookup(asked).curated_id == "lock"
    assert run("review", "--question", asked, "--approve", "reset", *own).code == 0
    assert app.lookup(asked).curated_id == "reset"
    assert "edit or retire" in run("review", "--question", LOCK.question, "--reject", *own).err
    assert run("review", "--question", asked, *own).code == 2
