from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from krites_core import Caller, ConfigError, Curated, Request, krites_context
from tests.core.faq import origin

QUESTION, CLOSE, LOOSE = "How long is the warranty?", "how long is the warranty", "Is it covered?"
ANYONE = Curated(QUESTION, "One year.", "anyone")
PAN = Curated(QUESTION, "Five years.", "pan", audience={"product": "pan"})
PRO_PAN = Curated(
    QUESTION, "For life.", "pro", audience={"product": "pan", "plan": ["pro", "team"]}
)
TODAY = date(2027, 1, 15)  # The clock fixture starts at 08:00 UTC on this day.


@pytest.fixture(autouse=True)
def _placed(embedder):
    embedder.place(CLOSE, near=QUESTION, cosine=0.95)
    embedder.place(LOOSE, near=QUESTION, cosine=0.7)


@pytest.mark.parametrize("question", [QUESTION, CLOSE])
@pytest.mark.parametrize(
    ("audience", "expected"),
    [
        (None, "anyone"),
        ({"product": "kettle", "plan": "pro"}, "anyone"),
        ({"product": "pan"}, "pan"),
        ({"Product": "PAN", "plan": None}, "pan"),
        ({"product": ["kettle", "pan"], "plan": "team", "locale": "de"}, "pro"),
    ],
)
def test_the_entry_that_names_most_matching_keys_is_served(make, question, audience, expected):
    krites = make(curated=[PRO_PAN, PAN, ANYONE])
    assert krites.lookup(question, audience=audience).curated_id == expected


def test_each_audience_has_its_own_shortlist_and_promotion(make, judge):
    kettle = Curated(QUESTION, "Two years.", audience={"product": "kettle"})
    krites = make(curated=[PAN, kettle])
    for product in ("pan", "kettle", "wok"):
        assert krites.lookup(LOOSE, audience={"product": product}) is None
        assert krites.drain(30)
    assert [list(case.candidates) for case in judge.cases] == [[PAN], [kettle]]
    assert krites.lookup(LOOSE, audience={"product": "pan"}).answer == PAN.answer
    assert krites.lookup(LOOSE, audience={"product": "kettle"}).answer == kettle.answer
    assert krites.lookup(LOOSE) is None


def test_generated_answers_stay_with_their_audience(make):
    krites = make()
    krites.update("Name a river", "Der Rhein.", audience={"locale": "de"})
    assert krites.lookup("Name a river", audience={"locale": "fr"}) is None
    assert krites.lookup("Name a river", audience={"locale": "DE"}).answer == "Der Rhein."


def test_an_entry_ends_with_its_last_day_on_every_route(make, clock):
    krites = make(curated=[Curated(QUESTION, "Code SPRING.", "coupon", valid_until=TODAY)])
    krites.lookup(LOOSE)
    assert krites.drain(30)
    clock.advance(16 * 3600 - 1)
    asked = (QUESTION, CLOSE, LOOSE)
    assert [origin(krites.lookup(text)) for text in asked] == ["curated", "curated", "promoted"]
    clock.advance(1)
    assert [krites.lookup(text) for text in asked] == [None] * 3
    assert "ended on 2027-01-15" in krites.explain(QUESTION).reason


def test_an_entry_starts_on_its_date(make, clock):
    krites = make(curated=[Curated(QUESTION, "Soon.", valid_from="2027-01-16")])
    assert krites.lookup(QUESTION) is None
    clock.advance(16 * 3600)
    assert krites.lookup(QUESTION).answer == "Soon."


def test_a_draft_is_neither_served_nor_judged_nor_approved(make, judge):
    krites = make(curated=[Curated(QUESTION, "TODO", "draft", draft=True)])
    assert [krites.lookup(text) for text in (QUESTION, CLOSE, LOOSE)] == [None] * 3
    assert krites.drain(30)
    assert judge.cases == []
    assert "is a draft" in krites.explain(QUESTION).reason
    with pytest.raises(ConfigError, match="draft"):
        krites.decide(Request(LOOSE), "draft")


def test_dates_are_read_in_utc():
    berlin = datetime(2027, 1, 15, 9, tzinfo=timezone(timedelta(hours=1)))
    for given in (berlin, "2027-01-15T09:00+01:00", "2027-01-15 08:00", datetime(2027, 1, 15, 8)):
        assert Curated("Q", "A", valid_until=given).valid_until == datetime(
            2027, 1, 15, 8, tzinfo=UTC
        )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"audience": "de"}, "audience is str"),
        ({"audience": {"plan": []}}, "no value for 'plan'"),
        ({"audience": {"plan": 1.5}}, "is float"),
        ({"valid_until": "03/04/2027"}, "write it as"),
        ({"valid_from": "2027-02-01", "valid_until": "2027-01-31"}, "is after"),
        ({"draft": "no"}, "True or False"),
    ],
)
def test_a_bad_condition_is_refused_by_name(fields, message):
    with pytest.raises(ConfigError, match=message):
        Curated("Q", "A", **fields)


def test_inner_contexts_add_to_the_audience():
    with (
        krites_context(audience={"locale": "de", "plan": "free"}),
        krites_context(audience={"plan": "pro"}),
    ):
        assert Caller.current().audience == {"locale": "de", "plan": "pro"}
    assert Caller.current().audience is None
