from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from langchain_core.embeddings import DeterministicFakeEmbedding

from krites_core import ConfigError, Krites, OnnxEmbedder, Policy, SentenceTransformerEmbedder
from krites_core.serving.embedding import Embedding
from tests.core.faq import HONEY, LOOSE

TEMPLATE = "Answer as our resort's concierge, politely and in full sentences. " * 300


@pytest.fixture(scope="module")
def minilm():
    return OnnxEmbedder()


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("図書館は何時に開きますか", "駐車場は無料ですか"),
        ("ห้องสมุดเปิดกี่โมง", "ที่จอดรถฟรีไหม"),
        ("متى تفتح المكتبة", "هل الموقف مجاني"),
        ("Когда открывается библиотека?", "Когда закрывается библиотека?"),
        ("🍕🍕", "🚀"),
        ("Is 🍕 sold here?", "Is 🍺 sold here?"),
        (TEMPLATE + "When does the pool open?", TEMPLATE + "Can I bring a parrot?"),
        (TEMPLATE[:1800] + "When does the pool open?", TEMPLATE[:1800] + "Can I bring a parrot?"),
    ],
    ids=range(8),
)
def test_unreadable_text_is_matched_exactly_even_with_no_guard(make, minilm, stored, asked):
    krites = make(embedder=minilm, policy=Policy.paper(0.9))
    krites.update(stored, "answer")
    assert krites.lookup(asked) is None
    assert krites.lookup(stored).answer == "answer"


def test_a_vector_does_not_depend_on_its_batch(minilm):
    texts = [LOOSE, "Hi", TEMPLATE[:500], HONEY.question, "Où est le café ?"]
    alone = np.concatenate([minilm.embed([text]) for text in texts])
    assert all(map(minilm.can_read, texts))
    np.testing.assert_allclose(minilm.embed(texts), alone, atol=1e-5)


def test_callers_alone_and_in_a_crowd_each_get_their_own_vector(minilm):
    texts = [f"Is gate {n % 40} open{' now' * (n % 5)}?" for n in range(120)]
    embedding = Embedding(minilm, 30)
    with ThreadPoolExecutor(16) as pool:
        vectors = [*map(embedding.of, texts[:5]), *pool.map(embedding.of, texts[5:])]
    np.testing.assert_allclose(vectors, minilm.embed(texts), atol=1e-5)


def test_the_model_can_come_from_a_folder(minilm, tmp_path, monkeypatch):
    monkeypatch.setenv("KRITES_MODEL_DIR", str(tmp_path))
    with pytest.raises(ConfigError, match=r"tokenizer\.json"):
        Krites(":memory:")
    (tmp_path / "onnx").mkdir()
    for name in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
    assert OnnxEmbedder().id == minilm.id


@pytest.mark.models
def test_sentence_transformers_gives_the_same_vectors_for_the_same_model(minilm):
    reference = SentenceTransformerEmbedder("sentence-transformers/all-MiniLM-L6-v2")
    texts = [LOOSE, HONEY.question, TEMPLATE[:900]]
    np.testing.assert_allclose(minilm.embed(texts), reference.embed(texts), atol=1e-4)
    assert [reference.can_read(text) for text in (LOOSE, TEMPLATE, "🍕")] == [True, False, False]


def test_langchain_embeddings_are_accepted_and_told_apart_by_model(make):
    krites = make(embedder=DeterministicFakeEmbedding(size=16), curated=[HONEY])
    assert krites.explain(HONEY.question).static[0].similarity == 1.0
    with pytest.raises(ConfigError, match=r":16'.*:32'"):
        make(embedder=DeterministicFakeEmbedding(size=32))


def test_re_embedding_with_a_frameworks_long_vectors_keeps_similarity_a_cosine(make, tmp_path):
    unscaled = DeterministicFakeEmbedding(size=64)
    make(curated=[HONEY]).copy_to(tmp_path / "copy", embedder=unscaled)
    [near] = make(tmp_path / "copy", embedder=unscaled).explain(LOOSE).static
    one, other = np.array(unscaled.embed_documents([HONEY.question, LOOSE]))
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    assert near.similarity == pytest.approx(cosine, abs=1e-4)
