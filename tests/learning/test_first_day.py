"""Learning from phrasings, with no judge."""

import numpy as np
import pytest

from krites_core import Curated, Request
from krites_core.learning.kernel import Scale
from tests.learning.topics import (
    TOPICS,
    TopicEmbedder,
    ask,
    entries,
    entry,
    explained,
    questions,
    topic_of,
)


class Crowded(TopicEmbedder):
    """The same topics, with every cosine above 0.75."""

    def embed(self, texts):
        rows = np.hstack([super().embed(texts), np.full((len(texts), 1), 1.8, np.float32)])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class Blind(TopicEmbedder):
    """Its vectors have nothing to do with the topic."""

    def embed(self, texts):
        return super().embed([f"same {text}" for text in texts])


def test_phrasings_serve_new_questions_for_every_tenant(open_cache):
    krites = open_cache(curated=entries(phrasings=8), judge=None)
    for tenant in ("", "new"):
        served = ask(krites, 20, (*TOPICS, "weather"), tenant=tenant)
        assert len(served) >= 12
        assert all(topic == curated_id for topic, curated_id in served)


def test_an_entry_with_one_wording_is_left_to_the_threshold(open_cache):
    krites = open_cache(curated=[*entries(phrasings=8), entry("weather")], judge=None)
    assert explained(krites, ["weather"]) == []


def test_drafted_phrasings_teach_and_are_never_an_exact_match(open_cache, judge):
    judge.draft = lambda entry, count: [f"{entry.id} draft {chr(97 + at)}x" for at in range(count)]
    krites = open_cache(curated=entries())
    krites.drain()
    assert len(explained(krites)) >= 12
    assert krites.explain("fees draft bx").hit.origin == "learned"
    assert not judge.cases
    drafted = krites._runtime.learner._catalogue.scale
    assert open_cache(judge=None)._runtime.learner._catalogue.scale == drafted
    judge.draft = lambda entry, count: []
    krites.curate([Curated("fees in short", "There are none now.", "fees")])
    assert explained(krites, ["fees"]) == []


def test_an_embedder_with_crowded_cosines_serves_the_same(open_cache):
    krites = open_cache(curated=entries(phrasings=8), judge=None, embedder=Crowded())
    hits = {q: krites.explain(q).hit for q in questions(40, (*TOPICS, "weather"))}
    assert sum(hit is not None for hit in hits.values()) >= 24
    assert all(hit.curated_id == topic_of(q) for q, hit in hits.items() if hit)


@pytest.mark.parametrize(("topics", "embedder"), [(TOPICS, Blind), (["fees"], TopicEmbedder)])
def test_scores_that_cannot_be_checked_wait_for_verdicts(open_cache, topics, embedder):
    krites = open_cache(curated=entries(topics, 12), judge=None, embedder=embedder())
    assert explained(krites, topics) == []


def test_a_few_dozen_verdicts_by_people_start_serving(open_cache):
    krites = open_cache(curated=entries(), judge=None)
    assert explained(krites) == []
    for question in questions(36):
        krites.decide(Request(question), topic_of(question))
    assert len(explained(krites)) >= 10


def test_one_question_answered_per_audience_is_no_rival_to_itself(open_cache):
    variants = [
        entry("fees", 8, "pro", audience={"plan": "pro"}),
        entry("fees", 0, "team", audience={"plan": "team"}),
    ]
    krites = open_cache(curated=[*entries(phrasings=8), *variants], judge=None)
    for plan, wanted in (("pro", "pro"), ("team", "team"), ("free", "fees")):
        hits = explained(krites, ["fees"], audience={"plan": plan})
        assert len(hits) >= 12
        assert {hit.curated_id for hit in hits} == {wanted}


@pytest.mark.parametrize(
    "conditions", [{"draft": True}, {"audience": {"plan": "pro"}}, {"valid_until": "2001-01-01"}]
)
def test_an_entry_that_the_request_may_not_see_is_not_predicted(trained, conditions):
    trained.curate([entry("fees", **conditions)])
    assert explained(trained, ["fees"]) == []
    assert explained(trained, ["cards"])


def test_entries_with_hundreds_of_wordings_are_learned_from_a_sample(open_cache):
    krites = open_cache(curated=entries(phrasings=200), judge=None)
    served = ask(krites, 20, drain=False)
    assert len(served) >= 15
    assert all(topic == curated_id for topic, curated_id in served)


def test_wordings_that_another_process_embeds_late_are_learned(open_cache, monkeypatch):
    faq = entries(phrasings=8)
    with monkeypatch.context() as patch:
        patch.setattr(TopicEmbedder, "embed", lambda *_: 1 / 0)
        open_cache(curated=faq, judge=None).close()
    server = open_cache(curated=None, judge=None)
    assert explained(server) == []
    open_cache(curated=faq, judge=None)
    server.drain()
    assert len(explained(server)) >= 10


def test_margins_count_for_less_where_entries_for_the_same_readers_crowd_each_other():
    def trust(readers):
        texts = [[f"{at} {twin} {n}" for n in range(8)] for at in TOPICS for twin in "ab"]
        rows = [TopicEmbedder().embed(each) for each in texts]
        return Scale.of(rows, readers).trust

    assert trust([0] * 8) == 0.7
    assert trust([0, 1] * 4) == 1
