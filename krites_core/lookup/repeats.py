"""Remembers that the static tier had nothing for a question, so that its repeats skip the search.

Only "nothing" is remembered. So the worst that an old note can do is to serve the model's own
answer for up to an hour longer, where the learner would by now offer a curated one.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from krites_core.learning import Prediction
from krites_core.storage.records import Neighbour

_QUESTIONS = 1_024


class Nothing(NamedTuple):
    """What was found, and the learner's `state` at the time."""

    state: Hashable
    nearest: Sequence[Neighbour]
    prediction: Prediction


class Repeats:
    """Keeps the questions used lately. It has no lock: a race only repeats a search."""

    def __init__(self) -> None:
        self._newer: dict[str, Nothing] = {}
        self._older: dict[str, Nothing] = {}

    def get(self, key: str, state: Hashable) -> Nothing | None:
        known = self._newer.get(key) or self._older.get(key)
        if known is None or known.state != state:
            return None
        self.put(key, known)
        return known

    def put(self, key: str, found: Nothing) -> None:
        if len(self._newer) >= _QUESTIONS:
            self._older, self._newer = self._newer, {}
        self._newer[key] = found
