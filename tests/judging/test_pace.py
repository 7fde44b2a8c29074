"""Which cases are judged when: the day's pace, first askers, and batches."""

import threading

import pytest

from krites_core import JudgeError, Policy
from tests.judging.steps import DAY, HONEY, ask, fail_with, origin, policy


@pytest.fixture
def queue(make, embedder):
    """Queues questions from an app that has no judge, and gives their keys."""
    app = make(curated=[HONEY], judge=None, policy=policy())

    def queue(*questions, cosine=0.8, times=1):
        for question in questions:
            ask(app, embedder, question, cosine, times)
        keys = {case.question: case.id for case in app.waiting()}
        return [keys[question] for question in questions]

    queue.app = app
    return queue


@pytest.fixture
def worker(make, monkeypatch):
    """Makes a worker. Its background work starts only if asked for."""

    def worker(*, background=False, **fields):
        with monkeypatch.context() as patch:
            if not background:
                patch.setattr("krites_core.judging.worker.Worker.start", lambda self: None)
            worker.krites = make(policy=policy(**fields))
        return worker.krites._runtime.worker

    return worker


def numbered(name, count):
    return [f"{name} {n}" for n in range(count)]


def test_a_batch_runs_on_the_calling_thread_up_to_its_limit(queue, worker, judge):
    threads, approve = set(), judge.decide
    judge.decide = lambda case: threads.add(threading.current_thread()) or approve(case)
    queue(*numbered("question", 5))
    batch = worker()
    assert [batch.work_off(0), batch.work_off(2), batch.work_off(), batch.work_off()] == [
        0,
        2,
        3,
        0,
    ]
    assert threads == {threading.current_thread()}


def test_a_batch_can_be_one_case(queue, worker, judge):
    queue("stronger", cosine=0.85)
    [key] = queue("mine", cosine=0.6)
    assert worker().work_off(key=key) == 1
    assert [case.question for case in judge.cases] == ["mine"]


def test_a_batch_stops_when_the_judge_is_down(queue, worker, judge):
    judge.decide = fail_with(ConnectionError())
    queue(*numbered("question", 5))
    assert worker().work_off() == 1


def test_ahead_of_the_day_only_better_cases_are_judged_and_the_rest_later(queue, worker, clock):
    clock.advance(DAY - clock.now % DAY)
    queue(*numbered("weak", 150), cosine=0.55)
    paced = worker(judge_calls_per_day=200)
    morning = paced.work_off(spread=True)
    assert 100 <= morning <= 105

    queue("strong", cosine=0.85)
    assert paced.work_off(spread=True) == 1
    queue("repeated", cosine=0.35, times=2)
    assert paced.work_off(spread=True) == 1
    assert {origin(queue.app.lookup(each)) for each in ("strong", "repeated")} == {"promoted"}

    clock.advance(DAY * 0.6)
    assert paced.work_off(spread=True) == 150 - morning


def test_a_small_limit_is_used_in_full_at_midnight(queue, worker, clock):
    clock.advance(DAY - clock.now % DAY)
    queue(*numbered("weak", 12), cosine=0.35)
    assert worker(judge_calls_per_day=10).work_off(spread=True) == 10


def test_drain_does_not_wait_for_the_days_pace(queue, worker, clock):
    clock.advance(DAY - clock.now % DAY)
    queue(*numbered("weak", 120), cosine=0.35)
    assert worker(background=True, judge_calls_per_day=200).drain(60, wait_for_retries=True)
    assert queue.app.stats().verdicts == 120


def test_first_askers_jump_the_queue_and_share_one_call(queue, worker, judge):
    queue("stronger", cosine=0.85)
    [key] = queue("mine", cosine=0.6)
    judge.hold()
    hurried = worker()
    first, second = hurried.hurry(key), hurried.hurry(key)
    assert hurried.under_way(key) is first
    assert not first.cancel()
    assert not second.done()
    judge.resume()
    second.result(30)
    assert origin(queue.app.lookup("mine")) == "promoted"
    assert [case.question for case in judge.cases] == ["mine"]
    assert hurried.hurry(key) is None


@pytest.mark.parametrize("error", [ConnectionError(), JudgeError("bad key", permanent=True)])
def test_a_failure_ends_the_wait_and_nobody_waits_for_a_judge_that_is_down(
    queue, worker, judge, clock, error
):
    judge.decide = fail_with(error)
    one, two = queue("one", "two")
    hurried = worker()
    assert hurried.hurry(one).result(30) is False
    clock.advance(60)
    assert hurried.hurry(two) is None


@pytest.mark.parametrize("limit", [{"judge_calls_per_day": 1}, {"judge_concurrency": 1}])
def test_nobody_waits_for_a_judge_that_is_busy_or_out_of_budget(queue, worker, judge, limit):
    judge.hold()
    one, two = queue("one", "two")
    hurried = worker(**limit)
    assert hurried.hurry(one)
    assert hurried.hurry(two) is None


def test_a_backlog_leaves_room_for_first_askers(queue, worker, judge):
    judge.hold()
    queue(*numbered("backlog", 6), cosine=0.85)
    keys = queue("one", "two", cosine=0.6)
    hurried = worker(background=True, first_ask="race")
    for _ in range(2):
        judge.wait_for_call()
    assert all(map(hurried.hurry, keys))


def test_closing_ends_the_wait(queue, worker, judge):
    judge.hold()
    [key] = queue("mine")
    verdict = worker().hurry(key)
    worker.krites.close(grace_seconds=0)
    assert verdict.done()


def test_the_default_limits_leave_room_for_a_burst_of_first_askers(make, judge, embedder, clock):
    backlog = make(judge=None, curated=[HONEY], policy=policy())
    for number in range(30):
        ask(backlog, embedder, f"earlier {number}", times=2)
    judge.hold()
    krites = make(policy=Policy(first_ask="wait", wait_seconds=0, max_error=None))
    for _ in range(8):
        judge.wait_for_call()
        clock.advance(0.06)
    for number in range(8):
        ask(krites, embedder, f"now {number}")
        judge.wait_for_call()
    assert [case.question for case in judge.cases[8:]] == [f"now {number}" for number in range(8)]
