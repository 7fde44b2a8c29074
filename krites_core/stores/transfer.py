"""Copies a whole store, through the contract alone, so that any kind can be either end."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from krites_core.embedders import can_read
from krites_core.errors import ConfigError, StoreError
from krites_core.policy import Policy
from krites_core.records import Entry, QueuedCase, ServedRow, StoredVerdict, wordings
from krites_core.stores.base import MAX_RETIRED, Setting, Store, batches
from krites_core.stores.sqlite import SqliteStore
from krites_core.types import Curated, Embedder, Vector, Version

R = TypeVar("R", Entry, QueuedCase, StoredVerdict)

_KEEP_ALL = Policy(capacity=sys.maxsize, queue_capacity=sys.maxsize, verdict_capacity=sys.maxsize)
_BATCH = 256
_SERVED_BATCH = 2_000
_TRIES = 5


class _StaticTier(NamedTuple):
    entries: list[Curated]
    rivals: list[Curated]
    """Those that share a wording, in the order last written, which decides who wins it."""
    vectors: dict[str, Vector]
    histories: list[list[Version]]
    applied: list[str]


def backup(store: Store, folder: Path, now: float) -> None:
    """Write a SQLite store into a new or empty folder. The file appears only once it is whole."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty; back up into a new or empty folder")
        with tempfile.TemporaryDirectory(prefix="partial-", dir=folder) as partial:
            if isinstance(store, SqliteStore):
                store.snapshot(Path(partial))
            else:
                with closing(SqliteStore(Path(partial), None, 60, _fail)) as target:
                    target.open()
                    copy(store, target, now)
            for file in Path(partial).iterdir():
                shutil.move(file, folder)
    except OSError as error:
        raise ConfigError(f"cannot back up into {folder}: {error.strerror}") from error


def copy(source: Store, target: Store, now: float, embedder: Embedder | None = None) -> None:
    """Fill an empty store from another, which may be in use. Both are open.

    Given an embedder other than the source's, every vector is made again with it. Leases and
    backoffs are not copied, so every case is due in the target.
    """
    sizes = target.sizes(now)
    if sizes.curated or sizes.dynamic or sizes.verdicts or sizes.queued:
        raise ConfigError("the target store already holds data; copy into a new store")
    if embedder and embedder.id == source.setting("embedder"):
        embedder = None
    _copy_settings(source, target, embedder)
    static = _static_tier(source, embedder)
    target.write_curated(static.entries, static.vectors, (), applied=static.applied)
    if static.rivals:
        target.write_curated(static.rivals, static.vectors, ())
    for histories in batches(static.histories):
        target.put_versions(histories)
    # Cases are read before verdicts, so that one judged meanwhile is not missed by both. They are
    # written after them, like entries, because a verdict removes its question's case and pointer.
    cases = list(source.all_queued())
    for verdict in _embedded(_verdicts(source), embedder):
        target.settle(verdict, None, _KEEP_ALL, claim=None, revisions={})
    for case in _embedded(cases, embedder):
        target.enqueue(case, _KEEP_ALL)
    for entry in _embedded(source.all_entries(now), embedder):
        target.put_entry(entry, _KEEP_ALL, now)
    for feedback, decided in source.all_feedback():
        target.put_feedback(feedback, decided=decided)
    for served in batches(reversed(_served(source))):
        target.add_served(served, sys.maxsize, erasures=target.erasures())
    for sighting in reversed(source.sightings()):
        target.add_sighting(sighting)
    target.add_counts(source.counts())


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


def _static_tier(source: Store, embedder: Embedder | None) -> _StaticTier:
    """The static tier as it was at one moment, never half of an import."""
    for _ in range(_TRIES):
        generation = source.generation()
        entries = {entry.id: entry for entry in source.all_curated()}
        retired = source.search_curated("", retired=True, offset=0, limit=MAX_RETIRED).items
        ids = [*entries, *(version.entry.id for version in reversed(retired))]
        histories = [history for at in ids if (history := source.versions(at))]
        texts = {key: text for entry in entries.values() for key, text in wordings(entry).items()}
        vectors = {} if embedder else source.wording_vectors(texts)
        order, applied = source.write_order(), source.all_applied()
        if source.generation() == generation:
            rivals = _sharing_a_wording([entries[at] for at in order if at in entries])
            vectors = _embed(texts, embedder) if embedder else vectors
            return _StaticTier(list(entries.values()), rivals, vectors, histories, applied)
    raise StoreError("the curated entries kept changing during the copy; try again")


def _sharing_a_wording(entries: list[Curated]) -> list[Curated]:
    holders = Counter(key for entry in entries for key in wordings(entry))
    return [entry for entry in entries if any(holders[key] > 1 for key in wordings(entry))]


def _served(source: Store) -> list[ServedRow]:
    """Newest first. A row that new ones push onto the next page is read twice, and kept once."""
    found: dict[str, ServedRow] = {}
    for offset in range(0, source.served(None, 0, 0).total, _SERVED_BATCH):
        found.update((row.hit_id, row) for row in source.served(None, offset, _SERVED_BATCH).items)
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
