"""Mining a cache's own traffic, with the vectors and the index that its store already has."""

from krites_core.curation import mining
from krites_core.curation.catalog import Progress
from krites_core.search.embedding import Embedding
from krites_core.storage.records import Neighbour, wordings
from krites_core.storage.store import Store
from krites_core.types import Vector

_NEIGHBOURS = 5


def find(
    store: Store, embedding: Embedding, now: float, goal: mining.Goal, progress: Progress | None
) -> mining.Mined:
    """Proposals from the questions that a model answered, or that still wait for a verdict."""
    tallies, promoted, answered = mining.Tallies(), set(), set()
    for entry in store.all_entries(now):
        asked = entry.asked
        if entry.curated_id is None:
            tallies.add(asked.question, entry.answer, entry.asks, asked.vector)
            answered.add((asked.tenant, asked.question))
        else:
            promoted.add(asked.question)
    for case in store.all_queued():
        asked = case.asked
        missed = case.why == "near miss" and case.audits is None
        if missed and (asked.tenant, asked.question) not in answered:
            tallies.add(asked.question, None, case.asks, asked.vector)
    for question in promoted:
        tallies.drop(question)
    current = (entry for entry in store.all_curated() if now < entry.ends_at)
    known = {text for entry in current for text in wordings(entry).values()}

    def nearest(vector: Vector) -> list[Neighbour]:
        found = store.nearest_curated(vector, _NEIGHBOURS)
        return [near for near in found if now < near.entry.ends_at]

    return mining.propose(tallies, embedding, known, nearest, goal, progress, all_missed=True)
