"""Turns a lookup's outcome into what the caller gets."""

import json

from krites_core.lookup.decide import Outcome
from krites_core.lookup.facts import Facts
from krites_core.storage.hit_ids import curated_hit_id, generated_hit_id
from krites_core.types import Hit


def hit_of(facts: Facts, outcome: Outcome) -> Hit | None:
    match, tenant = outcome.match, facts.asked.tenant
    if match and (entry := match.entry):
        hit_id = curated_hit_id(facts.keys, tenant, entry.id)
        return Hit(entry.answer, match.origin, match.similarity, entry.id, id=hit_id)
    if match and (row := match.row):
        data = json.loads(row.data) if row.data else None
        hit_id = generated_hit_id(row.asked.key)
        return Hit(row.answer, match.origin, match.similarity, data=data, id=hit_id)
    return None
