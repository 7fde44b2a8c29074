"""An audience's own version of a question takes the place of the general entry, on every route."""

from dataclasses import replace

import pytest

from krites_core import Curated, Request
from tests.core.faq import HONEY, LOOSE, policy

PUPPY = {"age": "puppy"}
FOR_PUPPIES = Curated(HONEY.question, "Not before one year.", "puppy", audience=PUPPY)
PHRASING = "Is honey safe for dogs?"


@pytest.fixture
def shop(make, embedder):
    embedder.place(LOOSE, near=HONEY.question, cosine=0.7)
    embedder.place(PHRASING, near=HONEY.question, cosine=0.7)
    embedder.place(PHRASING.lower(), near=PHRASING, cosine=0.99)
    return make(curated=[replace(HONEY, phrasings=[PHRASING])], policy=policy(max_error=None))


def test_an_older_approval_leads_to_the_new_version(shop):
    shop.lookup(LOOSE, audience=PUPPY)
    assert shop.drain(30)
    assert shop.lookup(LOOSE, audience=PUPPY).curated_id == "honey"
    shop.curate([FOR_PUPPIES])
    hit = shop.lookup(LOOSE, audience=PUPPY)
    assert (hit.origin, hit.answer) == ("promoted", FOR_PUPPIES.answer)
    shop.feedback(hit.id, helpful=False)
    assert shop.lookup(LOOSE, audience=PUPPY) is None


@pytest.mark.parametrize("question", [PHRASING, PHRASING.lower()])
def test_so_does_a_phrasing_that_only_the_general_entry_has(shop, question):
    shop.curate([FOR_PUPPIES])
    assert shop.lookup(question, audience=PUPPY).curated_id == "puppy"
    assert shop.lookup(question, audience={"age": "adult"}).curated_id == "honey"
    assert shop.lookup(question).curated_id == "honey"


def test_a_person_may_choose_the_general_entry_for_that_audience(shop):
    shop.curate([FOR_PUPPIES])
    shop.decide(Request(LOOSE, audience=PUPPY), "honey")
    assert shop.lookup(LOOSE, audience=PUPPY).curated_id == "honey"


def test_it_wins_though_other_entries_are_nearer_to_the_phrasing(shop, embedder):
    near = [embedder.place(f"Is thing {n} safe?", near=PHRASING, cosine=0.8) for n in range(6)]
    shop.curate([FOR_PUPPIES, *(Curated(text, "Yes.") for text in near)])
    assert shop.lookup(PHRASING, audience=PUPPY).curated_id == "puppy"


def test_it_wins_for_a_phrasing_that_the_embedder_cannot_read(make, embedder):
    embedder.can_read = str.isascii
    shop = make(curated=[replace(HONEY, phrasings=["Можно собаке мёд?"]), FOR_PUPPIES])
    assert shop.lookup("Можно собаке мёд?", audience=PUPPY).curated_id == "puppy"


@pytest.mark.parametrize(
    ("locale", "served"),
    [("de", "de"), ("de-DE", "de"), ("de_de", "de"), ("DE_at", "de-AT"), ("fr", "general")],
)
@pytest.mark.parametrize("question", ["How do I pay?", "What are the ways to pay?"])
def test_a_language_tag_falls_back_and_the_longest_wins(make, locale, served, question):
    entries = [
        Curated("How do I pay?", "Bitte zahlen Sie mit der Karte.", tag, audience={"locale": tag})
        for tag in ("de-AT", "de")
    ]
    general = Curated(
        "How do I pay?", "By card.", "general", phrasings=["What are the ways to pay?"]
    )
    shop = make(curated=[*entries, general])
    assert shop.lookup(question, audience={"locale": locale}).curated_id == served
