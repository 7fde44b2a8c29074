"""What the learner knows of the static tier: its entries and their wordings' vectors."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from krites_core.audiences import Viewer, may_see
from krites_core.learning.forecast import words_of
from krites_core.learning.kernel import sharpness_for
from krites_core.learning.variants import Variants, variants_by_id
from krites_core.storage.records import answer_mark, topic, wordings
from krites_core.storage.store import Store
from krites_core.types import Curated, Vector

SLICE_ENTRIES = 2_000

_MAX_FLOATS = 20_000 * 384
_WEIGHED_WORDINGS = 64
_SAMPLED_ENTRIES = 100


class Listing:
    """One version of a curated entry, with facts about it that are worked out when first needed."""

    def __init__(self, entry: Curated) -> None:
        self.entry = entry

    @cached_property
    def marks(self) -> frozenset[str]:
        """A verdict that has one of these was given on the entry as it is now."""
        return frozenset((topic(self.entry), answer_mark(self.entry)))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(words_of(" ".join((self.entry.question, *self.entry.phrasings))))


class Wordings(NamedTuple):
    """Those wordings of a listing that the embedder can read, and their vectors.

    whole: none lacked a vector.
    """

    listing: Listing
    texts: list[str]
    vectors: Vector
    places: dict[str, int]
    whole: bool

    def around(self, nearest: str) -> tuple[list[str], Vector]:
        """All of them or, for an entry with very many, an even sample and the `nearest`."""
        if len(self.texts) <= _WEIGHED_WORDINGS:
            return self.texts, self.vectors
        sample = range(0, len(self.texts), -(-len(self.texts) // _WEIGHED_WORDINGS))
        place = self.places.get(nearest, 0)
        kept = [*sample] if place in sample else [*sample, place]
        return [self.texts[at] for at in kept], self.vectors.take(kept, axis=0)


class _Reading(NamedTuple):
    """A pass over the entries that is under way."""

    generation: int
    rest: Iterator[Curated]
    listings: dict[str, Listing]


class Catalogue:
    """One thread calls `refresh`, and any may read. It has no lock: a race only repeats a read."""

    def __init__(self, store: Store) -> None:
        self.sharpness: float | None = None
        self._store = store
        self._generation: int | None = None
        self._reading: _Reading | None = None
        self._listings: dict[str, Listing] = {}
        self._variants: dict[str, Variants] = {}
        self._dates: list[float] = []
        self._wordings: dict[str, Wordings] = {}
        self._floats = 0

    def refresh(self) -> int | None:
        """Read the entries again if any has changed. After the first time, a slice at each call.

        Returns the last generation that has been read whole.
        """
        reading, self._reading = self._reading, None
        if reading is None:
            generation = self._store.generation()
            if generation == self._generation:
                return generation
            reading = _Reading(generation, self._store.all_curated(), {})
        limit = None if self._generation is None else SLICE_ENTRIES
        read = list(islice(reading.rest, limit))
        reading.listings.update((entry.id, self._known(entry) or Listing(entry)) for entry in read)
        if len(read) == limit:
            self._reading = reading
            return self._generation
        entries = [listing.entry for listing in reading.listings.values()]
        self._listings, self._variants = reading.listings, variants_by_id(entries)
        dates = {at for entry in entries for at in (entry.starts_at, entry.ends_at)}
        self._dates = sorted(filter(math.isfinite, dates))
        # Wordings that were stored while the embedder was down may have their vectors by now.
        self._wordings = {at: read for at, read in self._wordings.copy().items() if read.whole}
        sample = [self.wordings(self.listing(entry)) for entry in _sample(entries)]
        self.sharpness = sharpness_for([read.vectors for read in sample if read.texts])
        self._generation = reading.generation
        return self._generation

    def get(self, curated_id: str) -> Listing | None:
        return self._listings.get(curated_id)

    def listing(self, entry: Curated) -> Listing:
        """The listing of this very version, which may be newer than the last `refresh`."""
        if (listing := self._known(entry)) is None:
            listing = self._listings[entry.id] = Listing(entry)
        return listing

    def _known(self, entry: Curated) -> Listing | None:
        known = self._listings.get(entry.id)
        return known if known and (known.entry is entry or known.entry == entry) else None

    def variant_for(self, entry: Curated, viewer: Viewer) -> Curated | None:
        """The entry that answers this one's question for `viewer`: itself, a variant, or none."""
        if variants := self._variants.get(entry.id):
            return variants.best(entry, viewer)
        return entry if may_see(entry, viewer) else None

    def dates_passed(self, generation: int, now: float) -> int | None:
        """How many starts and ends of entries have come, or None if `generation` is unread."""
        return bisect_right(self._dates, now) if generation == self._generation else None

    def wordings(self, listing: Listing) -> Wordings:
        """Reads the store unless they were needed lately."""
        known = self._wordings.get(listing.entry.id)
        if known and known.listing is listing:
            return known
        texts = wordings(listing.entry)
        vectors = self._store.wording_vectors(texts)
        keys = [key for key in texts if key in vectors]
        rows = np.array([vectors[key] for key in keys], np.float32)
        if self._floats > _MAX_FLOATS:
            self._wordings, self._floats = {}, 0
        places = {texts[key]: place for place, key in enumerate(keys)}
        read = Wordings(listing, [*places], rows, places, len(keys) == len(texts))
        self._wordings[listing.entry.id] = read
        self._floats += rows.size
        return read


def _sample(entries: Iterable[Curated]) -> list[Curated]:
    """Published entries with different questions, those with phrasings first."""
    sample: dict[str, Curated] = {}
    for entry in sorted(entries, key=lambda entry: not entry.phrasings):
        if len(sample) == _SAMPLED_ENTRIES:
            break
        if not entry.draft:
            sample.setdefault(topic(entry), entry)
    return list(sample.values())
