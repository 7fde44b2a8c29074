"""The same number of wordings, spread over many entries or gathered in a few."""

import gc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.faults.rig import POLICY, cache, expect, near, site
from krites_core import Curated

WORDINGS = 10_000
_PER_ENTRY = (1, 130, 1_000)
_LOOKUPS = 200
_GROWTH_ALLOWED = 3


def _entry(number: int, wordings: int) -> Curated:
    topic = f"how do i set up plan {number}"
    phrasings = [near(topic, 0.8, way) for way in range(wordings - 1)]
    return Curated(topic, f"answer {number}", phrasings=phrasings)


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    costs: dict[str, list[float]] = {}
    policy = replace(POLICY, guard=True)
    for wordings in _PER_ENTRY:
        faq = [_entry(number, wordings) for number in range(WORDINGS // wordings)]
        asked = [(n, faq[n % len(faq)]) for n in range(_LOOKUPS)]
        own = [(entry.question, *entry.phrasings)[n % wordings] for n, entry in asked]
        questions = {
            "exact": own,
            "similar": [question.capitalize() for question in own],
            "near miss": [near(entry.question, 0.7, n) for n, entry in asked],
        }
        with (
            site(kind, folder / str(wordings)) as at,
            cache(at.store, curated=faq, policy=policy) as krites,
        ):
            for name, texts in questions.items():
                # The set-up leaves a full collection due, which costs more than all these lookups.
                gc.collect()
                start = at.cpu_seconds()
                hits = [krites.lookup(text) for text in texts]
                costs.setdefault(name, []).append((at.cpu_seconds() - start) / _LOOKUPS * 1e3)
                for hit, (_, entry) in zip(hits, asked, strict=True):
                    right = hit.curated_id == entry.id if hit else name == "near miss"
                    expect(right, f"each {name} question to get its entry")
            expect(not krites.stats().faults, "no faults")
    yield f"CPU ms a lookup, at {', '.join(f'{n:,}' for n in _PER_ENTRY)} wordings an entry:"
    for name, values in costs.items():
        yield f"{name}: " + ", ".join(f"{value:.2f}" for value in values)
    similar = ", ".join(f"{value:.1f}" for value in costs["similar"])
    yield f"a similar hit: {similar} CPU ms"
    for name, (first, *others) in costs.items():
        expect(max(others) <= first * _GROWTH_ALLOWED, f"the cost of {name} lookups to stay flat")
