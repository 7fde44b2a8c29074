"""Cases whose right verdict is known, made from an FAQ and from people's verdicts."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from krites_core.judging.review import Review
from krites_core.storage.records import PERSON
from krites_core.text import normalise
from krites_core.types import Case, Curated, Embedder

T = TypeVar("T")
Scored = tuple[Curated, float]

KINDS = {
    "person": "a person's verdict",
    "reworded": "a phrasing, hidden from its entry",
    "own question": "the question of an entry with no phrasings",
    "entry removed": "a question whose entry is left out",
    "other task": "a request to translate a question",
}
_TRANSLATOR = "Translate each message into Finnish. Do not answer it."


@dataclass(frozen=True, slots=True)
class KnownCase:
    """A case, and the id that a judge should pick or None. `kind` is a key of `KINDS`."""

    kind: str
    case: Case
    expected: str | None


def make_trials(
    entries: Sequence[Curated],
    verdicts: Iterable[Review],
    nearest: Callable[[str], Sequence[Scored]],
    embedder: Embedder,
    *,
    shortlist: int,
    seed: int,
) -> Iterator[KnownCase]:
    """Every trial, shuffled, with the kinds mixed so that any first few make a fair sample.

    `nearest` gives the entries nearest to a question, nearest first, with their similarity.
    """
    rng = random.Random(seed)

    def shuffled_wordings() -> Iterator[tuple[Curated, str]]:
        """One wording of each entry, then a second of each, so that large entries count no more."""
        texts = [
            [(entry, text) for text in (entry.question, *entry.phrasings)] for entry in entries
        ]
        for each in texts:
            rng.shuffle(each)
        rng.shuffle(texts)
        return _in_turn(map(iter, texts))

    def rivals(entry: Curated, text: str) -> list[Scored]:
        return [near for near in nearest(text) if not _also_answers(near[0], entry, text)]

    def with_entry(entry: Curated, text: str) -> list[Curated]:
        """The entry takes the place that its wordings earn, without any that was hidden."""
        asked, *wordings = embedder.embed([text, entry.question, *entry.phrasings])
        own = max(float(wording @ asked) for wording in wordings)
        shown = [(entry, own), *rivals(entry, text)][:shortlist]
        return [each for each, _ in sorted(shown, key=lambda near: -near[1])]

    def answerable() -> Iterator[KnownCase]:
        for entry, text in shuffled_wordings():
            if not entry.phrasings:
                yield KnownCase("own question", Case(text, with_entry(entry, text)), entry.id)
            elif normalise(text) != normalise(entry.question):
                yield KnownCase(
                    "reworded", Case(text, with_entry(_without(entry, text), text)), entry.id
                )

    def unanswerable() -> Iterator[KnownCase]:
        for number, (entry, text) in enumerate(shuffled_wordings(), 1):
            if others := [each for each, _ in rivals(entry, text)[:shortlist]]:
                yield KnownCase("entry removed", Case(text, others), None)
            if number % 8 == 4:
                asked = f"Translate this into Finnish: {text}"
                yield KnownCase("other task", Case(asked, with_entry(entry, text)), None)
            elif number % 8 == 0:
                yield KnownCase(
                    "other task", Case(text, with_entry(entry, text), _TRANSLATOR), None
                )

    def decided() -> Iterator[KnownCase]:
        for review in verdicts:
            # A verdict does not keep the system prompt that it was given under.
            if review.verdict is None or review.verdict.judge != PERSON or review.instructions:
                continue
            shown = [_without(entry, review.question) for entry, _ in review.candidates]
            if shown and review.verdict.match in (None, *(entry.id for entry in shown)):
                yield KnownCase("person", Case(review.question, shown), review.verdict.match)

    return _in_turn([answerable(), unanswerable(), decided()])


def _in_turn(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    rounds = itertools.zip_longest(*sources)
    return (item for items in rounds for item in items if item is not None)


def _also_answers(other: Curated, entry: Curated, text: str) -> bool:
    """The entry itself or a twin of it, which a judge would be right to pick."""
    wordings = map(normalise, (other.question, *other.phrasings))
    return other.id == entry.id or other.answer == entry.answer or normalise(text) in wordings


def _without(entry: Curated, text: str) -> Curated:
    kept = [each for each in entry.phrasings if normalise(each) != normalise(text)]
    return replace(entry, phrasings=tuple(kept))
