"""An owner's `not_for` outranks similarity and the judge, and gives way to a person."""

import pytest

from krites_core import ConfigError, Curated, Policy, Request

ORDER = "Cancel my order"
ENTRY = Curated("How do I cancel my order?", "Tap Cancel.", "cancel", not_for=[ORDER])


@pytest.fixture
def shop(make, embedder):
    embedder.place(ORDER, near=ENTRY.question, cosine=0.95)
    embedder.place("cancel my order!", near=ENTRY.question, cosine=0.97)
    embedder.place("Just cancel my order", near=ORDER, cosine=0.98)
    embedder.place("How can I cancel my order?", near=ENTRY.question, cosine=0.98)
    policy = Policy(first_ask="wait", wait_seconds=30, judge_calls_per_second=None)
    return make(curated=[ENTRY], policy=policy)


@pytest.mark.parametrize("question", [ORDER, "cancel my order!", "Just cancel my order"])
def test_those_words_and_nearer_ones_miss_whatever_the_judge_says(shop, question):
    for _ in range(2):
        assert shop.lookup(question) is None
        assert shop.drain(30)
    shop.decide(Request(question), "cancel")
    assert shop.lookup(question).curated_id == "cancel"


def test_the_entrys_own_questions_are_served(shop):
    assert shop.lookup(ENTRY.question).origin == "curated"
    assert shop.lookup("How can I cancel my order?").origin == "curated"


def test_a_wording_cannot_be_on_both_sides():
    with pytest.raises(ConfigError, match="not_for"):
        Curated(ORDER, "Done.", not_for=["cancel my order."])
