import pytest

from tests.cli.sample import HOSTILE, HOSTILE_SHOWN, LOCK, RESET, on_every_store


@pytest.fixture
def ask(run, app, myapp):
    return lambda *arguments: run("ask", *arguments, "--embedder", "myapp:embedder")


@on_every_store
def test_a_hit_shows_the_answer_the_rule_and_what_is_near(ask):
    lines = ask(RESET.question).out.splitlines()
    assert lines[:3] == [
        "Hit: curated, entry reset, similarity 1.000",
        "  Use the reset link.",
        "Rule: exact curated question",
    ]
    assert "Too few vetted answers have been checked" in lines[4]
    assert lines[lines.index("") + 2].split(maxsplit=2) == ["1.000", "reset", RESET.question]


def test_asking_changes_nothing(ask, app, embedder):
    before = app.stats()
    question = embedder.place("I forgot my password", near=RESET.question, cosine=0.8)
    found = ask(question, "--json").json
    assert (found["hit"], found["needs_verdict"], found["queued"]) == (None, True, False)
    assert found["static"][0]["similarity"] == pytest.approx(0.8, abs=0.01)
    assert ask(RESET.question).code == 0
    assert app.stats() == before


def test_the_guards_objection_is_shown(ask, embedder):
    out = ask(embedder.place("How do I unlock my card?", near=LOCK.question, cosine=0.95)).out
    assert out.startswith("Miss")
    assert "How do I lock my card?  [the guard doubts it: " in out


def test_a_verdict_is_shown_with_the_way_to_change_it(ask, app, near_miss):
    case = near_miss("I forgot my password")
    assert "It is waiting for a verdict." in ask("I forgot my password").out
    app.decide(case, "reset", reason="same need")
    out = ask("I forgot my password").out
    assert "Verdict: person approved reset: same need" in out
    assert f"krites review {case}" in out


def test_tenant_scope_and_system_prompt_count(ask, app):
    app.update("My invoice?", "12 euros", scope="v1", tenant="north")
    assert ask("My invoice?", "--scope", "v1", "--tenant", "north", "--json").json["hit"]
    assert not ask("My invoice?", "--scope", "v1", "--json").json["hit"]
    assert not ask(RESET.question, "--system-prompt", "Translate.", "--json").json["hit"]


def test_markup_and_escapes_stay_text(ask, app):
    app.update(HOSTILE, HOSTILE)
    assert ask(HOSTILE).out.count(HOSTILE_SHOWN) == 2
    as_json = ask(HOSTILE, "--json")
    assert as_json.out.isascii()
    assert as_json.json["hit"]["answer"] == HOSTILE


def test_an_empty_question_is_refused(ask):
    result = ask(" ")
    assert (result.code, result.err) == (1, "krites: the question is empty\n")


def test_a_store_with_the_apps_own_embedder_asks_for_it(run, app):
    result = run("ask", "Anything new?")
    assert result.code == 1
    assert "'placed'" in result.err
    assert "the app's own embedder" in result.err
