"""Writes curated entries, and ends or rechecks the pointers into them.

A write that builds on what is stored names the version that it read. If another process has saved
one since, the store refuses it: an import then starts again, and a person's edit is handed back.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from krites_core.curation.changes import Changes, earlier_ids, plan, with_phrasings
from krites_core.curation.conflicts import find_conflicts
from krites_core.curation.faq import Faq
from krites_core.curation.files.table import listing
from krites_core.errors import ConfigError, StaleEditError, UnavailableError
from krites_core.monitoring.monitor import log
from krites_core.search.embedding import Embedding
from krites_core.storage import verdicts
from krites_core.storage.records import QueuedCase, applied_key, wordings
from krites_core.storage.store import Store
from krites_core.types import Curated, Vector, Version

T = TypeVar("T")
Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""

_BATCH = 256
_ATTEMPTS = 5
_AT_START = "curated="
_NO_VECTORS = " without vectors"


@dataclass(frozen=True)
class Catalog:
    store: Store
    embedding: Embedding | None
    """With None, a new wording gets no vector."""
    submit: Callable[[QueuedCase], object]
    clock: Callable[[], float]

    def sync(
        self,
        entries: Iterable[Curated],
        *,
        retire_missing: bool = False,
        dry_run: bool = False,
        compare: bool = False,
        progress: Progress | None = None,
        source: str = "",
        applied: Collection[str] = (),
    ) -> Changes:
        faq = as_faq(entries)
        if retire_missing and faq.proposals:
            raise ConfigError(
                f"{faq.source} holds proposals, so --retire-missing would retire all your other"
                " entries"
            )
        vectors: dict[str, Vector] = {}

        def attempt() -> Changes:
            stored = self.store.curated([*(entry.id for entry in faq.entries), *faq.additions])
            wanted, changes = plan(faq, stored)
            everything = self.store.all_curated() if retire_missing or compare else ()
            others = [entry for entry in everything if entry.id not in wanted]
            changes.retired.extend(entry.id for entry in others if retire_missing)
            if not retire_missing:
                changes.duplicates.extend(self._duplicates(wanted, changes.added))
            written = [entry for at, entry in wanted.items() if stored.get(at) != entry]
            if compare:
                tier = [*([] if retire_missing else others), *wanted.values()]
                self._embed(tier, vectors, progress)
                changes.conflicts.extend(find_conflicts(tier, vectors, among=wanted))
            if not dry_run and (written or changes.retired or applied):
                self._embed(written, vectors, progress)
                builds = changes.changed if faq.lacks or faq.additions or applied else ()
                bases = {at: self._base(stored[at]) for at in builds}
                self._write(written, vectors, changes.retired, source or faq.source, bases, applied)
                self._review_pointers([*changes.changed, *changes.retired])
            return changes

        return _until_fresh(attempt)

    def _duplicates(self, wanted: Mapping[str, Curated], added: Sequence[str]) -> list[str]:
        """A file that gains ids or audiences leaves its earlier entries behind, for everyone."""
        answers = earlier_ids(wanted[at] for at in added)
        ids = [at for at in answers if at not in wanted]
        found = self.store.curated(ids) if ids else {}
        return [at for at in ids if at in found and found[at].answer in answers[at]]

    def apply_once(
        self, entries: Iterable[Curated], progress: Progress | None = None
    ) -> dict[str, str]:
        """Write the entries that `curated=` has never given before in this form.

        So neither a restart nor an older release of the app undoes an owner's edits. While the
        embedder is down they are written without vectors, and are matched exactly. Returns the id
        of each entry that waits for `add_vectors`, by its applied key.
        """
        faq = as_faq(entries)
        if faq.additions:
            raise ConfigError(f"{faq.source} adds phrasings to other entries; use `krites import`")
        keys = {applied_key(entry): entry for entry in faq.entries}
        done = self.store.applied(keys)
        marked = self.store.applied([key + _NO_VECTORS for key in keys if key not in done])
        waiting = {key.removesuffix(_NO_VECTORS) for key in marked}
        done |= waiting
        if new := {key: entry for key, entry in keys.items() if key not in done}:
            fresh, source = replace(faq, entries=list(new.values())), _AT_START + faq.source
            try:
                changes = self.sync(fresh, progress=progress, source=source, applied=new)
            except UnavailableError:
                changes = replace(self, embedding=None).sync(
                    fresh, source=source, applied=[key + _NO_VECTORS for key in new]
                )
                waiting.update(new)
            given = {entry.id for entry in faq.entries}
            if ids := [at for at in changes.duplicates if at not in given]:
                log.warning(
                    "Krites still serves %s, which curated= now gives under other ids. Retire them"
                    " with `krites import --retire-missing`",
                    listing(ids, 5),
                )
        self._warn_of_reverts(replace(faq, entries=[keys[key] for key in done]))
        return {key: entry.id for key, entry in keys.items() if key in waiting}

    def add_vectors(self, waiting: Mapping[str, str], progress: Progress | None = None) -> None:
        """Embed what `apply_once` left waiting, as it stands now, and keep any edits since."""
        vectors: dict[str, Vector] = {}

        def attempt() -> None:
            stored = self.store.curated(waiting.values())
            entries = [stored[at] for at in waiting.values() if at in stored]
            self._embed(entries, vectors, progress)
            bases = {entry.id: self._base(entry) for entry in entries}
            self._write(entries, vectors, (), _AT_START, bases, waiting)

        _until_fresh(attempt)

    def _warn_of_reverts(self, faq: Faq) -> None:
        """Undoing a change in the file looks just like an older release, so it is not applied."""
        stored = self.store.curated([entry.id for entry in faq.entries])
        differing = [
            each.id
            for each in faq.entries
            if each.id in stored and faq.over(stored[each.id], each) != stored[each.id]
        ]
        latest = filter(None, map(self._latest, differing))
        if ids := [each.entry.id for each in latest if each.source.startswith(_AT_START)]:
            log.warning(
                "Krites did not apply %s from curated=, since it has applied later versions. To go"
                " back on purpose, use `krites import` or `krites restore`",
                listing(ids, 5),
            )

    def edit(self, entry: Curated, base: int | None, source: str) -> Version:
        [entry] = as_faq([entry]).entries
        latest = self._latest(entry.id)
        if base is None and latest and not latest.retired:
            raise StaleEditError(
                f"there is already an entry with the id {entry.id!r}; edit that one, or give this"
                " one another id"
            )
        self._check(entry.id, latest, base)
        return self._save(entry, latest, source)

    def restore(self, curated_id: str, number: int, base: int | None, source: str) -> Version:
        versions = self.store.versions(curated_id)
        if not versions:
            raise ConfigError(f"there is no entry with the id {curated_id!r}")
        found = next((each for each in versions if each.number == number), None)
        if found is None:
            raise ConfigError(
                f"entry {curated_id!r} has no version {number}; it keeps versions"
                f" {versions[-1].number} to {versions[0].number}"
            )
        self._check(curated_id, versions[0], base)
        return self._save(found.entry, versions[0], source)

    def add_phrasings(self, curated_id: str, phrasings: Sequence[str], source: str) -> Version:
        if isinstance(phrasings, str):
            raise ConfigError("phrasings is one string; pass a list of them")

        def attempt() -> Version:
            latest = self._latest(curated_id)
            if latest is None or latest.retired:
                raise ConfigError(f"there is no entry with the id {curated_id!r}")
            return self._save(with_phrasings(latest.entry, phrasings), latest, source)

        return _until_fresh(attempt)

    def retire(self, curated_id: str, base: int | None = None, source: str = "") -> Version | None:
        self._check(curated_id, self._latest(curated_id), base)
        self._write([], {}, [curated_id], source, {} if base is None else {curated_id: base})
        self._review_pointers([curated_id])
        return self._latest(curated_id)

    def _latest(self, curated_id: str) -> Version | None:
        return next(iter(self.store.versions(curated_id)), None)

    def _base(self, entry: Curated) -> int:
        """The number of the version that `entry` was read from, if that is still the latest."""
        latest = self._latest(entry.id)
        if latest and (latest.retired or latest.entry != entry):
            raise StaleEditError(f"entry {entry.id!r} keeps changing; try again")
        return latest.number if latest else 0

    def _check(self, curated_id: str, latest: Version | None, base: int | None) -> None:
        number = latest.number if latest else 0
        if base is not None and base != number:
            raise StaleEditError(
                f"entry {curated_id!r} is at version {number}, and this change began from version"
                f" {base}. Nothing was saved: look at the latest version, and make the change again"
            )

    def _save(self, entry: Curated, latest: Version | None, source: str) -> Version:
        """Write the version after `latest`, unless it would be the same."""
        if latest and not latest.retired and latest.entry == entry:
            return latest
        base, vectors = latest.number if latest else 0, dict[str, Vector]()
        self._embed([entry], vectors, None)
        now = self._write([entry], vectors, [], source, {entry.id: base})
        self._review_pointers([entry.id])
        return Version(base + 1, entry, False, now, source)

    def _write(
        self,
        entries: Sequence[Curated],
        vectors: Mapping[str, Vector],
        retire: Collection[str],
        source: str,
        bases: Mapping[str, int],
        applied: Collection[str] = (),
    ) -> float:
        now = self.clock()
        self.store.write_curated(
            entries, vectors, retire, now=now, source=source, bases=bases, applied=applied
        )
        return now

    def _embed(
        self, entries: Sequence[Curated], vectors: dict[str, Vector], progress: Progress | None
    ) -> None:
        """Fill `vectors`, by wording key. A wording that the store has is not embedded again."""
        texts = {key: text for entry in entries for key, text in wordings(entry).items()}
        if unknown := [key for key in texts if key not in vectors]:
            vectors |= self.store.wording_vectors(unknown)
        if self.embedding is None:
            return
        missing = [key for key in unknown if key not in vectors]
        for start in range(0, len(missing), _BATCH):
            keys = missing[start : start + _BATCH]
            embedded = zip(keys, self.embedding.of_many([texts[key] for key in keys]), strict=True)
            vectors.update((key, vector) for key, vector in embedded if vector is not None)
            if progress:
                progress(start + len(keys), len(missing))

    def _review_pointers(self, curated_ids: Collection[str]) -> None:
        """End the pointers that no longer lead anywhere, and have the judge look again.

        A lookup makes the same checks, so a crash before this step serves nothing stale.
        """
        pointers = self.store.pointers_to(curated_ids) if curated_ids else []
        entries, dead = self.store.curated({pointer.curated_id or "" for pointer in pointers}), []
        for pointer in pointers:
            entry = entries.get(pointer.curated_id or "")
            if entry is None or not verdicts.leads_to(pointer, entry):
                dead.append(pointer.asked.key)
            if entry and not verdicts.approves(self.store.verdict(pointer.asked.key), entry):
                weight = verdicts.weight(1.0)
                self.submit(QueuedCase(pointer.asked, weight, self.clock(), asks=pointer.asks))
        if dead:
            self.store.remove_entries(dead)


def _until_fresh(attempt: Callable[[], T]) -> T:
    for _ in range(_ATTEMPTS - 1):
        with suppress(StaleEditError):
            return attempt()
    return attempt()


def as_faq(entries: Iterable[Curated]) -> Faq:
    """Entries as a file that has every column. Of several with one id, the last stands."""
    found = list(by_id(entries).values())
    return replace(entries, entries=found) if isinstance(entries, Faq) else Faq(found, [], 0, False)


def by_id(entries: Iterable[Curated]) -> dict[str, Curated]:
    found = {}
    for entry in entries:
        if not isinstance(entry, Curated):
            raise ConfigError(f"expected Curated(question, answer), got {type(entry).__name__}")
        found[entry.id] = entry
    return found
