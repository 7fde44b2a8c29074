"""Learned serving follows a Redis store as it does a SQLite one."""

import itertools

from krites_core import Curated, Policy
from tests.redis_server import wait_until

FAQ = [Curated("How do I pay?", "By card."), Curated("When do you open?", "At nine.")]
POLICY = Policy(max_error=0.2, judge_calls_per_second=None)


def test_what_a_worker_judged_is_learned_by_an_app_and_again_after_a_loss(
    make, start_redis, embedder
):
    server, numbers = start_redis(), itertools.count()
    app = make(server.url, curated=FAQ, policy=POLICY, judge=None)
    worker = make(server.url, policy=POLICY)

    def learned(entry):
        hit = app.lookup(embedder.place(f"Loose {next(numbers)}?", near=entry.question, cosine=0.8))
        assert hit is None or hit.answer == entry.answer
        return hit is not None and hit.origin == "learned"

    def teach():
        for _ in range(30):
            if any(learned(entry) for entry in FAQ * 5):
                return
            wait_until(lambda: worker.drain(30), "the worker")
            app.drain()
        raise AssertionError("nothing was learned")

    teach()
    server.admin.flushall()
    wait_until(lambda: app.lookup(FAQ[0].question), "the curated entries to be put back")
    assert not learned(FAQ[0])
    teach()
    app.forget("")
    assert not learned(FAQ[0])
