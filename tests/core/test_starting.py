import json
import unicodedata
from contextlib import contextmanager
from dataclasses import replace

import pytest

from krites_core import Curated, Krites, Policy, Request, Usage
from krites_core.search.embedders import late, onnx
from krites_core.text import normalise
from tests.core.faq import HONEY, LOOSE, origin
from tests.redis_server import wait_until

OPEN = Curated("When do you open?", "At nine.")


def test_only_a_policy_that_was_passed_is_stored(make, embedder, tmp_path):
    make(policy=Policy(judge_calls_per_day=7))
    make(policy=None)
    with Krites.attach(tmp_path / "store", embedder=embedder) as tool:
        assert tool.policy == Policy(judge_calls_per_day=7)


def test_a_stored_policy_may_have_fields_from_a_later_release(make, embedder, tmp_path):
    later = json.dumps({"shortlist": 3, "not_invented_yet": True})
    make()._runtime.store.put_setting("policy", later, overwrite=True)
    with Krites.attach(tmp_path / "store", embedder=embedder) as tool:
        assert tool.policy == Policy(shortlist=3)


@pytest.fixture
def offline(monkeypatch):
    """Within it the default model cannot be downloaded. Afterwards a retry is due at once."""

    def refuse(name, folder):
        raise OSError("no route to host")

    @contextmanager
    def offline():
        with monkeypatch.context() as patch:
            patch.setattr(onnx, "_locate", refuse)
            yield
        monkeypatch.setattr(late, "_RETRY_SECONDS", 0)

    return offline


def answer(krites, question):
    hit = krites.lookup(question)
    return hit and hit.answer


@pytest.mark.parametrize("is_new", [True, False])
def test_an_app_serves_exact_matches_until_the_model_can_be_downloaded(
    make, offline, caplog, is_new
):
    if not is_new:
        make(embedder=None, curated=[HONEY]).close()
    with offline():
        krites = make(embedder=None, curated=[HONEY, OPEN])
        assert "no route to host" in caplog.text
        assert origin(krites.lookup(HONEY.question)) == "curated"
        assert answer(krites, OPEN.question) == OPEN.answer
        assert krites.lookup("can my dog have honey") is None
    wait_until(lambda: answer(krites, "when do you open") == OPEN.answer, "a match by meaning")
    assert krites.lookup("can my dog have honey").curated_id == "honey"
    assert len(krites.versions(OPEN.id)) == 1


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_entries_that_met_a_failing_embedder_are_embedded_later_with_their_edits(
    make, embedder, monkeypatch, request, tmp_path, kind
):
    store = request.getfixturevalue("redis_url") if kind == "redis" else tmp_path / "store"
    near = embedder.place("when do you open", near=OPEN.question, cosine=0.97)
    gone, edited = Curated("Any jobs?", "No.", "jobs"), replace(HONEY, answer="Ask a vet.")
    with monkeypatch.context() as patch:
        patch.setattr(embedder, "embed", lambda texts: 1 / 0)
        with make(store, curated=[HONEY, OPEN, gone]) as krites:
            assert answer(krites, OPEN.question) == OPEN.answer
            assert krites.stats().faults["start"] == 1
    with make(store, curated=None) as owner:
        owner.curate([edited])
        owner.retire("jobs")
    krites = make(store, curated=[HONEY, OPEN, gone])
    assert answer(krites, near) == OPEN.answer
    assert set(krites.curated()) == {edited, OPEN}
    generation = krites._runtime.store.generation()
    make(store, curated=[HONEY, OPEN, gone])
    assert krites._runtime.store.generation() == generation


def test_a_store_that_never_had_the_default_model_takes_another_embedder(make, embedder, offline):
    near = embedder.place("when do you open", near=OPEN.question, cosine=0.97)
    with offline():
        make(embedder=None, curated=[OPEN]).close()
    assert answer(make(curated=[OPEN]), near) == OPEN.answer


@pytest.mark.parametrize("serving", [True, False])
@pytest.mark.parametrize("is_new", [True, False])
def test_a_server_or_a_tool_opens_a_store_without_the_model(
    make, offline, tmp_path, is_new, serving
):
    if not is_new:
        make(embedder=None).close()
    with offline():
        make(embedder=None, curated=[OPEN]).close()
        with Krites.attach(tmp_path / "store", create=serving, serving=serving) as attached:
            assert answer(attached, OPEN.question) == OPEN.answer


def test_an_exact_repeat_is_served_while_the_embedder_fails(krites, embedder, monkeypatch):
    krites.finish(Request("Name a river"), "The Nile.", exact=True)
    monkeypatch.setattr(embedder, "embed", lambda texts: 1 / 0)
    assert krites.lookup("Name a river").answer == "The Nile."
    assert krites.stats().faults == {"lookup": 1}


def test_no_judge_is_named_once_with_the_fix(make, caplog):
    make(judge=None)
    assert caplog.records == []
    make(judge="auto", curated=[HONEY]).lookup(LOOSE)
    [record] = caplog.records
    assert "judge=" in record.getMessage()


def test_invalidate_with_no_scope_removes_the_tenants_answers_in_every_scope(krites):
    for scope, tenant in (("a", "north"), ("b", "north"), ("c", "north"), ("a", "south")):
        krites.update("Name a river", "The Nile.", scope=scope, tenant=tenant)
    assert krites.invalidate("Name a river", scope="c", tenant="north") == 1
    assert krites.invalidate("Name a river ", tenant="north") == 2
    assert [row.tenant for row in krites.traffic()] == ["south"]


@pytest.mark.parametrize("count", [float("nan"), float("inf"), -1, None])
def test_a_token_count_that_is_no_count_is_left_out(krites, count):
    krites.finish(Request("Name a river"), "The Nile.", usage=Usage("model", count, 3))
    stats = krites.stats()
    assert (stats.tokens, stats.faults) == ({}, {"usage": 1})
    assert krites.lookup("Name a river").answer == "The Nile."


def test_a_long_run_of_marks_is_not_handed_to_the_quadratic_sort(monkeypatch):
    marks, sorted_lengths, nfc = "\u0301" * 49_990 + "\u0316" * 50_000, [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata,
        "normalize",
        lambda form, text: sorted_lengths.append(len(text)) or nfc(form, text),
    )
    assert normalise(f"e\u0301 a{marks}") == f"é a{marks}"
    assert max(sorted_lengths) < 100


def test_text_with_no_words_is_no_case(krites, embedder, judge):
    for text in ("??", "0171 555 0199"):
        krites.lookup(embedder.place(text, near=HONEY.question, cosine=0.8))
    assert krites.drain(30)
    assert judge.cases == []
