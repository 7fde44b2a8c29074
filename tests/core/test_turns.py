import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from krites_core import runtime
from krites_core.judging import calls
from krites_core.judging.turns import Turns
from krites_core.lookup import engine
from tests.core.faq import HONEY, LOOSE, policy


class Watched(Turns):
    """Says when a step has to wait, and never lets it give up."""

    def __init__(self):
        super().__init__(longest_wait_seconds=60)
        self.held = threading.Semaphore(0)
        sleep = self._changed.wait

        def wait(timeout):
            self.held.release()
            return sleep(timeout)

        self._changed.wait = wait

    def holds_a_step(self):
        return self.held.acquire(timeout=30)


@pytest.fixture
def turns(monkeypatch):
    turns = Watched()
    monkeypatch.setattr(engine, "turns", turns)
    monkeypatch.setattr(calls, "turns", turns)
    monkeypatch.setattr(runtime, "turns", Turns())
    return turns


def test_steps_do_not_wait_while_no_lookup_is_under_way(turns):
    turns.wait()
    turns.wait()
    assert not turns.held.acquire(blocking=False)


def test_one_step_starts_for_each_lookup_that_ends_and_all_after_the_last(turns):
    started = threading.Semaphore(0)
    with ThreadPoolExecutor(3) as pool:
        with turns:
            for _ in range(3):
                pool.submit(lambda: (turns.wait(), started.release()))
                assert turns.holds_a_step()
            with turns:
                assert not started.acquire(blocking=False)
            assert started.acquire(timeout=30)
            assert len(turns._changed._waiters) == 2
        assert started.acquire(timeout=30)
        assert started.acquire(timeout=30)


def test_a_lookup_that_never_ends_does_not_stop_the_judge(krites):
    with engine.turns:
        krites.lookup(LOOSE)
        assert krites.drain(30)
    assert krites.lookup(LOOSE).origin == "promoted"


def test_a_background_verdict_waits_for_a_lookup_to_end(turns, krites):
    with turns:
        krites.lookup(LOOSE)
        assert turns.holds_a_step()
        assert krites.stats().verdicts == 0
    assert krites.drain(30)
    assert krites.lookup(LOOSE).origin == "promoted"


def test_a_first_askers_verdict_takes_no_turn(make, embedder, turns):
    embedder.place(LOOSE, near=HONEY.question, cosine=0.8)
    krites = make(curated=[HONEY], policy=policy(first_ask="wait", wait_seconds=30))
    with turns:
        assert krites.lookup(LOOSE).origin == "promoted"
