"""What the learner works out from the curated entries, and keeps until they change."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from krites_core.audiences import Viewer, labels, may_see, narrowness
from krites_core.language.detection import language_of_tag, languages_of
from krites_core.learning.kernel import Scale
from krites_core.storage.records import Drafted, answer_mark, draft_mark, topic, wordings
from krites_core.storage.store import Store
from krites_core.text import digest
from krites_core.types import Curated, Vector

_MOST_LISTINGS = 2_000
_WEIGHED_WORDINGS = 64
_SAMPLED_ENTRIES = 100


class Listing:
    """One version of a curated entry, with facts about it that are worked out when first needed."""

    def __init__(self, entry: Curated, drafted: Drafted | None, store: Store) -> None:
        self.entry, self.drafted, self._store = entry, drafted, store

    @cached_property
    def topic(self) -> str:
        return topic(self.entry)

    @cached_property
    def marks(self) -> frozenset[str]:
        """A verdict that has one of these was given on the entry as it is now."""
        return frozenset((self.topic, answer_mark(self.entry)))

    @cached_property
    def languages(self) -> frozenset[str]:
        return languages_of(self.entry)

    def _read(self, texts: dict[str, str]) -> tuple[list[str], list[Vector]]:
        vectors = self._store.wording_vectors(texts)
        return [texts[key] for key in vectors], [*vectors.values()]

    @cached_property
    def examples(self) -> tuple[list[str], Vector]:
        """Its drafts and readable wordings, or an even sample of many, and their vectors."""
        own = wordings(self.entry)
        step = math.ceil(len(own) / _WEIGHED_WORDINGS)
        texts, vectors = self._read(dict(islice(own.items(), 0, None, step)))
        if self.drafted and self.drafted.mark == draft_mark(self.entry):
            texts += self.drafted.phrasings
            vectors += list(self.drafted.vectors)
        return texts, np.array(vectors, np.float32)

    def around(self, nearest: str) -> tuple[list[str], Vector]:
        """The `examples`, and the `nearest` wording if the sample left it out."""
        texts, vectors = self.examples
        if len(self.entry.phrasings) < _WEIGHED_WORDINGS or nearest in texts:
            return texts, vectors
        more, rows = self._read({digest(nearest): nearest})
        return texts + more, np.array([*vectors, *rows], np.float32)


class Catalogue:
    """One thread calls `refresh`, and any may read. It has no lock: a race only repeats work."""

    def __init__(self, store: Store) -> None:
        self.scale = Scale()
        self._store = store
        self._generation: int | None = None
        self._listings: dict[str, Listing] = {}
        self._dates: list[float] = []
        self._sample: list[Curated] = []
        self._translations: Mapping[str, Sequence[str]] = {}
        self._drafts: Mapping[str, Drafted] = {}
        self._edition = 0

    def refresh(self) -> int:
        """Take in any edit or draft, and return the store's generation."""
        generation, drafts = self._store.generation(), self._store.drafts()
        has_news = generation != self._generation or drafts is not self._drafts
        self._drafts = drafts
        if generation != self._generation:
            entries = [entry for entry in self._store.all_curated() if not entry.draft]
            # Wordings that were stored while the embedder was down may have their vectors by now.
            self._listings = {}
            dated = (entry for entry in entries if entry.valid_from or entry.valid_until)
            self._dates = sorted(at for entry in dated for at in (entry.starts_at, entry.ends_at))
            self._translations = _translations(entries)
            step = len(entries) // _SAMPLED_ENTRIES + 1
            self._sample = [*{entry.question: entry for entry in entries[::step]}.values()]
        if has_news:
            self._edition += 1
            read = [at for at in map(self.listing, self._sample) if at.examples[0]]
            readers = [hash((labels(at.entry.audience), at.languages)) for at in read]
            self.scale = Scale.of([at.examples[1] for at in read], readers)
        self._generation = generation
        return generation

    def get(self, curated_id: str) -> Listing | None:
        entry = self._store.snapshot.get(curated_id)
        return self.listing(entry) if entry else None

    def listing(self, entry: Curated) -> Listing:
        listing, drafted = self._listings.get(entry.id), self._drafts.get(entry.id)
        if listing is None or listing.entry is not entry or listing.drafted is not drafted:
            if len(self._listings) >= _MOST_LISTINGS:
                self._listings = {}
            listing = self._listings[entry.id] = Listing(entry, drafted, self._store)
        return listing

    def translations(self, curated_id: str) -> list[Listing]:
        if curated_id not in self._translations:
            return []
        others = (at for at in self._translations[curated_id] if at != curated_id)
        return [listing for listing in map(self.get, others) if listing]

    def variant_for(self, listing: Listing, viewer: Viewer) -> Curated | None:
        """The entry that answers this one's question for `viewer`: itself, a variant, or none."""
        entry = listing.entry
        if (is_visible := may_see(entry, viewer)) and not viewer.audience:
            return entry
        other = self._store.snapshot.exact(listing.topic, viewer)
        if is_visible and not (other and narrowness(other) > narrowness(entry)):
            return entry
        return other

    def state(self, generation: int, now: float) -> tuple[int, ...] | None:
        """Changes with an edit or a draft, and as an entry starts or ends. None if it is behind."""
        if generation != self._generation:
            return None
        return generation, self._edition, bisect_right(self._dates, now)


def _translations(entries: Sequence[Curated]) -> dict[str, list[str]]:
    """By id, all the ids of an entry that has translations, such as "501" and "501@de"."""
    groups = defaultdict(list)
    for entry in entries:
        name, mark, tag = entry.id.rpartition("@")
        groups[name if mark and language_of_tag(tag) else entry.id].append(entry.id)
    return {at: group for group in groups.values() if len(group) > 1 for at in group}
