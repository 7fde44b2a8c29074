import json
import unicodedata

import pytest

from krites_core import Curated, Krites, Policy, Request, Usage
from krites_core.embedders import late, onnx
from krites_core.text import normalise
from tests.core.faq import HONEY, LOOSE, origin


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


def test_an_app_boots_while_the_model_cannot_be_downloaded(make, monkeypatch, caplog):
    make(embedder=None, curated=[HONEY]).close()

    def offline(name, folder):
        raise OSError("no route to host")

    with monkeypatch.context() as patch:
        patch.setattr(onnx, "_locate", offline)
        krites = make(embedder=None, curated=[HONEY, Curated("When do you open?", "At nine.")])
        assert "no route to host" in caplog.text
        assert origin(krites.lookup(HONEY.question)) == "curated"
        assert krites.lookup("can my dog have honey") is None
    monkeypatch.setattr(late, "_RETRY_SECONDS", 0)
    krites._runtime.keep_up()
    assert krites.lookup("can my dog have honey").curated_id == "honey"
    assert krites.lookup("When do you open?").answer == "At nine."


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
