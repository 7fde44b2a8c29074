"""A judge's check of a system prompt does not outrank what people said of the answer."""

import pytest

from krites_core import Curated, Request
from tests.core.faq import HONEY, LOOSE, origin, policy

VET = "You are the assistant of a vet's practice. Answer briefly."
OTHERS = [Curated(f"What does treatment {n} cost?", f"{n} euros.") for n in range(8)]


@pytest.mark.parametrize("by_person", [False, True])
def test_a_checked_match_can_still_be_stopped(make, embedder, judge, by_person):
    embedder.place(LOOSE, near=HONEY.question, cosine=0.7)
    krites = make(curated=[HONEY, *OTHERS], policy=policy(max_error=None))
    for entry in OTHERS:
        krites.begin(Request(entry.question, system_prompt=VET), wait=False)
        assert krites.drain(30)

    def ask():
        hit = krites.begin(Request(LOOSE, system_prompt=VET), wait=False)
        assert krites.drain(30)
        return hit

    assert ask() is None
    first = ask()
    for _ in range(200):
        if (judge.cases[-1].question, judge.cases[-1].instructions) != (LOOSE, VET):
            ask()
    assert (judge.cases[-1].instructions, origin(first)) == (VET, "promoted")
    if by_person:
        krites.decide(first.id, None)
    else:
        krites.feedback(first.id, helpful=False)
    assert ask() is None
