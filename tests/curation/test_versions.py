"""Edits, versions, and imports over entries that are already stored."""

from dataclasses import replace
from pathlib import Path

import pytest

from krites_core import ConfigError, Curated, read_faq
from krites_core.curation.changes import Difference
from krites_core.errors import StaleEditError

PAY = Curated("How do I pay?", "By card.", "pay", phrasings=["Payment options?"])
CASH = replace(PAY, answer="In cash.")
HOURS = Curated("When are you open?", "Nine to five.", "hours")


def history(krites, curated_id="pay"):
    return [
        (at.number, at.entry.answer, at.retired, at.source) for at in krites.versions(curated_id)
    ]


def test_each_change_is_a_version_that_can_be_put_back(make, clock):
    krites = make()
    assert krites.edit(PAY, base=None, source="console") == krites.versions("pay")[0]
    clock.advance(60)
    assert krites.edit(CASH, base=1).saved_at == clock.now
    assert krites.retire("pay", base=2, source="cleanup").retired
    assert krites.lookup(PAY.question) is None
    assert krites.restore("pay", 1, base=3).entry == PAY
    assert krites.lookup("Payment options?").answer == "By card."
    assert history(krites) == [
        (4, "By card.", False, ""),
        (3, "In cash.", True, "cleanup"),
        (2, "In cash.", False, ""),
        (1, "By card.", False, "console"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda krites: krites.edit(replace(PAY, answer="By cheque."), base=1),
        lambda krites: krites.edit(replace(PAY, answer="By cheque."), base=None),
        lambda krites: krites.restore("pay", 1, base=1),
        lambda krites: krites.retire("pay", base=1),
    ],
)
def test_a_change_from_a_stale_version_is_refused(make, change):
    one, other = make(curated=[PAY]), make()
    other.edit(CASH, base=1)
    with pytest.raises(StaleEditError):
        change(one)
    assert list(one.curated()) == [CASH]


def meanwhile(embedder, change):
    """Make a change while the next text is being embedded, between a read and its write."""

    def embed(texts):
        del embedder.embed
        change()
        return embedder.embed(texts)

    embedder.embed = embed


def test_an_edit_that_is_overtaken_while_it_embeds_is_refused(make, embedder):
    one, other = make(curated=[PAY]), make()
    meanwhile(embedder, lambda: other.edit(CASH, base=1))
    with pytest.raises(StaleEditError):
        one.edit(replace(PAY, question="Paying?"), base=1)
    assert list(one.curated()) == [CASH]


def test_an_import_keeps_a_field_that_was_edited_while_it_ran(make, embedder):
    one, other = make(curated=[PAY]), make()
    Path("faq.csv").write_text("id,q,a\npay,Paying?,In cash.\n")
    meanwhile(embedder, lambda: other.edit(replace(PAY, draft=True), base=1))
    one.sync("faq.csv")
    assert list(one.curated()) == [replace(CASH, question="Paying?", draft=True)]


def test_saving_no_change_adds_no_version(make):
    krites = make(curated=[PAY])
    assert krites.edit(PAY, base=1).number == 1
    assert krites.add_phrasings("pay", [PAY.question, " Payment options? "]).number == 1


def test_what_is_not_there_is_named(make):
    krites = make(curated=[PAY])
    assert (krites.versions("gone"), krites.retire("gone")) == ([], None)
    with pytest.raises(ConfigError, match="no version 7; it keeps versions 1 to 1"):
        krites.restore("pay", 7)
    with pytest.raises(ConfigError, match="no entry with the id 'gone'"):
        krites.add_phrasings("gone", ["Hello?"])


def test_search_is_paged_and_finds_retired_entries_apart(make):
    krites = make(curated=[PAY, HOURS])
    assert [each.entry for each in krites.search("OPTIONS").items] == [PAY]
    page = krites.search(offset=1, limit=5)
    assert (len(page.items), page.total) == (1, 2)
    krites.retire("pay")
    assert (krites.search("card").total, krites.search("card", retired=True).total) == (0, 1)


def test_columns_that_a_file_lacks_stay_and_the_rest_are_reported(make):
    stored = replace(PAY, audience={"locale": "en", "plan": "pro"}, valid_until="2031-01-01")
    krites = make(curated=[stored])
    Path("faq.csv").write_text("id,q,a,locale,valid_until\npay,How do I pay?,In cash.,de,\n")
    changes = krites.sync(read_faq("faq.csv"), dry_run=True)
    assert changes.differences["pay"] == [
        Difference("answer", "By card.", "In cash."),
        Difference("audience", "locale=en; plan=pro", "locale=de; plan=pro"),
        Difference("valid_until", "2031-01-01", ""),
    ]
    assert changes.kept == {"phrasings": 1, "audience": 1}
    assert list(krites.curated()) == [stored]
    assert krites.sync("faq.csv") == changes
    assert list(krites.curated()) == [replace(CASH, audience={"locale": "de", "plan": "pro"})]
    assert krites.versions("pay")[0].source == "faq.csv"


def test_entries_given_in_code_replace_every_field(make):
    krites = make(curated=[PAY])
    krites.curate([replace(PAY, phrasings=())])
    assert next(krites.curated()).phrasings == ()


def test_a_restart_undoes_neither_an_edit_nor_a_retirement(make, caplog):
    krites = make(curated=[PAY, HOURS])
    krites.edit(CASH, base=1)
    krites.retire("hours")
    assert list(make(curated=[PAY, HOURS]).curated()) == [CASH]
    assert "did not apply" not in caplog.text


def test_a_new_release_is_applied_and_an_older_one_is_not(make, caplog):
    make(curated=[PAY])
    assert list(make(curated=[CASH]).curated()) == [CASH]
    assert list(make(curated=[PAY]).curated()) == [CASH]
    assert "did not apply 'pay'" in caplog.text


def test_a_changed_file_at_start_keeps_the_phrasings_that_an_owner_added(make):
    Path("faq.csv").write_text("id,q,a\npay,How do I pay?,By card.\n")
    make(curated="faq.csv").add_phrasings("pay", PAY.phrasings)
    Path("faq.csv").write_text("id,q,a\npay,How do I pay?,In cash.\n")
    assert list(make(curated="faq.csv").curated()) == [CASH]


def test_a_new_phrasing_costs_no_judge_call_and_a_new_answer_does(make, embedder, judge):
    krites = make(curated=[PAY])
    asked = embedder.place("Can I settle up somehow?", near=PAY.question, cosine=0.8)
    krites.lookup(asked)
    krites.drain()
    saved = krites.add_phrasings("pay", ["Ways to pay"])
    assert krites.lookup(asked).origin == "promoted"
    krites.drain()
    assert len(judge.cases) == 1
    krites.edit(replace(saved.entry, answer="In cash."), base=saved.number)
    krites.drain()
    assert len(judge.cases) == 2


def test_entries_left_behind_when_a_file_gains_audiences_are_pointed_out(make, caplog):
    coupon, fallback = Curated("Any discount?", "Use WINTER10."), Curated("Hours?", "It depends.")
    krites = make(curated=[coupon, fallback])
    Path("faq.csv").write_text("q,a,locale\nAny discount?,Use WINTER10.,en\nHours?,Nine.,en\n")
    assert krites.sync("faq.csv", dry_run=True).duplicates == [coupon.id]
    make(curated="faq.csv")
    assert f"still serves '{coupon.id}'" in caplog.text
