import pytest

from tests.judging.steps import HONEY, LOOSE, policy


@pytest.fixture
def krites(make, embedder):
    """A cache with one curated entry, and `LOOSE` in its grey zone."""
    embedder.place(LOOSE, near=HONEY.question, cosine=0.8)
    return make(curated=[HONEY], policy=policy())
