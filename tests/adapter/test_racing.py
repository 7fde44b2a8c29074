"""A run against the judge's verdict, which these tests give by hand."""

import asyncio
import threading
from concurrent.futures import Future
from contextvars import ContextVar

import pytest

from krites_core import Hit, Request
from krites_core.adapter import Race

HIT = Hit("Open Cards.", "promoted", 0.8, "lock")


class Cache:
    def __init__(self):
        self.verdict, self.wins = Future(), []

    def race(self, request):
        return self.verdict

    def won(self, request, hit):
        self.wins.append(hit)
        return hit

    def lost(self, request):
        pass


@pytest.fixture
def cache():
    return Cache()


@pytest.fixture
def race(cache):
    return Race(cache, Request("Can I freeze it?"))


def test_sync_call_runs_to_its_end_on_its_callers_thread(cache, race):
    def ask():
        cache.verdict.set_result(HIT)
        return threading.get_ident()

    assert (race.run(ask), race.hit, cache.wins) == (threading.get_ident(), HIT, [HIT])


def test_model_is_not_asked_once_the_approval_has_come(cache, race):
    cache.verdict.set_result(HIT)
    assert (race.run(pytest.fail), race.hit) == (None, HIT)


async def test_call_that_cannot_be_cancelled_is_left_to_end(cache, race):
    async def ask():
        cache.verdict.set_result(HIT)
        for _ in range(5):
            await asyncio.sleep(0)
        return "Paid for."

    assert (await race.arun(ask, cancel=False), race.hit) == ("Paid for.", HIT)


@pytest.mark.parametrize("verdict", ["late", "rejection", "after a tool"])
def test_run_keeps_its_answer(cache, race, verdict):
    def ask():
        if verdict == "after a tool":
            race.close()
        if verdict != "late":
            cache.verdict.set_result(None if verdict == "rejection" else HIT)
        return "Mine."

    assert race.run(ask) == "Mine."
    if verdict == "late":
        cache.verdict.set_result(HIT)
    assert (race.hit, cache.wins) == (None, [])


async def test_runs_error_reaches_the_caller(cache):
    async def times_out():
        raise TimeoutError

    with pytest.raises(ZeroDivisionError):
        Race(cache, Request("Why?")).run(lambda: 1 / 0)
    with pytest.raises(TimeoutError):
        await Race(cache, Request("Why?")).arun(times_out)


async def test_async_run_that_loses_is_cancelled(cache, race):
    async def ask():
        threading.Thread(target=cache.verdict.set_result, args=(HIT,)).start()
        await asyncio.Event().wait()

    assert (await race.arun(ask), cache.wins) == (None, [HIT])
    assert not asyncio.current_task().cancelling()


async def test_cancelling_the_caller_is_no_win(cache, race):
    task = asyncio.create_task(race.arun(asyncio.Event().wait))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    cache.verdict.set_result(HIT)
    assert (race.hit, cache.wins) == (None, [])


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(("approved_after", "expected"), [("", []), ("The", ["", "The", " end"])])
async def test_stream_races_until_its_first_text(
    cache, race, asynchronous, approved_after, expected
):
    variable, closed = ContextVar("step"), threading.Event()

    def chunks():
        token = variable.set(1)
        try:
            for chunk in ("", "The", " end"):
                yield chunk
                if chunk == approved_after:
                    cache.verdict.set_result(HIT)
        finally:
            variable.reset(token)
            closed.set()

    async def achunks():
        for chunk in chunks():
            yield chunk

    if asynchronous:
        assert [chunk async for chunk in race.astream(achunks, bool)] == expected
    else:
        assert list(race.stream(chunks, bool)) == expected
    assert cache.wins == ([] if expected else [HIT])
    assert closed.wait(20)
