"""Reads of the static tier, the same for every store.

A store proposes entries, by a wording or a vector. Each proposal is checked here against the entry
as it is now, so one that is out of date can cause a miss but never a wrong hit. Nearly every
request reads the static tier, so decoded entries are kept until the generation changes.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from krites_core.audiences import Labels, Viewer, may_see, precedence
from krites_core.storage.records import Neighbour
from krites_core.stores import rows
from krites_core.stores.base import OnFault, batches
from krites_core.stores.shelves import EVERY_ENTRY, OPEN, Shapes
from krites_core.text import digest, normalise
from krites_core.types import Curated, Page, Vector, Version

_KEPT_CHARS = 8_000_000
_OVERHEAD_CHARS = 200
_KEPT_PER_READ = 64


class Proposal(NamedTuple):
    """An entry's nearest wording. `written` is higher for an entry that was written later."""

    curated_id: str
    wording: str
    cosine: float
    written: int


class _Decoded:
    def __init__(self, entry: Curated) -> None:
        self.entry = entry
        self.wordings = frozenset(map(normalise, (entry.question, *entry.phrasings)))

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(digest, self.wordings))


@dataclass(slots=True)
class _Kept:
    generation: int | None = None
    chars: int = 0
    entries: dict[str, _Decoded] = field(default_factory=dict)


class StaticReads(ABC):
    _on_fault: OnFault
    _kept = _Kept()

    @abstractmethod
    def generation(self) -> int: ...

    @abstractmethod
    def _read_curated(self, ids: Collection[str]) -> Iterable[Curated]:
        """Those of `ids` that exist, from the record."""

    @abstractmethod
    def _shapes(self, generation: int) -> Shapes:
        """The shapes in use."""

    @abstractmethod
    def _holders(self, generation: int, key: str, shelves: Sequence[str]) -> Sequence[str]:
        """The ids on these shelves that have a wording, the one written last first."""

    @abstractmethod
    def _propose(
        self, generation: int, shelf: str, vector: Vector, count: int
    ) -> tuple[Sequence[Proposal], bool]:
        """The nearest `count` entries on a shelf, and whether it may hold more."""

    @abstractmethod
    def _ids(self, *, retired: bool) -> list[str]:
        """Current entries in the order first written, or retired ones, the latest first."""

    @abstractmethod
    def _latest_versions(self, ids: Sequence[str]) -> Iterable[rows.Row]:
        """The row of each entry's latest version, in the order given."""

    def curated(self, ids: Collection[str]) -> dict[str, Curated]:
        if len(ids) > _KEPT_PER_READ:
            return {entry.id: entry for entry in self._read_curated(ids)}
        return {at: one.entry for at, one in self._decoded(self.generation(), ids).items()}

    def nearest_curated(
        self, vector: Vector, count: int, viewer: Viewer | None = None
    ) -> list[Neighbour]:
        generation = self.generation()
        shelves = self._shelves(generation, viewer.audience) if viewer else EVERY_ENTRY
        found = {
            near.entry.id: (precedence(near.entry, near.similarity), -written, near)
            for shelf in shelves
            for near, written in self._visible(generation, shelf, vector, count, viewer)
        }
        return [ranked[2] for ranked in sorted(found.values(), key=lambda at: at[:2])[:count]]

    def _visible(
        self, generation: int, shelf: str, vector: Vector, count: int, viewer: Viewer | None
    ) -> list[tuple[Neighbour, int]]:
        """Looks further while entries that are out of date fill the results."""
        reach = count
        while True:
            proposals, more = self._propose(generation, shelf, vector, reach)
            entries = self._decoded(generation, [near.curated_id for near in proposals])
            visible = [
                (Neighbour(one.entry, near.wording, near.cosine), near.written)
                for near in proposals
                if (one := entries.get(near.curated_id))
                and near.wording in one.wordings
                and (viewer is None or may_see(one.entry, viewer))
            ]
            if len(visible) >= count or not more:
                return visible
            reach *= 4

    def _exact(self, generation: int, key: str, viewer: Viewer) -> Curated | None:
        ids = self._holders(generation, key, self._shelves(generation, viewer.audience))
        entries = self._decoded(generation, ids)
        visible = (
            one.entry
            for at in ids
            if (one := entries.get(at)) and key in one.keys and may_see(one.entry, viewer)
        )
        return min(visible, key=lambda entry: precedence(entry, 1.0), default=None)

    def _shelves(self, generation: int, audience: Labels) -> Sequence[str]:
        return self._shapes(generation).shelves_for(audience) if audience else (OPEN,)

    def _decoded(self, generation: int, ids: Collection[str]) -> dict[str, _Decoded]:
        kept = self._kept
        if kept.generation != generation or kept.chars > _KEPT_CHARS:
            # Replaced rather than cleared, which is safe for threads that are reading it.
            self._kept = kept = _Kept(generation)
        if missing := [at for at in ids if at not in kept.entries]:
            for entry in self._read_curated(missing):
                kept.entries[entry.id] = one = _Decoded(entry)
                texts = (entry.answer, *one.wordings)
                kept.chars += sum(map(len, texts)) + _OVERHEAD_CHARS * len(texts)
        return {at: kept.entries[at] for at in ids if at in kept.entries}

    def search_curated(self, text: str, *, retired: bool, offset: int, limit: int) -> Page[Version]:
        ids, total = self._matching(text.casefold(), retired, offset, limit)
        return Page(rows.sound(self._latest_versions(ids), rows.version, self._on_fault), total)

    def _matching(self, text: str, retired: bool, offset: int, limit: int) -> tuple[list[str], int]:
        """A page of the ids whose `folded` text holds `text`, and how many there are."""
        ids = self._ids(retired=retired)
        if text:
            ids = [at for at, found in self._folded_texts(ids) if text in found]
        return ids[offset : offset + limit], len(ids)

    def _folded_texts(self, ids: Sequence[str]) -> list[tuple[str, str]]:
        versions = (row for batch in batches(ids) for row in self._latest_versions(batch))
        return rows.sound(versions, lambda row: (row["id"], folded(row)), self._on_fault)


def folded(row: rows.Row) -> str:
    """All the text of an entry's row, in one case."""
    texts = (row["id"], row["question"], row["answer"], *json.loads(row["phrasings"]))
    return "\x1f".join(texts).casefold()
