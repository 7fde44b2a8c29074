import pytest

from krites_core import Curated, Request
from tests.learning.topics import TOPICS, entries, explained, questions, topic_of

ENGLISH, GERMAN = {"locale": "en"}, {"locale": "de"}


def faq(name, english_phrasings):
    english = entries(phrasings=english_phrasings)
    return [
        *(
            Curated(e.question, e.answer, e.id, phrasings=e.phrasings, audience=ENGLISH)
            for e in english
        ),
        *(Curated(f"{at} kurz gefasst", "Antwort.", name(at), audience=GERMAN) for at in TOPICS),
    ]


def test_a_translation_with_one_wording_is_served_by_the_phrasings_of_the_original(open_cache):
    krites = open_cache(curated=faq("{}@de".format, 8), judge=None)
    hits = explained(krites, ["fees"], audience=GERMAN)
    assert len(hits) >= 12
    assert {hit.curated_id for hit in hits} == {"fees@de"}


@pytest.mark.parametrize(("name", "phrasings"), [("{}@de".format, 0), ("de-{}".format, 8)])
def test_approvals_of_a_translation_help_or_at_least_do_no_harm(open_cache, name, phrasings):
    krites = open_cache(curated=faq(name, phrasings), judge=None)
    for question in questions(40):
        krites.decide(Request(question, audience=GERMAN), name(topic_of(question)))
    hits = explained(krites, ["fees"], audience=ENGLISH)
    assert len(hits) >= 12
    assert {hit.curated_id for hit in hits} == {"fees"}
