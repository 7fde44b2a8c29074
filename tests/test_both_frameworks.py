"""One `Krites` behind a LangChain model and a LlamaIndex LLM."""

import pytest
from langchain_core.language_models import FakeListChatModel, FakeListLLM

from krites_langchain import KritesCache
from krites_llamaindex import KritesLLM, KritesQueryEngine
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
    assert askers[first](near_miss) == first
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
