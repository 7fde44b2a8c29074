import pytest

from krites_core import Request
from tests.learning.topics import TOPICS, entry, explained, questions, topic_of

ENGLISH, GERMAN = {"locale": "en"}, {"locale": "de"}


def faq(german_id, english_phrasings, german_phrasings):
    english = [entry(at, english_phrasings, audience=ENGLISH) for at in TOPICS]
    german = [
        entry(f"{at} deutsch", german_phrasings, german_id.format(at), audience=GERMAN)
        for at in TOPICS
    ]
    return english + german


def english_hits(krites):
    return [hit.curated_id for hit in explained(krites, ["fees"], audience=ENGLISH)]


def test_an_entry_with_one_wording_is_served_by_the_phrasings_of_its_translation(open_cache):
    hits = english_hits(open_cache(curated=faq("{}@de", 0, 8), judge=None))
    assert hits == ["fees"] * max(len(hits), 10)


@pytest.mark.parametrize(("german_id", "phrasings"), [("{}@de", 0), ("de-{}", 8)])
def test_approvals_of_a_translation_help_or_at_least_do_no_harm(open_cache, german_id, phrasings):
    krites = open_cache(curated=faq(german_id, phrasings, 0), judge=None)
    for question in questions(40):
        krites.decide(Request(question, audience=GERMAN), german_id.format(topic_of(question)))
    hits = english_hits(krites)
    assert hits == ["fees"] * max(len(hits), 10)
