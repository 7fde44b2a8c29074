"""Growth, another embedder, two processes, hangs and `clear`, through each framework."""

import logging
import multiprocessing
import sqlite3
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import pytest
from langchain_core.language_models import ParrotFakeChatModel

from krites_core import ConfigError, Krites, Policy
from krites_langchain import KritesCache
from krites_llamaindex import KritesLLM
from tests.llamaindex.fakes import LOCK, Model, turns
from tests.support import Clock, PlacedEmbedder

FERRY = "Is the ferry running?"


def langchain(krites):
    model = ParrotFakeChatModel(cache=KritesCache(krites))
    return lambda question: model.invoke(question).content


def llamaindex(krites):
    llm = KritesLLM(Model(), krites)
    return lambda question: llm.chat(turns(question)).message.content


pytestmark = pytest.mark.parametrize("app", [langchain, llamaindex])


def test_growth_stops_at_capacity_while_verdicts_are_pending(app, make, embedder, judge):
    policy = Policy(capacity=20, queue_capacity=10, judge_calls_per_second=None)
    krites = make(curated=[LOCK], policy=policy)
    ask = app(krites)
    judge.hold()
    for n in range(200):
        ask(embedder.place(f"Question {n}?", near=LOCK.question, cosine=0.7))
    assert (krites.stats().dynamic_entries, krites.stats().queue_depth) == (20, 10)
    for n in range(180, 200):
        ask(f"Question {n}?")
    assert krites.stats().hits == {"generated": 20}
    judge.resume()
    krites.drain()
    assert krites.stats().dynamic_entries <= 20
    assert ask(LOCK.question) == LOCK.answer


@pytest.mark.parametrize("width", [64, 128])
def test_another_embedder_is_refused_by_name(app, make, width):
    with make(embedder=PlacedEmbedder(64, "first")) as krites:
        answer = app(krites)(FERRY)
    with pytest.raises(ConfigError, match=r"first.*second|second.*first"):
        make(embedder=PlacedEmbedder(width, "second"))
    krites = make(embedder=PlacedEmbedder(64, "first"))
    assert app(krites)(FERRY) == answer
    assert krites.stats().hits == {"generated": 1}


def crowd(app, folder):
    parts = {"judge": None, "embedder": PlacedEmbedder(), "clock": Clock()}
    with Krites(folder, **parts, timeout_seconds=30) as krites:
        ask = app(krites)
        with ThreadPoolExecutor(16) as pool:
            return set(pool.map(ask, [FERRY] * 16))


@pytest.mark.processes
def test_two_processes_of_sixteen_threads_leave_one_entry(app, make, tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        first, second = pool.map(crowd, [app] * 2, [tmp_path / "store"] * 2)
    krites = make()
    stats = krites.stats()
    assert (stats.dynamic_entries, stats.faults) == (1, {})
    assert stats.hits["generated"] >= 30
    assert first == second == {app(krites)(FERRY)}


def test_hung_embedder_leaves_the_answer_to_the_model(app, make, embedder, caplog):
    krites = make(curated=[LOCK], timeout_seconds=0.2)
    released = threading.Event()
    embedder.embed = lambda texts: released.wait()
    try:
        assert app(krites)(FERRY) in (FERRY, "Answer number 1.")
    finally:
        released.set()
    assert krites.stats().faults
    assert any(record.levelno >= logging.WARNING for record in caplog.records)


def test_locked_store_leaves_the_answer_to_the_model(app, make, tmp_path):
    krites = make(curated=[LOCK], timeout_seconds=0.2)
    ask = app(krites)
    with closing(sqlite3.connect(tmp_path / "store" / "krites.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert ask(FERRY) in (FERRY, "Answer number 1.")
        assert ask(LOCK.question) == LOCK.answer
    assert krites.stats().faults


def test_verdict_pending_at_clear_promotes_nothing(app, make, embedder, judge):
    krites = make(curated=[LOCK])
    ask = app(krites)
    near_miss = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    judge.hold()
    ask(near_miss)
    judge.wait_for_call()
    krites.clear()
    judge.resume()
    krites.drain()
    assert krites.stats().dynamic_entries == 0
    judge.hold()  # Or a new verdict could win the race.
    assert ask(near_miss) != LOCK.answer
    judge.resume()
    assert ask(LOCK.question) == LOCK.answer
