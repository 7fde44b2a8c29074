"""A run against the judge's verdict, which these tests give by hand."""

import asyncio
import threading
from concurrent.futures import Future
from contextvars import ContextVar

import pytest

from krites_core import Hit, Request
from krites_core.adapter import Race, RaceLostError

HIT = Hit("Open Cards.", "promoted", 0.8, "lock")


class Cache:
    def __init__(self):
        self.verdict, self.wins = Future(), []

    def race(self, request):
        return self.verdict

    def won(self, request, hit):
        self.wins.append(hit)


@pytest.fixture
def cache():
    return Cache()


@pytest.fixture
def race(cache):
    return Race(cache, Request("Can I freeze it?"))


def test_without_a_race_the_run_stays_on_its_thread(cache):
    assert Race(cache, None).run(threading.get_ident) == threading.get_ident()


def test_approval_is_served_at_once_and_the_run_starts_no_tool(cache, race):
    served, stopped = threading.Event(), Future()

    def ask():
        cache.verdict.set_result(HIT)
        served.wait(20)
        try:
            race.close()
        except RaceLostError as error:
            stopped.set_result(error)

    assert (race.run(ask), race.hit, cache.wins) == (None, HIT, [HIT])
    served.set()
    assert stopped.result(20)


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
