import functools

import pytest

from tests.learning.topics import (
    POLICY,
    TopicEmbedder,
    ask,
    by_topic,
    entries,
    explained,
    restart_numbering,
)


@pytest.fixture
def open_cache(make, judge):
    restart_numbering()
    judge.decide = by_topic
    return functools.partial(make, embedder=TopicEmbedder(), policy=POLICY)


@pytest.fixture
def trained(open_cache):
    """One wording an entry, so that all it serves comes from verdicts."""
    krites = open_cache(curated=entries())
    ask(krites, 80)
    assert len(explained(krites)) >= 12
    return krites
