"""A call against the judge's verdict, which these tests give by hand."""

import asyncio
import threading
from concurrent.futures import Future

import pytest

from krites_core import Hit, Request
from krites_core.adapter import CachedCall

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

    async def abegin(self, request, **options):
        return None

    lost = abandon = begin


class Call(CachedCall):
    request = Request("Can I freeze it?")

    def serve(self, hit):
        return hit.answer

    def answer(self, result):
        return None


@pytest.fixture
def cache():
    return Cache()


@pytest.fixture
def call(cache):
    return Call(cache)


def test_sync_call_runs_to_its_end_on_its_callers_thread(cache, call):
    def ask():
        cache.verdict.set_result(HIT)
        threads.append(threading.get_ident())

    threads = []
    assert (call.result(ask), threads, cache.wins) == (HIT.answer, [threading.get_ident()], [HIT])


def test_model_is_not_asked_once_the_approval_has_come(cache, call):
    cache.verdict.set_result(HIT)
    assert call.result(pytest.fail) == HIT.answer


@pytest.mark.parametrize("verdict", ["late", "rejection", "after a tool"])
def test_model_keeps_its_answer(cache, call, verdict):
    def ask():
        if verdict == "after a tool":
            call.end_race()
        if verdict != "late":
            cache.verdict.set_result(None if verdict == "rejection" else HIT)
        return "Mine."

    assert call.result(ask) == "Mine."
    if verdict == "late":
        cache.verdict.set_result(HIT)
    call.check(last=True)
    assert (call.hit, cache.wins) == (None, [])


async def test_models_own_timeout_reaches_the_caller(call):
    async def times_out():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        await call.aresult(times_out)


@pytest.mark.parametrize("cancel", [True, False])
async def test_async_call_that_loses_is_cancelled_if_it_can_be(cache, call, cancel):
    async def ask():
        cache.verdict.set_result(HIT)
        for _ in range(20):
            await asyncio.sleep(0)
        ended.append(True)

    ended = []
    assert (await call.aresult(ask, cancel=cancel), bool(ended)) == (HIT.answer, not cancel)
    assert not asyncio.current_task().cancelling()


async def test_cancelling_the_caller_is_no_win(cache, call):
    task = asyncio.create_task(call.aresult(asyncio.Event().wait))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    cache.verdict.set_result(HIT)
    await asyncio.sleep(0)
    assert (call.hit, cache.wins) == (None, [])


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(
    ("approved_after", "expected"), [("", [HIT.answer]), ("The", ["", "The", " end"])]
)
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

    if asynchronous:
        assert [chunk async for chunk in call.astream(achunks)] == expected
    else:
        assert list(call.stream(chunks)) == expected
    assert (cache.wins, closed) == ([] if approved_after else [HIT], [True])
