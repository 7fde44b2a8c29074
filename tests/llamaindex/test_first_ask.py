"""The race, and `first_ask="wait"`: the first to ask a near miss can get the curated answer."""

import asyncio
import threading
from importlib.metadata import version

import pytest
from llama_index.core import Settings
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.query_engine import CustomQueryEngine
from llama_index.core.tools import FunctionTool

from krites_core import Curated, Policy
from krites_llamaindex import KritesCallbackHandler, KritesLLM, KritesQueryEngine
from tests.llamaindex.fakes import LOCK, WAYS, Model, ask, query
from tests.providers.clients import LLAMAINDEX
from tests.providers.standins import StandIn
from tests.support import approve_nearest, reject

PATIENCE = 30
# LlamaIndex's Anthropic class needs the old SDK, which is installed without the other providers.
PROVIDER = "anthropic" if version("anthropic").startswith("0.") else "openai"


@pytest.fixture
def krites(make):
    return make(curated=[LOCK])


@pytest.fixture
def near_miss(embedder):
    return embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)


@pytest.fixture
def slow(judge, krites):
    """A real provider's class, which replies only once the judge has approved."""

    def after_the_verdict(_):
        judge.resume()
        krites.drain()
        return "The model's own answer."

    judge.hold()
    with StandIn(default=after_the_verdict) as api:
        yield LLAMAINDEX[PROVIDER](api.url)


@pytest.mark.parametrize("way", WAYS)
async def test_approval_before_the_model_speaks_is_served(krites, slow, near_miss, way):
    text, provenance = await ask(KritesLLM(slow, krites), way, near_miss)
    assert (text, provenance["curated_id"]) == (LOCK.answer, "lock")
    assert (krites.stats().hits, krites.stats().misses) == ({"promoted": 1}, 0)


@pytest.mark.parametrize("reuse", [None, False, True], ids=["llm", "engine", "replaying"])
async def test_query_that_wins_is_marked_and_reported_once(
    krites, slow, index, near_miss, reuse, streaming, asynchronous
):
    reports, Settings.llm = [], slow
    KritesCallbackHandler(krites, on_report=reports.append).install()
    engine = index.as_query_engine(streaming=streaming, response_mode="refine")
    if reuse is not None:
        engine = KritesQueryEngine(engine, version=1, reuse_generated=reuse)
    response, text = await query(engine, near_miss, asynchronous)
    assert (text, response.metadata["krites"]["curated_id"]) == (LOCK.answer, "lock")
    assert [(report.question, report.served) for report in reports] == [(near_miss, True)]
    krites.curate([Curated(LOCK.question, "Call us.", LOCK.id)])
    assert (await query(engine, near_miss, asynchronous))[1] != LOCK.answer


async def test_chat_engine_and_agent_remember_the_winner(krites, slow, index, near_miss, streaming):
    llm = KritesLLM(slow, krites)
    if streaming:
        chat = index.as_chat_engine("context", llm=llm)
        assert "".join(chat.stream_chat(near_miss).response_gen) == LOCK.answer
        assert chat.chat_history[-1].content == LOCK.answer
    else:
        assert str(await FunctionAgent(llm=llm).run(near_miss)) == LOCK.answer


@pytest.mark.parametrize("way", WAYS)
async def test_model_that_speaks_first_is_served_whole_and_stored(
    llm, krites, judge, near_miss, way
):
    judge.hold()
    assert await ask(llm, way, near_miss) == ("Answer number 1.", None)
    assert (await ask(llm, way, near_miss))[1]["origin"] == "generated"


@pytest.mark.parametrize("piece", ["llm", "engine"])
def test_approval_after_the_first_text_changes_nothing(llm, krites, judge, index, near_miss, piece):
    judge.hold()
    engine = index.as_query_engine(llm, streaming=True)
    engine = KritesQueryEngine(engine, krites, version=1) if piece == "engine" else engine
    tokens = engine.query(near_miss).response_gen
    first = next(tokens)
    judge.resume()
    krites.drain()
    assert first + "".join(tokens) == "Answer number 1."


def test_rejection_and_a_models_error_reach_the_caller_as_they_are(llm, judge, near_miss):
    judge.decide = reject
    llm.script(RuntimeError("down"))
    with pytest.raises(RuntimeError, match="down"):
        llm.complete(near_miss)
    assert llm.complete(near_miss).text == "Answer number 2."


def test_sync_call_stays_on_the_callers_thread(llm, krites, judge, near_miss):
    threads = []

    def work():
        threads.append(threading.current_thread())
        judge.resume()
        krites.drain()
        return "The model's own answer."

    judge.hold()
    llm.script(work)
    assert (llm.complete(near_miss).text, threads) == (LOCK.answer, [threading.current_thread()])


async def test_async_run_that_loses_is_cancelled(krites, judge, near_miss):
    started, cancelled = threading.Event(), []
    judge.decide = lambda case: started.wait(PATIENCE) and approve_nearest(case)

    class Endless(Model):
        async def acomplete(self, prompt, **kwargs):
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.append(prompt)

    assert (await KritesLLM(Endless(), krites).acomplete(near_miss)).text == LOCK.answer
    assert cancelled == [near_miss]


async def test_reply_of_an_engine_that_acts_is_never_replaced(
    krites, judge, near_miss, asynchronous
):
    def freeze(card: str) -> str:
        """Freezes a card."""
        judge.resume()
        krites.drain()
        return "Frozen."

    class Acting(CustomQueryEngine):
        def custom_query(self, query_str):
            return str(FunctionTool.from_defaults(freeze)(query_str))

    judge.hold()
    engine = KritesQueryEngine(Acting(), krites, version=1, curated_for="all")
    assert (await query(engine, near_miss, asynchronous))[1] == "Frozen."
    assert (await query(engine, near_miss, asynchronous))[1] == LOCK.answer


def test_reply_of_an_llm_that_ran_a_tool_is_never_replaced(llm, krites, judge, near_miss):
    def freeze() -> str:
        judge.resume()
        krites.drain()
        return "Frozen."

    judge.hold()
    llm.script(lambda: str(FunctionTool.from_defaults(freeze)()))
    assert llm.complete(near_miss).text == "Frozen."


@pytest.mark.parametrize("way", ["chat", "astream_chat"])
async def test_waiting_saves_the_model_call(make, model, near_miss, way):
    policy = Policy(first_ask="wait", wait_seconds=PATIENCE, judge_calls_per_second=None)
    llm = KritesLLM(model, make(curated=[LOCK], policy=policy))
    assert ((await ask(llm, way, near_miss))[0], model.calls) == (LOCK.answer, 0)
