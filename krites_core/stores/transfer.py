"""Copies a whole store, through the contract alone, so that any kind can be either end."""

import shutil
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from krites_core.errors import ConfigError, StoreError
from krites_core.policy import Policy
from krites_core.search.embedders import can_read
from krites_core.storage.records import (
    PERSON,
    Entry,
    QueuedCase,
    ServedRow,
    StoredVerdict,
    applied_key,
    wordings,
)
from krites_core.stores.base import AFTER_A_LOSS, MAX_RETIRED, DamagedError, Setting, Store, batches
from krites_core.stores.sqlite import SqliteStore
from krites_core.types import Curated, Embedder, Vector, Version

T = TypeVar("T")
R = TypeVar("R", Entry, QueuedCase, StoredVerdict)

_KEEP_ALL = Policy(capacity=sys.maxsize, queue_capacity=sys.maxsize, verdict_capacity=sys.maxsize)
_BATCH = 256
_PAGE = 2_000
_TRIES = 5
_TIMEOUT_SECONDS = 60


class _StaticTier(NamedTuple):
    entries: list[Curated]
    rivals: list[Curated]
    """Those that share a wording, in the order last written, which decides who wins it."""
    vectors: dict[str, Vector]
    histories: list[list[Version]]
    applied: list[str]


def backup(store: Store, folder: Path, now: float) -> None:
    """Write a SQLite store into a new or empty folder. The file appears only once it is complete.

    If the store is damaged, the backup holds all that could be read, and `StoreError` is raised.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty; back up into a new or empty folder")
        with tempfile.TemporaryDirectory(prefix="partial-", dir=folder) as partial:
            whole = _snapshot(store, Path(partial), now) or _copy_into(store, Path(partial), now)
            for file in Path(partial).iterdir():
                shutil.move(file, folder)
    except OSError as error:
        raise ConfigError(f"cannot back up into {folder}: {error.strerror}") from error
    if not whole:
        raise StoreError(f"the store is damaged. All that could be read is in {folder}")


def _snapshot(store: Store, folder: Path, now: float) -> bool:
    """Copy a SQLite store's file. False, and nothing is written, for another or a damaged store."""
    if not isinstance(store, SqliteStore):
        return False
    with suppress(DamagedError):
        store.snapshot(folder)
        with closing(SqliteStore(folder, None, _TIMEOUT_SECONDS, _fail)) as copied:
            copied.open()
            records = (copied.all_curated(), _verdicts(copied), copied.all_queued())
            deque(chain(*records, copied.all_entries(now)), maxlen=0)
        return True
    for file in folder.iterdir():
        file.unlink()
    return False


def _copy_into(store: Store, folder: Path, now: float) -> bool:
    with closing(SqliteStore(folder, None, _TIMEOUT_SECONDS, _fail)) as target:
        target.open()
        return _Copy(store, target, now, None).run()


def copy(source: Store, target: Store, now: float, embedder: Embedder | None = None) -> None:
    """Fill an empty store from another, which may be in use. Both are open.

    Given an embedder other than the source's, every vector is made again with it. Leases and
    backoffs are not copied, so every case is due in the target. If the source is damaged, the
    target gets all that could be read, and `StoreError` is raised.
    """
    if embedder and embedder.id == source.setting("embedder"):
        embedder = None
    if not _Copy(source, target, now, embedder).run():
        raise StoreError("the source store is damaged. All that could be read has been copied")


@dataclass
class _Copy:
    source: Store
    target: Store
    now: float
    embedder: Embedder | None
    whole: bool = True

    def run(self) -> bool:
        """Copy, and say whether nothing had to be left out."""
        source, target, damage = self.source, self.target, self.source.damage_seen()
        theirs = self._check_target()
        _copy_settings(source, target, self.embedder)
        retried = target.setting("awaits_copy") == source.setting("id")
        target.put_setting("awaits_copy", source.setting("id") or "", overwrite=True)
        if retried:
            target.clear()
        self._copy_static_tier(theirs)
        # Cases are read before verdicts, so that one judged meanwhile is not missed by both. They
        # are written after them, like entries: a verdict removes its question's case and pointer.
        cases = list(self._rescued(source.all_queued))
        for verdict in _embedded(_verdicts(source), self.embedder):
            target.settle(verdict, None, _KEEP_ALL, claim=None, revisions={})
        for case in _embedded(cases, self.embedder):
            target.enqueue(case, _KEEP_ALL)
        for entry in _embedded(self._rescued(source.all_entries, self.now), self.embedder):
            target.put_entry(entry, _KEEP_ALL, self.now)
        for feedback, decided in source.all_feedback():
            target.put_feedback(feedback, decided=decided)
        for served in batches(reversed(list(self._rescued(_served, source)))):
            target.add_served(served, sys.maxsize, erasures=target.erasures())
        for sighting in reversed(list(self._rescued(source.sightings))):
            target.add_sighting(sighting)
        target.add_counts(dict(self._rescued(lambda: source.counts().items())))
        target.put_setting("awaits_copy", "", overwrite=True)
        return self.whole and source.damage_seen() == damage

    def _rescued(self, read: Callable[..., Iterable[T]], *arguments: object) -> Iterator[T]:
        """What can be read before a damaged page."""
        try:
            yield from read(*arguments)
        except DamagedError:
            self.whole = False

    def _check_target(self) -> list[Curated]:
        """The target's entries, if it may be filled.

        A store that is not empty may be if a copy from this source was cut short there. So may one
        that an app has made again from `curated=`, until people have worked on it.
        """
        source, target = self.source, self.target
        awaits, sizes = target.setting("awaits_copy"), target.sizes(self.now)
        entries = list(target.all_curated())
        if source.setting("id") != target.setting("id"):
            if not (sizes.curated or sizes.dynamic or sizes.verdicts or sizes.queued):
                return entries
            if awaits == source.setting("id"):
                return entries
            keys = {applied_key(entry) for entry in entries}
            same_app = awaits is None and keys and source.applied(keys) == keys
            untouched = target.applied(keys) == keys and all(
                verdict.judge != PERSON for verdict in _verdicts(target)
            )
            if untouched and (same_app or awaits == AFTER_A_LOSS):
                return entries
        raise ConfigError("the target store already holds data; copy into a new store")

    def _copy_static_tier(self, theirs: list[Curated]) -> None:
        static, target = self._static_tier(), self.target
        ended = {history[0].entry.id for history in static.histories if history[0].retired}
        retired = [entry.id for entry in theirs if entry.id in ended]
        target.write_curated(static.entries, static.vectors, retired, applied=static.applied)
        if static.rivals:
            target.write_curated(static.rivals, static.vectors, ())
        for histories in batches(static.histories):
            target.put_versions(histories)

    def _static_tier(self) -> _StaticTier:
        """The static tier as it was at one moment, never half of an import."""
        source, embedder = self.source, self.embedder
        for _ in range(_TRIES):
            generation = source.generation()
            entries = {entry.id: entry for entry in source.all_curated()}
            ids = [*entries, *self._rescued(_retired_ids, source)]
            histories = [list(self._rescued(source.versions, at)) for at in ids]
            texts = {key: text for one in entries.values() for key, text in wordings(one).items()}
            vectors = {} if embedder else dict(self._rescued(_vectors, source, texts))
            order, applied = source.write_order(), source.all_applied()
            if source.generation() == generation:
                return _StaticTier(
                    list(entries.values()),
                    _sharing_a_wording([entries[at] for at in order if at in entries]),
                    _embed(texts, embedder) if embedder else vectors,
                    list(filter(None, histories)),
                    applied,
                )
        raise StoreError("the curated entries kept changing during the copy; try again")


def _fail(error: Exception) -> None:
    raise error


def _copy_settings(source: Store, target: Store, embedder: Embedder | None) -> None:
    space: dict[Setting, str | None] = {
        "embedder": embedder.id if embedder else source.setting("embedder"),
        "width": str(embedder.embed(["width"]).shape[1]) if embedder else source.setting("width"),
    }
    for name, value in space.items():
        if value and (found := target.put_setting(name, value, overwrite=False)) != value:
            raise ConfigError(
                f"the target store has {name} {found!r}, not {value!r}; copy into a new store"
            )
    if policy := source.setting("policy"):
        target.put_setting("policy", policy, overwrite=True)


def _retired_ids(source: Store) -> list[str]:
    retired = source.search_curated("", retired=True, offset=0, limit=MAX_RETIRED).items
    return [version.entry.id for version in reversed(retired)]


def _vectors(source: Store, keys: Collection[str]) -> Iterator[tuple[str, Vector]]:
    for batch in batches(keys, _PAGE):
        yield from source.wording_vectors(batch).items()


def _sharing_a_wording(entries: list[Curated]) -> list[Curated]:
    holders = Counter(key for entry in entries for key in wordings(entry))
    return [entry for entry in entries if any(holders[key] > 1 for key in wordings(entry))]


def _served(source: Store) -> list[ServedRow]:
    """Newest first. A row that new ones push onto the next page is read twice, and kept once."""
    found: dict[str, ServedRow] = {}
    for offset in range(0, source.served(None, 0, 0).total, _PAGE):
        found.update((row.hit_id, row) for row in source.served(None, offset, _PAGE).items)
    return list(found.values())


def _verdicts(source: Store) -> Iterator[StoredVerdict]:
    position = 0
    while page := source.verdicts_after(position, _BATCH):
        yield from (verdict for _, verdict in page)
        position = page[-1][0]


def _embedded(records: Iterable[R], embedder: Embedder | None) -> Iterator[R]:
    """The records with `embedder`'s vectors. What was only matched exactly stays so."""
    rest = iter(records)
    if embedder is None:
        yield from rest
        return
    while batch := list(islice(rest, _BATCH)):
        fuzzy = {r.asked.key: r.asked.question for r in batch if r.asked.vector is not None}
        vectors = _embed(fuzzy, embedder)
        for record in batch:
            yield replace(record, asked=replace(record.asked, vector=vectors.get(record.asked.key)))


def _embed(texts: Mapping[str, str], embedder: Embedder) -> dict[str, Vector]:
    readable = (key for key, text in texts.items() if can_read(embedder, text))
    vectors: dict[str, Vector] = {}
    while keys := list(islice(readable, _BATCH)):
        vectors.update(zip(keys, embedder.embed([texts[key] for key in keys]), strict=True))
    return vectors
