import pytest

from tests.core.faq import HONEY, LOOSE


@pytest.fixture
def krites(make, embedder):
    """A cache with one curated entry, and `LOOSE` in its grey zone."""
    embedder.place(LOOSE, near=HONEY.question, cosine=0.8)
    return make(curated=[HONEY])


@pytest.fixture
def promoted(krites):
    krites.lookup(LOOSE)
    assert krites.drain(30)
    assert krites.lookup(LOOSE).origin == "promoted"
    return krites
