import functools
import shutil

import pytest

from krites_core import Krites
from tests.learning.topics import (
    POLICY,
    TopicEmbedder,
    ask,
    by_topic,
    entries,
    explained,
    restart_numbering,
)
from tests.support import Clock, ScriptedJudge

_TRAINING = 80


@pytest.fixture
def open_cache(make, judge):
    restart_numbering()
    judge.decide = by_topic
    return functools.partial(make, embedder=TopicEmbedder(), policy=POLICY)


@pytest.fixture(scope="session")
def trained_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    restart_numbering()
    parts = {"judge": ScriptedJudge(by_topic), "embedder": TopicEmbedder(), "clock": Clock()}
    with Krites(folder, curated=entries(), policy=POLICY, timeout_seconds=30, **parts) as krites:
        ask(krites, _TRAINING)
        assert len(explained(krites)) >= 12
    return folder


@pytest.fixture
def trained(trained_store, open_cache, tmp_path):
    """One wording an entry, so that all it serves comes from verdicts."""
    shutil.copytree(trained_store, tmp_path / "store")
    restart_numbering(_TRAINING + 16)
    krites = open_cache(curated=entries())
    krites.drain()
    return krites
