import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings

from krites_core import Krites, Policy, SentenceTransformerEmbedder


class Crowded(Embeddings):
    """Any two texts have a cosine of about `cosine`."""

    def __init__(self, cosine=0.8):
        self.cosine, self.down, self.texts = cosine, False, []

    def embed_query(self, text):
        if self.down:
            raise ConnectionError("down")
        self.texts.append(text)
        own = DeterministicFakeEmbedding(size=4096).embed_query(text)
        return [64 * self.cosine**0.5, *(value * (1 - self.cosine) ** 0.5 for value in own)]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def thresholds(krites):
    return krites.policy.static_threshold, krites.policy.dynamic_threshold


RAISED = pytest.approx((0.976, 0.965), abs=0.003)


@pytest.mark.models
def test_e5_does_not_serve_one_problems_answer_for_another(make):
    e5 = SentenceTransformerEmbedder("intfloat/e5-small-v2", prompt="query: ")
    stored, other = "Why was my card payment declined?", "Why is my card payment still pending?"
    krites = make(embedder=e5, policy=Policy(guard=False, share_answers=True))
    krites.update(stored, "Check your balance.")
    one, two = e5.embed([stored, other])
    assert one @ two > Policy().dynamic_threshold
    assert krites.lookup(other) is None
    assert krites.lookup("why has my card payment been declined?").answer == "Check your balance."


def test_a_store_is_measured_once_and_its_tools_agree(make, tmp_path):
    assert thresholds(make(embedder=Crowded())) == RAISED
    later = Crowded()
    assert thresholds(make(embedder=later)) == RAISED
    assert later.texts == []
    with Krites.attach(tmp_path / "store") as tool:
        assert thresholds(tool) == RAISED


def test_a_copy_for_another_embedder_does_not_inherit_the_thresholds(make, tmp_path):
    make(embedder=Crowded()).copy_to(tmp_path / "new", embedder=DeterministicFakeEmbedding(size=64))
    with Krites.attach(tmp_path / "new") as tool:
        assert thresholds(tool) == (0.9, 0.85)


def test_an_embedder_class_of_the_apps_own_is_measured_too(make):
    class Own:
        id = "own"

        def embed(self, texts):
            return np.array(Crowded(0.99).embed_documents(texts), np.float32)

    krites = make(embedder=Own(), policy=Policy(guard=False))
    krites.update("Name a river", "The Nile.", tenant="north")
    assert krites.lookup("Do you ship abroad?", tenant="north") is None


def test_a_stricter_threshold_loosens_nothing(make):
    for chosen, expected in ((0.99, 0.99), (0.92, 0.976), (0.8, 0.8)):
        krites = make(embedder=Crowded(), policy=Policy(static_threshold=chosen))
        assert thresholds(krites) == pytest.approx((expected, 0.965), abs=0.003)


def test_the_papers_threshold_stands(make):
    embeddings = Crowded()
    assert thresholds(make(embedder=embeddings, policy=Policy.paper(0.9))) == (0.9, 0.9)
    assert embeddings.texts == []


@pytest.mark.parametrize("cosine", [0, 1])
def test_a_model_that_needs_no_change_or_shows_nothing_keeps_the_defaults(make, cosine):
    assert thresholds(make(embedder=Crowded(cosine))) == (0.9, 0.85)


def test_a_model_that_was_down_at_the_start_is_measured_when_it_is_back(make):
    embeddings = Crowded()
    embeddings.down = True
    krites = make(embedder=embeddings)
    embeddings.down = False
    krites.lookup("Is it back?")
    assert thresholds(krites) == RAISED
