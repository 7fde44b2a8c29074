"""The static tier in Redis.

A large import in one script would stall the server, so a write has three steps:

1. Stage it, in small lots, under keys of its own that expire if the writer dies.
2. Commit it, by renaming those keys to `pending`. Readers look there first, so every entry changes
   at this one moment.
3. Fold it into the main keys and the log, in small lots. Any process can carry this on.
"""

import json
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from krites_core.errors import KritesError, StoreError
from krites_core.storage.records import revision, wordings
from krites_core.stores import rows
from krites_core.stores.base import OnFault, batches, stale_edit
from krites_core.stores.redis.keyspace import Keyspace
from krites_core.stores.redis.packing import (
    Argument,
    curated_vectors,
    flat,
    pack,
    pack_curated,
    unpack,
)
from krites_core.stores.redis.replica import Replica
from krites_core.stores.shelves import Shapes
from krites_core.stores.static import Proposal, StaticReads
from krites_core.types import Curated, Vector, Version

_TURN_POLL_SECONDS = 0.05
_WITH_VECTORS_AT_ONCE = 50
_LARGE_IMPORT = 40


def stamp(now: float, source: str) -> str:
    """When a change was saved and where it came from, as `add_version` in curated.lua takes it."""
    return json.dumps([now, source])


def _version_row(stored: bytes) -> dict[str, Any]:
    about, line = stored.split(b"\n", 1)
    number, retired, (saved_at, source) = json.loads(about)
    row = unpack(line)
    return row | {"number": number, "retired": retired, "saved_at": saved_at, "source": source}


def _history(versions: Sequence[Version]) -> list[object]:
    """An entry's versions, as `put_versions` in curated.lua takes them."""
    latest, stored = versions[0], []
    for one in versions:
        about = json.dumps([one.number, one.retired, [one.saved_at, one.source]])
        stored.append([one.number, f"{about}\n{pack(rows.from_curated(one.entry)).decode()}"])
    return [
        latest.entry.id,
        latest.number,
        "" if latest.retired else revision(latest.entry),
        stored,
    ]


def _holders_by_wording(entries: Sequence[Curated]) -> Iterator[tuple[str, str]]:
    """For a large import, each wording's key and its entries' ids as JSON, the last one first."""
    holders: dict[str, list[str]] = {}
    for entry in reversed(entries) if len(entries) >= _LARGE_IMPORT else ():
        for key in wordings(entry):
            holders.setdefault(key, []).append(entry.id)
    return ((key, json.dumps(ids)) for key, ids in holders.items())


class StaticTier(Keyspace, StaticReads):
    def __init__(self, url: str, timeout_seconds: float, on_fault: OnFault) -> None:
        super().__init__(url, timeout_seconds, on_fault)
        self._replica = Replica(self._link, on_fault)
        self._searched: tuple[int, dict[int, str]] = (0, {})
        """The era, and the `folded` text of each entry by its write, as of the last search."""

    def generation(self) -> int:
        return self._link.saw_generation(self._link.read("HGET", "meta", "generation"))

    def all_curated(self) -> Iterator[Curated]:
        return self._read_curated(self._ids(retired=False))

    def write_order(self) -> list[str]:
        retired = set(self._ids(retired=True))
        return [at for at in self._listed("log") if at not in retired]

    def wording_vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        self._fold()
        wanted, found = set(keys), {}
        for ids in batches(self._replica.one_holder_of_each(wanted), _WITH_VECTORS_AT_ONCE):
            records = self._link.run("curated_with_vectors", *ids)
            for vectors in self._sound(records, lambda record: curated_vectors(unpack(record))):
                found.update({key: vectors[key] for key in vectors.keys() & wanted})
        return found

    def write_curated(
        self,
        entries: Sequence[Curated],
        vectors: Mapping[str, Vector],
        retire: Collection[str],
        *,
        now: float = 0.0,
        source: str = "",
        bases: Mapping[str, int] | None = None,
        applied: Collection[str] = (),
    ) -> None:
        changes: dict[str, Curated | None] = dict.fromkeys(retire)
        changes.update((entry.id, entry) for entry in entries)
        stage, growth, bases = f"staged:{secrets.token_hex(8)}", 0, dict(bases or {})
        try:
            for batch in batches(changes.items()):
                lot = ((at, pack_curated(entry, vectors) if entry else "") for at, entry in batch)
                growth += self._link.run("stage", stage, *flat(lot), patient=True)
            for pairs in batches(_holders_by_wording(entries)):
                self._link.run("stage_wordings", stage, *flat(pairs), patient=True)
            for keys in batches(applied):
                self._link.run("stage_applied", stage, *keys, patient=True)
            sizes = (len(changes), len(applied), growth)
            outcome = self._folded("commit", stage, *sizes, stamp(now, source), json.dumps(bases))
            if isinstance(outcome, list):
                stale = outcome[0].decode()
                raise stale_edit(stale, bases[stale], outcome[1])
        except KritesError:
            # What filled the server's memory should not hold it until it expires.
            with suppress(KritesError):
                self._link.run("unstage", stage)
            raise
        self._link.saw_generation(outcome)
        # The write stands whatever happens next, and upkeep carries it on.
        try:
            self._fold()
            self._replica.catch_up()
        except KritesError as error:
            self._on_fault(error)

    def _fold(self) -> None:
        """Fold what is pending, or wait for the process that is doing so."""
        caller = secrets.token_hex(8)
        while more := self._link.run("fold", caller, patient=True):
            if more < 0:
                time.sleep(_TURN_POLL_SECONDS)

    def _folded(self, operation: str, *arguments: Argument) -> Any:
        """Run an operation that needs every committed import to have been folded."""
        while (reply := self._link.run(operation, *arguments, patient=True)) is None:
            self._fold()
        return reply

    def applied(self, keys: Collection[str]) -> set[str]:
        return {
            key
            for batch in batches(keys)
            for key, score in zip(batch, self._folded("applied", *batch), strict=True)
            if score
        }

    def all_applied(self) -> list[str]:
        return self._listed("applied")

    def versions(self, curated_id: str) -> list[Version]:
        stored = self._folded("versions", curated_id)
        return self._sound(stored, lambda one: rows.version(_version_row(one)))

    def put_versions(self, histories: Sequence[Sequence[Version]]) -> None:
        self._folded("put_versions", json.dumps([_history(versions) for versions in histories]))

    def _listed(self, name: str) -> list[str]:
        return list(json.loads(self._folded("curated_ids", name)))

    def _ids(self, *, retired: bool) -> list[str]:
        return self._listed("retired")[::-1] if retired else self._listed("order")

    def _matching(self, text: str, retired: bool, offset: int, limit: int) -> tuple[list[str], int]:
        """Lua cannot fold case, so a process that searches keeps the text and reads changes."""
        if retired or not text:
            return super()._matching(text, retired, offset, limit)
        ids, era = self._ids(retired=False), self._link.era
        writes = self._replica.writes()
        known = self._searched[1] if self._searched[0] == era else {}
        new = [at for at, write in writes.items() if write not in known]
        texts = {write: known[write] for write in writes.values() if write in known}
        texts |= {writes[at]: found for at, found in self._folded_texts(new)}
        self._searched = era, texts
        found = [at for at in ids if text in texts.get(writes.get(at, -1), "")]
        return found[offset : offset + limit], len(found)

    def _latest_versions(self, ids: Sequence[str]) -> Iterable[rows.Row]:
        stored = (one for batch in batches(ids) for one in self._folded("latest_versions", *batch))
        return self._sound(stored, _version_row)

    def _read_curated(self, ids: Collection[str]) -> Iterator[Curated]:
        for batch in batches(ids):
            lines = self._link.run("curated", *batch)
            yield from self._sound(lines, lambda line: rows.curated(unpack(line)))

    def _shapes(self, generation: int) -> Shapes:
        return self._replica.shapes(generation)

    def _holders(self, generation: int, key: str, shelves: Sequence[str]) -> Sequence[str]:
        return self._replica.holders(generation, key, shelves)

    def _propose(
        self, generation: int, shelf: str, vector: Vector, count: int
    ) -> tuple[Sequence[Proposal], bool]:
        proposals = self._replica.propose(generation, shelf, vector, count)
        return proposals, len(proposals) == count

    def _mend_eviction(self, now: float) -> None:
        """Put the static tier's keys in step again if Redis has evicted one."""
        if not (missing := self._link.run("find_eviction")):
            return
        self._on_fault(
            StoreError(
                f"Redis lost the key {missing.decode()!r}. Set maxmemory-policy to noeviction."
                " What can be is rebuilt, and curated= is applied again; check the curated entries"
            )
        )
        known = [*self._listed("order"), *self._listed("log")]
        known += [at.decode() for at in self._link.scan("curated:numbers")]
        for ids in batches(dict.fromkeys(known)):
            self._link.run("refile", stamp(now, "lost by Redis"), *ids, patient=True)
        self._link.run("end_refiling", secrets.token_hex(16))
