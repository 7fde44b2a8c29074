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
