import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from krites_core import Request

REQUEST = Request("Is the ferry running?")


@pytest.mark.parametrize("failures", [0, 1])
def test_threads_share_one_model_call_and_survive_its_failure(make, failures):
    krites, calls, start = make(), [], threading.Barrier(16)

    def call(_):
        start.wait()
        if hit := krites.begin(REQUEST):
            return hit.answer
        calls.append(None)
        if len(calls) <= failures:
            return krites.abandon(REQUEST)
        krites.finish(REQUEST, "Yes.")
        return "Yes."

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(call, range(16))).count("Yes.") == 16 - failures
    assert len(calls) == 1 + failures


async def test_more_tasks_than_threads_share_one_call_and_one_may_be_cancelled(make):
    krites = make()
    assert await krites.abegin(REQUEST) is None
    waiters = [asyncio.create_task(krites.abegin(REQUEST)) for _ in range(100)]
    await asyncio.sleep(0)
    waiters.pop().cancel()
    await asyncio.sleep(0)
    await krites.afinish(REQUEST, "Yes.")
    assert {hit.answer for hit in await asyncio.gather(*waiters)} == {"Yes."}


async def test_the_event_loop_runs_while_the_embedder_works(make, embedder):
    krites, ticked, working = make(), threading.Event(), embedder.embed
    embedder.embed = lambda texts: ticked.wait() and working(texts)
    asyncio.get_running_loop().call_soon(ticked.set)
    await krites.aupdate("q", "a")
    assert krites.stats().dynamic_entries == 1


async def test_lookups_that_wait_leave_the_event_loops_threads_to_the_app(make, embedder):
    krites, release, working = make(), threading.Event(), embedder.embed
    embedder.embed = lambda texts: release.wait() and working(texts)
    lookups = asyncio.gather(*(krites.alookup(f"q{n}") for n in range(50)))
    await asyncio.sleep(0)
    await asyncio.to_thread(release.set)
    assert (await lookups, krites.stats().faults) == ([None] * 50, {})


def test_questions_that_arrive_together_are_embedded_together(make, embedder):
    krites, batches, working = make(), [], embedder.embed
    waiting = krites._runtime.embedding._waiting

    def embed(texts):
        batches.append(len(texts))
        while len(batches) == 1 and len(waiting) < 8 - len(texts):
            threading.Event().wait(0.001)
        return working(texts)

    embedder.embed = embed
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(krites.lookup, [f"q{n}" for n in range(8)]))
    assert sum(batches) == 8
    assert len(batches) <= 2
