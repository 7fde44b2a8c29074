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


def test_a_restart_undoes_neither_an_edit_nor_a_retirement(make):
    krites = make(curated=[PAY, HOURS])
    krites.edit(CASH, base=1)
    krites.retire("hours")
    assert list(make(curated=[PAY, HOURS]).curated()) == [CASH]


def start_with(make, *rows, name="faq.csv", **options):
    Path(name).write_text("\n".join(["id,q,a", *(f"{row[0]},{row[0]}?,{row[1:]}" for row in rows)]))
    return make(curated=name, **options)


def answers(krites):
    return [entry.id + entry.answer for entry in krites.curated()]


def test_the_file_of_the_app_that_started_last_is_served(make):
    for rows in (["a5", "b1"], ["a7", "b1"], ["a5", "b1"], ["a5"], ["a5", "b1"]):
        assert answers(start_with(make, *rows)) == rows


def test_a_file_at_start_retires_only_what_it_wrote_last(make):
    krites = start_with(make, "a1", "b1", "c1")
    krites.edit(Curated("b?", "2", "b"), base=1)
    krites.curate([Curated("d?", "1", "d")])
    start_with(make, "e1", name="other.csv")
    make(curated=[])
    with pytest.raises(ConfigError, match="no entries"):
        start_with(make)
    Path("faq.csv").write_text("id,q,a\na,a?,1")
    assert krites.sync("faq.csv", dry_run=True).missing == ["c"]
    assert answers(start_with(make, "a1")) == ["a1", "b2", "d1", "e1"]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("from_file", [False, True])
def test_the_later_release_wins_after_a_loss(make, redis_server, redis_url, first, from_file):
    apps = [
        start_with(make, *rows, store=redis_url)
        if from_file
        else make(redis_url, curated=[Curated("a?", rows[0][1], "a")])
        for rows in (["a9", "b1"], ["a8"])
    ]
    prefix = redis_url.rpartition("=")[2]
    redis_server.admin.delete(*redis_server.admin.keys(f"{{{prefix}}}:*"))
    for app in (apps[first], apps[1 - first]):
        app._runtime.keep_up()
    assert answers(apps[0]) == answers(apps[1]) == ["a8"]


@pytest.mark.parametrize(
    ("change", "dropped"),
    [
        (lambda krites: krites.edit(CASH, base=1), True),
        (lambda krites: krites.edit(Curated("Else?", "In cash.", "pay"), base=1), True),
        (lambda krites: krites.curate([CASH]), True),
        (lambda krites: krites.retire("pay"), True),
        (lambda krites: krites.add_phrasings("pay", ["Ways to pay"]), False),
        (lambda krites: krites.curate([PAY, HOURS]), False),
    ],
)
def test_a_change_drops_the_generated_answers_near_the_entry(make, embedder, change, dropped):
    krites = make(curated=[PAY], judge=None)
    near = embedder.place("Is paying a bother?", near=PAY.question, cosine=0.65)
    for question in (near, "Where is the shop?"):
        krites.update(question, "Just use a card.", scope="model", tenant="north")
    change(make(judge=None))
    kept = {each.question for each in krites.traffic()}
    assert kept == {"Where is the shop?", *([] if dropped else [near])}


def test_a_wording_that_is_taken_is_refused_or_reported(make):
    twin = Curated(PAY.question, "In gold.", "twin")
    krites = make(curated=[twin, HOURS])
    krites.edit(replace(twin, draft=True), base=1)
    krites.edit(PAY, base=None)
    for change in (
        lambda: krites.edit(twin, base=2),
        lambda: krites.restore("twin", 1),
        lambda: krites.add_phrasings("hours", [PAY.question]),
    ):
        with pytest.raises(ConfigError, match="'pay' already answers"):
            change()
    assert [each.ids for each in krites.sync([twin], dry_run=True).conflicts] == [("pay", "twin")]
    assert (
        krites.edit(replace(twin, audience={"plan": "pro"}), base=2, author="Ada").author == "Ada"
    )


def test_a_retired_id_is_not_new_and_a_restore_does_not_widen_an_audience(make):
    krites = make(curated=[PAY])
    krites.retire("pay")
    changes = krites.sync([replace(PAY, audience={"plan": "pro"})])
    assert (changes.added, changes.changed) == ([], ["pay"])
    assert changes.differences["pay"][0] == Difference("status", "retired", "brought back")
    with pytest.raises(ConfigError, match="wider audience"):
        krites.restore("pay", 1)
    assert krites.restore("pay", 1, widen=True).entry == PAY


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
