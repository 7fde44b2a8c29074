"""A call against the judge's verdict, which these tests give by hand."""

import asyncio
import threading
from concurrent.futures import Future

import pytest

from krites_core import Hit, Request
from krites_core.adapter import Call

HIT = Hit("Open Cards.", "promoted", 0.8, "lock")


class Cache:
    def __init__(self):
        self.verdict, self.wins = Future(), []

    def race(self, request):
        return self.verdict

    def won(self, request, hit):
        self.wins.append(hit)
        return hit

    def begin(self, request, **options):
        return None

    lost = abandon = begin


@pytest.fixture
def cache():
    return Cache()


@pytest.fixture
def call(cache):
    call = Call(cache, Request("Can I freeze it?"), lambda hit: hit.answer, lambda _: None)
    call.begin(race=True)
    return call


def test_sync_call_runs_to_its_end_on_its_callers_thread(cache, call):
    def ask():
        cache.verdict.set_result(HIT)
        threads.append(threading.get_ident())

    threads = []
    assert (call.run(ask), threads, cache.wins) == (HIT.answer, [threading.get_ident()], [HIT])


def test_model_is_not_asked_once_the_approval_has_come(cache, call):
    cache.verdict.set_result(HIT)
    assert call.run(pytest.fail) == HIT.answer


@pytest.mark.parametrize("verdict", ["late", "rejection", "after a tool"])
def test_model_keeps_its_answer(cache, call, verdict):
    def ask():
        if verdict == "after a tool":
            call.race.close()
        if verdict != "late":
            cache.verdict.set_result(None if verdict == "rejection" else HIT)
        return "Mine."

    assert call.run(ask) == "Mine."
    if verdict == "late":
        cache.verdict.set_result(HIT)
    assert (call.race.decide(), cache.wins) == (None, [])


async def test_models_own_timeout_reaches_the_caller(call):
    async def times_out():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        await call.arun(times_out)


@pytest.mark.parametrize("cancel", [True, False])
async def test_async_call_that_loses_is_cancelled_if_it_can_be(cache, call, cancel):
    async def ask():
        cache.verdict.set_result(HIT)
        for _ in range(20):
            await asyncio.sleep(0)
        ended.append(True)

    ended = []
    assert (await call.arun(ask, cancel=cancel), bool(ended)) == (HIT.answer, not cancel)
    assert not asyncio.current_task().cancelling()


async def test_cancelling_the_caller_is_no_win(cache, call):
    task = asyncio.create_task(call.arun(asyncio.Event().wait))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    cache.verdict.set_result(HIT)
    await asyncio.sleep(0)
    assert (call.race.hit, cache.wins) == (None, [])


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(("approved_after", "expected"), [("", []), ("The", ["", "The", " end"])])
async def test_stream_races_until_its_first_text(
    cache, call, asynchronous, approved_after, expected
):
    closed = []

    def chunks():
        try:
            for chunk in ("", "The", " end"):
                yield chunk
                if chunk == approved_after:
                    cache.verdict.set_result(HIT)
        finally:
            closed.append(True)

    async def achunks():
        for chunk in chunks():
            yield chunk

    def join(_, chunk):
        return chunk

    if asynchronous:
        assert [chunk async for chunk in call.astream(achunks, bool, join)] == expected
    else:
        assert list(call.stream(chunks, bool, join)) == expected
    assert (cache.wins, closed) == ([] if expected else [HIT], [True])
