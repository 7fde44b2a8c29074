"""Files curated entries by audience, so that a request searches only those meant for it.

A shelf holds the entries for one combination of values, such as locale=de with plan=pro. An entry
is on a shelf for each combination that it allows. Its shape is the keys that those shelves name.
A request looks on one shelf for each shape in use, however many audiences there are.

Shelves only narrow a search: `audiences.may_see` has the last word.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from krites_core.audiences import Labels, as_audience, labels
from krites_core.text import digest
from krites_core.types import Curated

OPEN = ""
"""The shelf that every request looks on."""
RESTRICTED = "*"
"""The shelf of all the entries that are not on `OPEN`, drafts too. No request looks on it."""
EVERY_ENTRY = (OPEN, RESTRICTED)

# Each shelf holds a copy of the entry's vectors, so a key that would need more is not filed by.
_MAX_SHELVES = 32


def filing(entry: Curated) -> tuple[str, list[str]]:
    """An entry's shape, which is JSON or "" for none, and its shelves."""
    if entry.draft:
        return "", [RESTRICTED]
    values, count = as_audience(labels(entry.audience)), 1
    keys = []
    for key in sorted(values, key=lambda key: len(values[key])):
        if (count := count * len(values[key])) <= _MAX_SHELVES:
            keys.append(key)
    if not keys:
        return "", [OPEN]
    keys.sort()
    return json.dumps(keys), [RESTRICTED, *_shelves(keys, values)]


class Shapes:
    """The shapes in use."""

    def __init__(self, shapes: Iterable[str]) -> None:
        self._by_first_key: dict[str, list[list[str]]] = {}
        for keys in map(json.loads, filter(None, shapes)):
            self._by_first_key.setdefault(keys[0], []).append(keys)

    def shelves_for(self, audience: Labels) -> tuple[str, ...]:
        """Where the entries that `audience` may see are."""
        values, shelves = as_audience(audience), [OPEN]
        for first in values:
            for keys in self._by_first_key.get(first, ()):
                count = 1
                for key in keys:
                    count *= len(values.get(key, ()))
                if count > _MAX_SHELVES**2:
                    return EVERY_ENTRY
                shelves += _shelves(keys, values) if count else []
        return tuple(shelves)


def _shelves(keys: Sequence[str], values: Mapping[str, Sequence[str]]) -> list[str]:
    return [digest(*keys, *chosen) for chosen in product(*(values[key] for key in keys))]
