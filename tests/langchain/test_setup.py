"""Constructing the pieces, the real embedder, other processes, and the examples."""

import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListChatModel

from krites_core import ConfigError, Curated, Krites, OnnxEmbedder
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.examples import run_example
from tests.langchain.support import CURATED, FAQ, RIVER, Completer, Shelf, origin, rag
from tests.support import PlacedEmbedder

ROOT = Path(__file__).parents[2]


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def minilm():
    return OnnxEmbedder()


def test_no_arguments_open_the_default_store_once(model):
    with Krites(curated=[Curated(FAQ, CURATED)]) as earlier:
        pass
    cache = KritesCache()
    with cache.krites:
        assert cache.krites is not earlier
        set_llm_cache(cache)
        assert model.invoke("how do i lock my card").text == CURATED
        assert KritesCache().krites is cache.krites


def test_pieces_share_the_default_store_until_it_is_closed(model, embedder, minilm):
    first = KritesMiddleware(embedder=minilm, judge=None).krites
    with first, KritesCache(store=":memory:", embedder=embedder).krites:
        assert KritesRunnable(model, version=1).krites is first
    with KritesCache().krites as second:
        assert second is not first


def test_pieces_share_the_installed_llm_cache(model, installed):
    assert KritesRunnable(model, version=1).krites is KritesMiddleware().krites is installed.krites


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (lambda k, m: KritesCache(k, store="other"), "store"),
        (lambda k, m: KritesCache("folder"), "store="),
        (lambda k, m: KritesCache(k, curated_for="Be brief."), "curated_for"),
        (lambda k, m: KritesMiddleware(k, curated_for=True), "curated_for"),
        (lambda k, m: KritesMiddleware(k, tenant="north"), "tenant"),
        (lambda k, m: KritesRunnable(m, k, version=None), "version"),
        (lambda k, m: KritesRunnable(m, k, version=""), "version"),
        (lambda k, m: KritesRunnable(print, k, version=1), "RunnableLambda"),
    ],
)
def test_bad_argument_is_named(krites, model, build, names):
    with pytest.raises(ConfigError, match=names):
        build(krites, model)


def test_apps_own_embeddings_can_be_the_embedder(make, model):
    embeddings = DeterministicFakeEmbedding(size=32)
    set_llm_cache(KritesCache(make(embedder=embeddings, curated=[Curated(FAQ, CURATED)])))
    origins = [origin(model.invoke(question)) for question in (FAQ, RIVER, RIVER)]
    assert origins == ["curated", None, "generated"]


TEMPLATE = "Guests must follow the house rules at all times. " * 330


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (TEMPLATE + "When does the pool open?", TEMPLATE + "Can I bring a parrot?"),
        (TEMPLATE[:490] + "When does the pool open?", TEMPLATE[:490] + "Can I bring a parrot?"),
        ("図書館は何時に開きますか", "駐車場は無料ですか"),
        ("ห้องสมุดเปิดกี่โมง", "ที่จอดรถฟรีไหม"),
        ("متى تفتح المكتبة؟", "هل موقف السيارات مجاني؟"),
        ("📚⏰", "🚗💶"),
    ],
    ids=["long template", "short template", "Japanese", "Thai", "Arabic", "emoji"],
)
def test_texts_that_the_real_embedder_confuses_do_not_share_answers(make, minilm, one, other):
    cache = KritesCache(make(embedder=minilm))
    chat = FakeListChatModel(responses=["Completion 1.", "Completion 2."], cache=cache)
    for model in (Completer(cache=cache), chat | (lambda reply: reply.text)):
        assert [model.invoke(q) for q in (one, other, one)] == [f"Completion {n}." for n in "121"]


def ask_each_piece(store):
    cache = KritesCache(store=store, embedder=PlacedEmbedder(), judge=None)
    model, shelf = FakeListChatModel(responses=["The Danube."], cache=cache), Shelf()
    with cache.krites as krites:
        KritesRunnable(rag(model, shelf), krites, version=1, reuse_generated=True).invoke(RIVER)
        agent = KritesRunnable(create_agent(model, system_prompt="Hi"), krites, version=1)
        state = agent.invoke({"messages": [RIVER]})
        return f"{origin(model.invoke(RIVER))} {origin(state['messages'][-1])} {shelf.searches}"


@pytest.mark.processes
def test_entries_outlast_a_restart(tmp_path):
    store = str(tmp_path / "shared")
    assert ask_each_piece(store) == "None None 1"
    script = f"import tests.langchain.test_setup as app; print(app.ask_each_piece({store!r}))"
    assert python("-c", script) == "generated generated 0\n"


def test_missing_extra_is_named():
    script = """if True:
        import sys
        sys.modules["langchain_core"] = None
        try:
            import krites_langchain
        except ImportError as error:
            print(error)
    """
    assert "krites-cache[langchain]" in python("-c", script)


@pytest.mark.models
def test_rag_example():
    lines = [line.strip() for line in python("-m", "examples.langchain_rag").splitlines()]
    marks = [line for line in lines if line.endswith(" ms]")]
    assert [mark[1:].split(",")[0] for mark in marks] == [
        "model",
        "generated",
        "curated",
        "promoted",
    ]


@pytest.mark.processes
def test_agent_example():
    output = run_example("langchain_agent")
    origins = [line.split()[0] for line in output.splitlines() if line.startswith("  [")]
    assert origins == ["[curated]", "[agent]", "[agent]", "[promoted]"]
    assert output.count("the balance tool runs") == 2
    assert "scripted model stands in" in output
