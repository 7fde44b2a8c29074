"""Changes to the static tier, and what they mean for the pointers into it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from krites_core import rules
from krites_core.curation.conflicts import Conflict, find_conflicts
from krites_core.errors import ConfigError
from krites_core.records import QueuedCase, wordings
from krites_core.serving.embedding import Embedding
from krites_core.stores.base import Store
from krites_core.types import Curated, Vector

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""

_BATCH = 256


@dataclass(frozen=True, slots=True)
class Changes:
    """The ids that an import added, changed, left as they were, and retired.

    `conflicts` is empty unless the import was asked to compare.
    """

    added: list[str]
    changed: list[str]
    unchanged: list[str]
    retired: list[str]
    conflicts: list[Conflict] = field(default_factory=list)


@dataclass(frozen=True)
class Catalog:
    store: Store
    embedding: Embedding
    submit: Callable[[QueuedCase], None]
    clock: Callable[[], float]

    def sync(
        self,
        entries: Iterable[Curated],
        *,
        retire_missing: bool = False,
        dry_run: bool = False,
        compare: bool = False,
        progress: Progress | None = None,
    ) -> Changes:
        wanted = by_id(entries)
        stored = self.store.curated(wanted)
        everything = self.store.all_curated() if retire_missing or compare else ()
        others = [entry for entry in everything if entry.id not in wanted]
        changes = Changes(
            added=[at for at in wanted if at not in stored],
            changed=[at for at in wanted if at in stored and stored[at] != wanted[at]],
            unchanged=[at for at in wanted if stored.get(at) == wanted[at]],
            retired=[entry.id for entry in others] if retire_missing else [],
        )
        written = [entry for at, entry in wanted.items() if stored.get(at) != entry]
        if compare:
            tier = [*([] if retire_missing else others), *wanted.values()]
            vectors = self._vectors(tier, progress)
            changes.conflicts.extend(find_conflicts(tier, vectors, among=wanted))
        else:
            vectors = {} if dry_run else self._vectors(written, progress)
        if not dry_run and (written or changes.retired):
            self.store.write_curated(written, vectors, changes.retired)
            self._review_pointers([*changes.changed, *changes.retired])
        return changes

    def retire(self, curated_id: str) -> None:
        self.store.write_curated([], {}, [curated_id])
        self._review_pointers([curated_id])

    def _vectors(self, entries: Sequence[Curated], progress: Progress | None) -> dict[str, Vector]:
        """By wording key. A wording that the store already has is not embedded again."""
        texts = {key: text for entry in entries for key, text in wordings(entry).items()}
        vectors = self.store.wording_vectors(texts) if texts else {}
        missing = [key for key in texts if key not in vectors]
        for start in range(0, len(missing), _BATCH):
            keys = missing[start : start + _BATCH]
            embedded = zip(keys, self.embedding.of_many([texts[key] for key in keys]), strict=True)
            vectors.update((key, vector) for key, vector in embedded if vector is not None)
            if progress:
                progress(start + len(keys), len(missing))
        return vectors

    def _review_pointers(self, curated_ids: Collection[str]) -> None:
        """End the pointers that no longer lead anywhere, and have the judge look again.

        A lookup makes the same checks, so a crash before this step serves nothing stale.
        """
        pointers = self.store.pointers_to(curated_ids) if curated_ids else []
        entries, dead = self.store.curated({pointer.curated_id or "" for pointer in pointers}), []
        for pointer in pointers:
            entry = entries.get(pointer.curated_id or "")
            if entry is None or not rules.leads_to(pointer, entry):
                dead.append(pointer.asked.key)
            if entry and not rules.approves(self.store.verdict(pointer.asked.key), entry):
                weight = rules.weight(1.0)
                self.submit(QueuedCase(pointer.asked, weight, self.clock(), asks=pointer.asks))
        if dead:
            self.store.remove_entries(dead)


def by_id(entries: Iterable[Curated]) -> dict[str, Curated]:
    """Of several entries with one id, the last stands, as it would in separate calls."""
    found = {}
    for entry in entries:
        if not isinstance(entry, Curated):
            raise ConfigError(f"expected Curated(question, answer), got {type(entry).__name__}")
        found[entry.id] = entry
    return found
