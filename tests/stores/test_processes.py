"""Whole caches that share a store, in one process and across forks."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from krites_core import Curated, Policy
from tests.redis_server import wait_until
from tests.stores.processes import FORKS, in_children

PAY = Curated("How do I pay?", "By card.", "pay")

pytestmark = FORKS


def test_caches_see_each_other_s_entries_promotions_edits_and_removals(make, shared, embedder):
    policy = Policy(dynamic_threshold=0.9, judge_calls_per_second=None)
    app, worker = make(shared, curated=[PAY], judge=None), make(shared, policy=policy)
    loose = embedder.place("Can I settle up?", near=PAY.question, cosine=0.7)
    assert app.lookup(loose) is None
    app.update(loose, "Perhaps.")
    assert worker.drain(30)
    assert app.lookup(loose).origin == "promoted"
    worker.curate([Curated(PAY.question, "In cash.", PAY.id)])
    assert app.lookup(loose).answer == "In cash."
    worker.retire(PAY.id)
    assert app.lookup(loose) is None
    app.update("Where is the shop?", "Here.")
    for cosine, question, hit in [
        (0.89, "where is the shop?", False),
        (0.91, "Where is the shop", True),
    ]:
        embedder.place(question, near="Where is the shop?", cosine=cosine)
        assert bool(worker.lookup(question)) == hit
    worker.clear()
    assert app.lookup("Where is the shop?") is None


def test_processes_that_start_together_make_one_store_and_one_entry(make, shared):
    def work(number):
        def ask(_):
            if krites.lookup("Is the ferry running?") is None:
                krites.update("Is the ferry running?", "Yes.")

        with make(shared, curated=[PAY]) as krites, ThreadPoolExecutor(16) as pool:
            list(pool.map(ask, range(16)))

    in_children(3, work)
    stats = make(shared).stats()
    assert (stats.curated_entries, stats.dynamic_entries, stats.lookups) == (1, 1, 48)
    assert stats.faults == {}


def test_workers_forked_from_a_running_cache_judge_each_case_once(make, shared, embedder, judge):
    questions = [embedder.place(f"Loose {n}?", near=PAY.question, cosine=0.7) for n in range(20)]
    # The learner would answer the later questions itself, once the first verdicts are in.
    krites = make(shared, curated=[PAY], policy=Policy(max_error=None, judge_calls_per_second=None))
    krites.update("Before the fork?", "Yes.")

    def work(number):
        assert krites.lookup("Before the fork?")
        for question in questions:
            krites.lookup(question)
        krites.update(f"From worker {number}?", "Yes.")
        assert krites.drain(60)
        krites.close()
        return [case.question for case in judge.cases]

    judged = Counter(question for seen in in_children(3, work) for question in seen)
    assert judged + Counter(case.question for case in judge.cases) == Counter(questions)
    assert all(krites.lookup(question).origin == "promoted" for question in questions)
    assert all(krites.lookup(f"From worker {number}?") for number in range(3))
    assert krites.stats().faults == {}


def test_the_daily_limit_is_shared(make, shared, embedder, judge):
    policy = Policy(judge_calls_per_day=5, judge_calls_per_second=None)
    caches = [make(shared, curated=[PAY], policy=policy) for _ in range(3)]
    # Until all are queued, or the learner would answer the later questions itself.
    judge.hold()
    for number, krites in enumerate(caches * 4):
        krites.lookup(embedder.place(f"Loose {number}?", near=PAY.question, cosine=0.7))
    judge.resume()
    assert not any(krites.drain(30) for krites in caches)
    wait_until(lambda: caches[0].stats().verdicts == 5, "five verdicts")
    assert (len(judge.cases), caches[0].stats().queue_depth) == (5, 7)
