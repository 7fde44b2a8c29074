"""Bursts, tenants, and streams that are left or that break."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from krites_core import ConfigError
from krites_core.lookup import bursts
from krites_llamaindex import KritesLLM, KritesQueryEngine, krites_context
from tests.llamaindex.fakes import LOCK, RIVER, WAYS, ask, query, replaying, turns

PATIENCE = 60


@pytest.fixture(autouse=True)
def _waiters_never_give_up(monkeypatch):
    """So a call that fails to release them times the test out."""
    monkeypatch.setattr(bursts, "WAIT_SECONDS", 2 * PATIENCE)


@pytest.fixture(params=[False, True], ids=["by call", "replaying"])
def engine(request, index, model, krites):
    inner = index.as_query_engine(model, streaming=True)
    return KritesQueryEngine(inner, krites, version=1, reuse_generated=request.param)


def elsewhere(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result(PATIENCE)


@pytest.mark.parametrize("way", [way for way in WAYS if way.startswith("a")])
async def test_burst_of_tasks_makes_one_model_call(llm, way):
    results = await asyncio.gather(*(ask(llm, way, RIVER) for _ in range(20)))
    assert {text for text, _ in results} == {"Answer number 1."}


def test_burst_of_threads_makes_one_model_call(llm):
    with ThreadPoolExecutor(16) as pool:
        assert {r.text for r in pool.map(llm.complete, [RIVER] * 16)} == {"Answer number 1."}


async def test_burst_of_queries_makes_one_model_call(index, model, krites):
    engine = KritesQueryEngine(index.as_query_engine(model, streaming=True), krites, version=1)
    results = await asyncio.gather(*(query(engine, RIVER, True) for _ in range(10)))
    assert {text for _, text in results} == {"Answer number 1."}


async def test_burst_of_replayed_queries_retrieves_once(index, model, krites, words):
    engine = replaying(index.as_query_engine(model), krites)
    results = await asyncio.gather(*(query(engine, RIVER, True) for _ in range(10)))
    assert ({text for _, text in results}, words.queries) == ({"Answer number 1."}, 1)


async def test_burst_goes_on_when_its_first_call_fails(llm, model):
    model.script(RuntimeError("down"))
    burst = asyncio.gather(*(llm.acomplete(RIVER) for _ in range(5)), return_exceptions=True)
    results = await asyncio.wait_for(burst, PATIENCE)
    assert sorted(map(str, results)) == ["Answer number 2."] * 4 + ["down"]


async def test_streams_gathered_before_any_is_read_do_not_wait_for_each_other(llm, engine):
    opening = [
        *(llm.astream_complete(RIVER) for _ in "123"),
        *(engine.aquery(RIVER) for _ in "123"),
    ]
    opened = await asyncio.wait_for(asyncio.gather(*opening), PATIENCE)
    for stream in opened:
        assert [chunk async for chunk in getattr(stream, "response_gen", stream)]


@pytest.mark.parametrize("piece", ["llm", "engine"])
def test_abandoned_stream_stores_nothing_and_releases_waiters(llm, engine, krites, piece):
    def open_stream():
        return llm.stream_chat(turns(RIVER)) if piece == "llm" else engine.query(RIVER).response_gen

    stream = open_stream()
    next(stream)
    del stream
    assert krites.stats().dynamic_entries == 0
    assert len(elsewhere(lambda: list(open_stream()))) > 1


@pytest.mark.parametrize("piece", ["llm", "engine"])
async def test_abandoned_async_stream_stores_nothing_and_releases_waiters(llm, engine, piece):
    async def open_stream():
        if piece == "llm":
            return await llm.astream_chat(turns(RIVER))
        return (await engine.aquery(RIVER)).response_gen

    async def read():
        return [chunk async for chunk in await open_stream()]

    stream = await open_stream()
    await anext(stream)
    await stream.aclose()
    assert len(await asyncio.wait_for(asyncio.create_task(read()), PATIENCE)) > 1


@pytest.mark.parametrize("way", ["stream_chat", "astream_complete"])
async def test_broken_stream_stores_nothing_and_releases_waiters(llm, model, way):
    model.script("The Nile BREAK")
    with pytest.raises(ConnectionError):
        await ask(llm, way, RIVER)
    assert elsewhere(asyncio.run, ask(llm, way, RIVER))[0] == "Answer number 2."


async def test_event_loop_runs_while_the_embedder_works(llm, engine, embedder):
    loop, embed = asyncio.get_running_loop(), embedder.embed
    ticks = []

    def slow(texts):
        ticked = threading.Event()
        loop.call_soon_threadsafe(ticked.set)
        ticks.append(ticked.wait(PATIENCE / 4))
        return embed(texts)

    embedder.embed = slow
    await ask(llm, "astream_chat", RIVER)
    await query(engine, "Name a lake", True)
    assert set(ticks) == {True}


async def test_no_call_waits_for_the_judge(llm, judge, embedder):
    judge.hold()
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    await llm.acomplete(question)
    judge.wait_for_call()
    assert (await llm.acomplete(question)).text == "Answer number 1."


async def test_tenants_stay_apart_under_gather_and_threads(llm):
    tenants = ["north", "south", 7] * 4

    async def as_task(tenant):
        with krites_context(tenant=tenant):
            await asyncio.sleep(0)
            return tenant, (await llm.acomplete("What is on my last invoice?")).text

    def as_thread(tenant):
        with krites_context(tenant=tenant):
            return tenant, llm.complete("What is on my last invoice?").text

    pairs = set(await asyncio.gather(*map(as_task, tenants)))
    with ThreadPoolExecutor(6) as pool:
        pairs |= set(pool.map(as_thread, tenants))
    assert len(pairs) == len({text for _, text in pairs}) == 3


@pytest.mark.parametrize("piece", ["llm", "engine"])
def test_stream_keeps_its_context_when_read_later_and_elsewhere(index, llm, engine, krites, piece):
    engine = index.as_query_engine(llm, streaming=True) if piece == "llm" else engine
    with krites_context(tenant="north"):
        north = engine.query(RIVER)
    with krites_context(cache=False):
        private = engine.query(LOCK.question)
    elsewhere(str, north)
    assert elsewhere(str, private) != LOCK.answer
    assert [entry.tenant for entry in krites.traffic()] == ["north"]


def test_opt_out_neither_reads_nor_writes_and_is_inherited(llm, krites):
    with krites_context(cache=False), krites_context(tenant="north"):
        assert llm.complete(LOCK.question).text == "Answer number 1."
    assert (krites.stats().lookups, krites.stats().dynamic_entries) == (0, 0)


def test_required_tenant(make, model):
    llm = KritesLLM(model, make(require_tenant=True))
    for tenant in (None, None, "north", "north"):
        with krites_context(tenant=tenant):
            llm.complete(RIVER)
    assert model.calls == 3
    with pytest.raises(ConfigError, match="pass a string"), krites_context(tenant=object()):
        pass
