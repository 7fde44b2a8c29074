import contextvars
import multiprocessing
import os
import random
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from huggingface_hub import constants, hf_hub_download
from langchain_core.embeddings import DeterministicFakeEmbedding

from krites_core import ConfigError, Krites, OnnxEmbedder, Policy, SentenceTransformerEmbedder
from krites_core.search.embedders import embedder_named, fusion, onnx, preparation, sessions
from krites_core.search.embedders.tokenizer import Tokenizer
from krites_core.search.embedding import Embedding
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
        ("👍", "🙏"),
        ("👍?", "🙏?"),
        ("What does 👍 mean?", "What does 🙏 mean?"),
        ("How do I send a 👍?", "How do I send a 🙏?"),
        ("Rate my order 👍", "Rate my order 👎"),
        (TEMPLATE + "When does the pool open?", TEMPLATE + "Can I bring a parrot?"),
        (TEMPLATE[:1800] + "When does the pool open?", TEMPLATE[:1800] + "Can I bring a parrot?"),
    ],
    ids=range(13),
)
def test_unreadable_text_is_matched_exactly_even_with_no_guard(make, minilm, stored, asked):
    krites = make(embedder=minilm, policy=Policy.paper(0.9))
    krites.update(stored, "answer")
    assert krites.lookup(asked) is None
    assert krites.lookup(stored).answer == "answer"


@pytest.mark.parametrize("asked", ["{} 🙏", "👋🏽 {}", "{}❤️❤️"])
def test_a_courtesy_emoji_does_not_stop_a_hit(make, minilm, asked):
    krites = make(embedder=minilm, curated=[HONEY])
    assert krites.lookup(asked.format(HONEY.question)).answer == HONEY.answer


def test_a_vector_does_not_depend_on_its_batch(minilm):
    texts = [LOOSE, "Hi", TEMPLATE[:500], HONEY.question, "Où est le café ?", "No", "Go"]
    alone = np.concatenate([minilm.embed([text]) for text in texts])
    assert all(map(minilm.can_read, texts))
    np.testing.assert_allclose(minilm.embed(texts), alone, atol=1e-6)


def test_tokens_put_together_word_by_word_are_the_librarys():
    path, chance = onnx._locate("tokenizer.json", None), random.Random(0)
    ours, library = Tokenizer(path), tokenizers.Tokenizer.from_file(path)
    library.no_padding()
    pieces = [*map(chr, range(128)), *[" "] * 40, *LOOSE.split(), "[SEP]", "##ing", "x" * 60, "é"]
    for _ in range(2_000):
        text = "".join(chance.choices(pieces, k=chance.randrange(20)))
        assert ours.encode(text) == (library.encode(text).ids, True)


def test_no_sum_of_8_bit_products_overflows_on_this_processor(minilm, monkeypatch):
    runtime = sessions.runtime()
    exact = runtime.SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    monkeypatch.setattr(runtime, "SessionOptions", lambda: exact)
    texts = [LOOSE, TEMPLATE[:900]]
    np.testing.assert_allclose(_started().embed(texts), minilm.embed(texts), atol=1e-6)


def test_neighbouring_8_bit_weights_cannot_overflow_on_any_processor():
    matrix = np.random.default_rng(0).standard_normal((384, 500), dtype=np.float32)
    codes, steps = fusion._in_8_bits(matrix)
    assert 255 * np.abs(codes[::2].astype(int) + codes[1::2]).max() < 2**15
    assert (np.abs(codes * steps - matrix) <= 0.501 * steps).all()


def test_callers_alone_and_in_a_crowd_each_get_their_own_vector(minilm):
    texts = [f"Is gate {n % 40} open{' now' * (n % 5)}?" for n in range(120)]
    embedding = Embedding(minilm, 30)
    with ThreadPoolExecutor(16) as pool:
        vectors = [*map(embedding.of, texts[:5]), *pool.map(embedding.of, texts[5:])]
    np.testing.assert_allclose(vectors, minilm.embed(texts), atol=1e-5)


def test_a_crowd_is_left_a_core_unless_that_would_load_a_large_model_twice(minilm, monkeypatch):
    def threads(source, stock):
        model, context = sessions.Model(source, stock), contextvars.copy_context()
        context.run(sessions.CROWDED.set, True)
        context.run(model.vectors, [[101, 102]])
        return sorted(model._sessions)

    monkeypatch.setattr(sessions, "usable_cores", lambda: 2)
    path = minilm._model._source
    assert (threads(path, "another file"), threads(path, path)) == ([1, 2], [2])


def test_the_model_can_come_from_a_folder(minilm, tmp_path, monkeypatch):
    monkeypatch.setenv("KRITES_MODEL_DIR", str(tmp_path))
    with pytest.raises(ConfigError, match=r"tokenizer\.json"):
        Krites(":memory:")
    (tmp_path / "onnx").mkdir()
    for name in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
    assert OnnxEmbedder().id == minilm.id


@pytest.mark.models
def test_sentence_transformers_gives_the_same_vectors_for_the_same_model():
    reference = SentenceTransformerEmbedder("sentence-transformers/all-MiniLM-L6-v2")
    texts = [LOOSE, HONEY.question, TEMPLATE[:900]]
    np.testing.assert_allclose(
        OnnxEmbedder(stock=True).embed(texts), reference.embed(texts), atol=1e-4
    )
    assert [reference.can_read(text) for text in (LOOSE, TEMPLATE, "🍕")] == [True, False, False]


@pytest.mark.models
def test_the_multilingual_embedder_reads_other_scripts(make):
    embedder = make(embedder="multilingual").embedder
    asked, same, other = embedder.embed(["Can I pay by card?", "可以刷卡付款吗？", "有停车位吗？"])
    assert embedder.can_read("可以刷卡付款吗？")
    assert asked @ same > 0.7 > asked @ other


@pytest.mark.models
def test_another_onnx_model_is_pooled_as_its_files_say(tmp_path):
    for name in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(
            hf_hub_download(onnx._REPOSITORY, name, revision=onnx._REVISION)
        )
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    by_mean, by_first = OnnxEmbedder(model=onnx._REPOSITORY), OnnxEmbedder(model=str(tmp_path))
    [stock], [mean], [first] = (
        each.embed(["Where is my parcel?"])
        for each in (OnnxEmbedder(stock=True), by_mean, by_first)
    )
    assert stock @ mean > 0.9999 > stock @ first
    assert embedder_named(by_mean.id).id == by_mean.id != by_first.id
    with pytest.raises(ConfigError, match=r"has no onnx/model\.onnx"):
        OnnxEmbedder(model=str(tmp_path / "1_Pooling"))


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


def test_a_store_made_with_the_stock_model_serves_with_the_prepared_one(make, minilm):
    make(embedder=OnnxEmbedder(stock=True), curated=[HONEY]).close()
    [near] = make(embedder=minilm).explain(HONEY.question + "?").static
    assert near.similarity > 0.97


@pytest.mark.models
def test_each_prepared_form_stays_close_to_the_stock_model(monkeypatch, tmp_path):
    forms = []
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path)
    monkeypatch.setattr(preparation, "_is_better", lambda model, *_: forms.append(model))
    texts = [LOOSE, HONEY.question, TEMPLATE[:900]]
    stock = _started().embed(texts)
    np.testing.assert_array_equal(stock, OnnxEmbedder(stock=True).embed(texts))
    for form, least in zip(forms, (0.995, 0.99999), strict=True):
        preparation._write(next(tmp_path.glob("krites/*.onnx")), form)
        assert np.vecdot(_started().embed(texts), stock).min() > least


def _started():
    """The default embedder as a new process would load it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx, "_load", onnx._load.__wrapped__)
        return OnnxEmbedder()


@pytest.fixture
def preparations(monkeypatch, tmp_path):
    """One item for each preparation, in an empty cache folder. The stock model always wins."""
    calls = []
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setattr(preparation, "_fastest", lambda *_: calls.append(1) or b"")
    return calls


@pytest.mark.models
def test_starts_together_prepare_once(preparations):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: preparation.fastest_model(_stock_file(), list), range(3)))
    assert len(preparations) == 1


def _stock_file():
    return onnx._locate("onnx/model.onnx", None)


@pytest.mark.models
def test_a_damaged_or_half_written_file_is_prepared_again(preparations, tmp_path):
    _started()
    [kept] = tmp_path.glob("assets/krites/*.onnx")
    kept.write_bytes(b"damaged")
    kept.with_suffix(".partial").write_bytes(b"half")
    assert _started().embed([LOOSE]).any()
    assert len(preparations) == 2
    assert not kept.with_suffix(".partial").exists()


@pytest.mark.models
def test_a_file_whose_damage_does_not_stop_it_loading_is_prepared_again(preparations, tmp_path):
    _started()
    [kept] = tmp_path.glob("assets/krites/*.onnx")
    model = bytearray(Path(_stock_file()).read_bytes())
    preparation._write(kept, model)
    model[70_000_000:70_000_100] = bytes(100)
    kept.write_bytes(model)
    _started()
    assert len(preparations) == 2


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "100000 100000\n"}, 1),
        ({"cpu.max": "25000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_threads_follow_a_containers_cpu_quota(tmp_path, monkeypatch, files, most):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert sessions.usable_cores(tmp_path) == most


START = """
from krites_core import Curated, Krites
krites = Krites(judge=None, curated=[Curated("When do you open?", "At nine.")])
print(bool(krites.lookup("When do you open?")), bool(krites.lookup("when do you open")))
"""


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.models
def test_a_silent_hub_does_not_hold_up_a_start_and_a_model_on_disk_needs_none(
    minilm, tmp_path, on_disk
):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        settings |= {} if on_disk else {"HF_HOME": str(tmp_path / "empty")}
        started = subprocess.run(
            [sys.executable, "-c", START], env=os.environ | settings, capture_output=True, text=True
        )
        assert started.stdout.split() == ["True", str(on_disk)], started.stderr
        assert ("only exact matches are served" in started.stderr) is not on_disk
        assert bool(select.select([hub], [], [], 0)[0]) is not on_disk


@pytest.mark.parametrize("fault", ["no folder", "full disk", "no memory"])
@pytest.mark.models
def test_a_failed_preparation_does_not_stop_a_start(
    preparations, tmp_path, monkeypatch, caplog, fault
):
    def fail(*_):
        raise MemoryError if fault == "no memory" else OSError(28, "No space left on device")

    if fault == "no folder":
        (tmp_path / "assets").touch()
    else:
        monkeypatch.setattr(preparation, "_write" if fault == "full disk" else "_fastest", fail)
    assert _started().embed([LOOSE]).any()
    assert "the embedder" in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.models
def test_a_child_forked_while_threads_embed_gets_the_same_vector(minilm):
    expected, stop = minilm.embed([LOOSE]), threading.Event()

    def keep_embedding():
        while not stop.is_set():
            minilm.embed([HONEY.question])

    def check():
        np.testing.assert_array_equal(minilm.embed([LOOSE]), expected)

    children = [multiprocessing.get_context("fork").Process(target=check) for _ in range(4)]
    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_embedding) for _ in range(2)]
        for child in children:
            child.start()
        stop.set()
    for child in children:
        child.join(30)
        child.kill()
    assert [child.exitcode for child in children] == [0] * 4
    assert [work.result() for work in busy] == [None, None]
