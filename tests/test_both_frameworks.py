"""One `Krites` behind a LangChain model and a LlamaIndex LLM."""

import pytest
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.runnables import RunnableLambda

import krites_langchain
import krites_llamaindex
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from krites_llamaindex import KritesLLM, KritesQueryEngine
from tests.langchain.support import Async, Sync, asking_agent, tenant
from tests.llamaindex.fakes import LOCK, PAGES, RIVER, Model, index_of, turns
from tests.support import reject


@pytest.fixture
def krites(make):
    return make(curated=[LOCK])


@pytest.fixture
def askers(krites):
    """Each way in answers with its own name, unless the cache answers."""
    cache = KritesCache(krites)

    def llama(name):
        return Model().script(*[name] * 3)

    chat = FakeListChatModel(responses=["langchain chat"], cache=cache)
    completion = FakeListLLM(responses=["langchain completion"], cache=cache)
    llm = KritesLLM(llama("llamaindex llm"), krites)
    inner = index_of(*PAGES).as_query_engine(llama("llamaindex engine"))
    engine = KritesQueryEngine(inner, krites, version="1")
    return {
        "langchain chat": lambda question: chat.invoke(question).content,
        "langchain completion": completion.invoke,
        "llamaindex llm": lambda question: llm.chat(turns(question)).message.content,
        "llamaindex engine": lambda question: str(engine.query(question)),
    }


@pytest.fixture
def near_miss(embedder):
    return embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)


def test_curated_answer_serves_both(askers):
    assert {ask(LOCK.question) for ask in askers.values()} == {LOCK.answer}


@pytest.mark.parametrize("first", ["langchain chat", "llamaindex llm"])
def test_one_approval_serves_both(askers, krites, judge, near_miss, first):
    judge.hold()
    assert askers[first](near_miss) == first
    judge.resume()
    krites.drain()
    assert {ask(near_miss) for ask in askers.values()} == {LOCK.answer}
    krites.drain()
    assert len(judge.cases) == 1


def test_one_rejection_holds_for_both(askers, krites, judge, near_miss):
    judge.decide = reject
    for name, ask in askers.items():
        assert ask(near_miss) == name
        krites.drain()
    assert len(judge.cases) == 1


def test_generated_answer_never_crosses(askers, krites):
    krites.update(RIVER, "bare")
    for _ in range(2):
        assert [ask(RIVER) for ask in askers.values()] == list(askers)
    assert krites.stats().hits == {"generated": len(askers)}
    assert krites.lookup(RIVER).answer == "bare"
    for ask in askers.values():
        ask("Name a lake")
    assert krites.lookup("Name a lake") is None


@pytest.mark.parametrize("adapter", [krites_langchain, krites_llamaindex])
def test_context_of_either_adapter_covers_both(askers, krites, adapter):
    for block in ({"tenant": "north"}, {"tenant": "south"}, {"cache": False}, {"tenant": "north"}):
        assert not krites.stats().hits
        with adapter.krites_context(**block):
            assert [ask(RIVER) for ask in askers.values()] == list(askers)
    assert krites.stats().hits == {"generated": len(askers)}


@pytest.mark.parametrize("driver", [Sync, Async])
@pytest.mark.parametrize("way", ["invoke", "stream", "agent"])
def test_langchain_metadata_reaches_a_llamaindex_call_beneath(krites, driver, way):
    llm, answers = KritesLLM(Model(), krites), []

    def ask(_=None):
        answers.append(llm.complete(RIVER).text)
        return answers[-1]

    if way == "agent":
        app, way = asking_agent(ask, KritesMiddleware(krites)), "invoke"
    else:
        app = KritesRunnable(RunnableLambda(ask), krites, version=1, reuse_generated=False)
    off = {"metadata": {"krites_tenant": "north", "krites_cache": False}}
    with driver() as run:
        for config in (tenant("north"), tenant("south"), off, {}, tenant("north")):
            getattr(run, way)(app, {"messages": ["Hello"]}, config)
    assert answers == [f"Answer number {n}." for n in "12341"]
