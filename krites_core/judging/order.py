"""The order in which people see the waiting cases.

The queue ranks a miss by how likely its approval is, which puts near-twins side by side. A person
has time for few verdicts, so each should be on a question that speaks for many undecided others.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from krites_core.storage.records import FOR_PEOPLE, Asked, QueuedCase

COMPARED = 300
"""How many misses, the likeliest to be approved, are compared with each other and with verdicts."""

_READ = 1_500
_SPOT_CHECK_EVERY = 8


def for_people(
    cases: Iterable[QueuedCase], decided: Sequence[Asked], turn: int, *, shared: bool
) -> Iterator[QueuedCase]:
    """Urgent and repeated cases stay first. Then come the most telling, with some spot checks.

    cases: in the store's order. decided: the latest questions to have had a verdict.
    turn: rises by one with each verdict. shared: a verdict teaches every tenant.
    """
    rest = iter(cases)
    for case in rest:
        if case.why not in FOR_PEOPLE and case.asks == 1 and case.weight <= 1:
            rest = chain([case], rest)
            break
        yield case
    read = list(islice(rest, _READ))
    # These keep their order, or they would no longer be a random sample.
    checks = (case for case in read if case.why == "sample")
    misses = [case for case in read if case.why != "sample"]
    compared = [case for case in misses if case.asked.vector is not None][:COMPARED]
    keys = {case.asked.key for case in compared}
    others = (case for case in misses if case.asked.key not in keys)
    for case in chain(_most_telling(compared, decided, shared), others):
        turn += 1
        if turn % _SPOT_CHECK_EVERY == 0 and (check := next(checks, None)):
            turn += 1
            yield check
        yield case
    yield from chain(checks, rest)


def _most_telling(
    cases: Sequence[QueuedCase], decided: Sequence[Asked], shared: bool
) -> Iterator[QueuedCase]:
    """Each next case is the one that would bring the others nearest to a decided question."""
    if not cases:
        return
    questions = [case.asked for case in cases] + [at for at in decided if at.vector is not None]
    vectors = np.array([asked.vector for asked in questions], np.float32)
    # Dot products one by one: a matrix product would wake the BLAS threads.
    cosines = np.vecdot(vectors[:, None], vectors[: len(cases)])
    np.fill_diagonal(cosines, 0)
    usual = np.median(cosines[: len(cases)])
    if not shared:
        _, tenants = np.unique([asked.tenant for asked in questions], return_inverse=True)
        cosines[tenants[:, None] != tenants[: len(cases)]] = usual
    reached = cosines[len(cases) :].max(axis=0, initial=usual)
    left = list(range(len(cases)))
    while left:
        gains = np.maximum(cosines[left] - reached, 0).sum(axis=1)
        best = left.pop(int(gains.argmax()))
        reached = np.maximum(reached, cosines[best])
        reached[best] = np.inf
        yield cases[best]
