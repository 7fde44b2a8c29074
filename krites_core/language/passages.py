"""Tells a sentence that was put among retrieved passages from one that belongs to them.

It goes by where a sentence turns up, in all requests, so it needs no list of words and works in
any language. A passage comes whole, with each sentence after the same one every time.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from krites_core.language.sentences import Sentence

_MOST_REMEMBERED = 50_000


@dataclass(slots=True)
class Habit:
    """How a sentence has turned up so far."""

    recurs: bool = False
    approved: bool = False  # it was in a prompt that a verdict approved
    added: bool = False  # it first came as the only new sentence of a prompt
    drifts: bool = False  # it has followed different sentences within a line
    follows: int | None = None


class Passages:
    """Holds hashes. Threads may race, which at worst loses one sighting."""

    def __init__(self) -> None:
        self._recent: dict[int, Habit] = {}
        self._older: dict[int, Habit] = {}

    def meet(self, family: Hashable, prompt: Sequence[Sentence]) -> None:
        """Takes note of a request's prompt."""
        new = {at.frame for at in prompt if self._known(family, at.frame) is None}
        previous = None
        for sentence in prompt:
            habit = self._kept(family, sentence.frame)
            if sentence.frame in new:
                habit.added = len(new) == 1
            else:
                habit.recurs = True
            if not sentence.opens_line:
                habit.drifts |= habit.follows not in (None, previous)
                habit.follows = previous
            previous = sentence.frame

    def approve(self, family: Hashable, prompt: Sequence[Sentence]) -> None:
        for sentence in prompt:
            self._kept(family, sentence.frame).approved = True

    def habit(self, family: Hashable, frame: int) -> Habit:
        return self._known(family, frame) or Habit()

    def _known(self, family: Hashable, frame: int) -> Habit | None:
        key = hash((family, frame))
        return self._recent.get(key) or self._older.get(key)

    def _kept(self, family: Hashable, frame: int) -> Habit:
        habit = self.habit(family, frame)
        if len(self._recent) >= _MOST_REMEMBERED:
            self._older, self._recent = self._recent, {}
        self._recent[hash((family, frame))] = habit
        return habit
