"""Runs a test's work in forked processes."""

import multiprocessing

import pytest

FORKS = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def in_children(count, work, exit_code=0):
    """What `work(number)` returns in each of `count` forked processes, all started together."""
    context = multiprocessing.get_context("fork")
    results, start = context.Queue(), context.Barrier(count)

    def child(number):
        start.wait(60)
        results.put(work(number))

    children = [context.Process(target=child, args=(n,), daemon=True) for n in range(count)]
    for process in children:
        process.start()
    for process in children:
        process.join(120)
    assert [process.exitcode for process in children] == [exit_code] * count
    return [] if exit_code else [results.get(timeout=30) for _ in children]
