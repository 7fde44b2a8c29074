"""The static tier: curated entries and their versions.

A write is all or nothing. A small one is one commit. A large one would hold up every other writer,
so it is staged in lots that change nothing, and one commit publishes it. From then on any process
may move the lots into place, which is how an import outlives the process that began it.
"""

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, count, pairwise
from typing import Any

from krites_core.audiences import Viewer
from krites_core.errors import StaleEditError
from krites_core.storage import layout
from krites_core.storage.base import Transaction, fence_records
from krites_core.storage.codec import encode
from krites_core.storage.contract import (
    ABSENT,
    LOT,
    Record,
    RecordKey,
    lots,
    purge,
    walk,
)
from krites_core.storage.follower import EDIT
from krites_core.storage.layout import APPLIED, CURATED, FENCE, RETIRED, STAGED, VERSION, Current
from krites_core.storage.queue import Queue
from krites_core.storage.records import Neighbour, QueuedCase, wordings
from krites_core.storage.snapshot import Snapshot
from krites_core.text import digest
from krites_core.types import Curated, Page, Vector, Version

MAX_VERSIONS = 20
MAX_RETIRED = 10_000
"""How many retired entries keep their versions."""
_SPARE_APPLIED = 100_000
"""How many applied keys are remembered, on top of two for each curated entry."""

_EDIT = RecordKey(FENCE, EDIT)
_ONE_COMMIT = 2 * LOT

_Write = Record | RecordKey
"""A record to put, or the key of one to delete."""


@dataclass
class _Plan:
    """The writes, and the version of each record that they were worked out from."""

    writes: list[_Write] = field(default_factory=list)
    seen: dict[RecordKey, int] = field(default_factory=dict)


class StaticTier(Queue):
    def _set_up(self) -> None:
        super()._set_up()
        self.snapshot = Snapshot(self._follower, self.finish_import)

    def generation(self) -> int:
        """Rises with every edit, `clear`, `forget` and undo, in any process."""
        self._follower.read(patient=True)
        return self._follower.generation

    def curated(self, ids: Collection[str]) -> dict[str, Curated]:
        """Those of `ids` that exist."""
        self.finish_import()
        return {each.entry.id: each.entry for each in self.snapshot.filed(ids)}

    def all_curated(self) -> Iterator[Curated]:
        """Every entry, in the order first written."""
        self.finish_import()
        filed = self.snapshot.filed()
        self._faults.damage += len(self.snapshot.damaged)
        return (each.entry for each in filed)

    def wording_vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        """The vectors of those wording keys that have one, as of the last read."""
        return self.snapshot.vectors(keys)

    def nearest_curated(
        self, vector: Vector, count: int, viewer: Viewer | None = None
    ) -> list[Neighbour]:
        """Up to `count` entries that `viewer` may see, best first, as of the last read.

        With no viewer, every entry counts, drafts too.
        """
        return self.snapshot.nearest(vector, count, viewer)

    def versions(self, curated_id: str) -> list[Version]:
        """An entry's versions, newest first, also once it is retired."""
        found = self.backend.scan(VERSION, tag=digest(curated_id), reverse=True)
        return list(self.values(Version, found))

    def latest_versions(self, ids: Collection[str]) -> dict[str, Version]:
        """Of those of `ids` that have one, also if they are retired."""
        self.finish_import()
        found: dict[str, Version] = {}
        for lot in lots(ids):
            live = self.read(CURATED, lot)
            found |= {
                one.version.entry.id: one.version for one in self.values(Current, live.values())
            }
            retired = self.read(RETIRED, [at for at in lot if at not in live])
            damaged = (at for at in live if at not in found)
            found |= {one.entry.id: one for one in self.values(Version, retired.values())}
            # It counts as retired, so that the same text written again mends it.
            found |= {
                at: replace(one, retired=True) for at in damaged for one in self.versions(at)[:1]
            }
        return found

    def search_curated(self, text: str, *, retired: bool, offset: int, limit: int) -> Page[Version]:
        """The latest versions that hold each word of `text` in their id, wordings or answer.

        They are of current entries, in the order first written, or else of `retired` ones only.
        """
        words = text.casefold().split()

        def matches(entry: Curated) -> bool:
            held = "\n".join((entry.id, entry.question, entry.answer, *entry.phrasings)).casefold()
            return all(word in held for word in words)

        if retired:
            versions = self.values(Version, walk(self.backend, RETIRED, reverse=True))
            found = [version for version in versions if matches(version.entry)]
            return Page(found[offset : offset + limit], len(found))
        ids = [entry.id for entry in self.all_curated() if not words or matches(entry)]
        page = self.read(CURATED, wanted := ids[offset : offset + limit])
        current = self.values(Current, (page[at] for at in wanted if at in page))
        return Page([each.version for each in current], len(ids))

    def applied(self, keys: Collection[str]) -> set[str]:
        """Those of `keys` that a `write_curated` has applied. A bounded number is remembered."""
        self.finish_import()
        return set(self.read(APPLIED, keys))

    def write_curated(
        self,
        entries: Sequence[Curated],
        vectors: Mapping[str, Vector],
        retire: Collection[str],
        *,
        now: float = 0.0,
        source: str = "",
        author: str = "",
        bases: Mapping[str, int] | None = None,
        applied: Collection[str] = (),
    ) -> None:
        """Upsert and retire, all or nothing. `vectors` is by wording key, and lacks the unreadable.

        Each real change adds a version. Raises `StaleEditError` unless each id in `bases` has that
        as its latest version number, 0 for none. `applied` are `applied_key`s to remember.
        """
        wanted: dict[str, Curated | None] = {entry.id: entry for entry in entries}
        wanted |= {at: None for at in retire if at not in wanted}
        while True:
            self.finish_import()
            plan = self._plan(wanted, vectors, bases or {}, (now, source, author))
            plan.writes += map(layout.applied_record, applied)
            if self._carry_out(plan, now):
                break
        self.finish_import()
        # The write stands whatever happens next.
        if gone := [at for at, entry in wanted.items() if entry is None]:
            self.backend.add(drop=[layout.counter_name(0, f"used:{at}") for at in gone])
            self.evict(RETIRED, MAX_RETIRED, remove=self._drop_histories)
        if applied:
            self.evict(APPLIED, _SPARE_APPLIED + 2 * self.backend.count(CURATED), journal=False)
        self.snapshot.catch_up()
        written = {key for entry in entries for key in wordings(entry)}

        def is_answered(case: QueuedCase) -> bool:
            asked, key = case.asked, digest(case.asked.question)
            if case.why != "near miss" or case.audits or asked.instructions or key not in written:
                return False
            return bool(self.snapshot.exact(key, Viewer(asked.audience, now)))

        if written:
            self.drop_cases(is_answered)

    def _plan(
        self,
        wanted: Mapping[str, Curated | None],
        vectors: Mapping[str, Vector],
        bases: Mapping[str, int],
        saved: tuple[float, str, str],
    ) -> _Plan:
        plan, ids = _Plan(), list(dict.fromkeys([*wanted, *bases]))
        written = count(self.snapshot.last_written() + 1)
        for lot in lots(ids):
            live, retired = self.read(CURATED, lot), self.read(RETIRED, lot)
            for at in lot:
                record, current = live.get(at), self.decoded(Current, live.get(at))
                latest = current.version if current else None
                if latest is None and (record or at in retired):
                    latest = next(iter(self.versions(at)), None)
                number = latest.number if latest else 0
                if bases.get(at, number) != number:
                    raise StaleEditError(
                        f"entry {at!r} is at version {number}, and this edit began from version"
                        f" {bases[at]}; nothing was saved, so make the edit again on the latest"
                        " version"
                    )
                key, retired_key = RecordKey(CURATED, at), RecordKey(RETIRED, at)
                plan.seen[key] = record.version if record else ABSENT
                plan.seen[retired_key] = retired[at].version if at in retired else ABSENT
                if entry := wanted.get(at):
                    same = latest if latest and record and latest.entry == entry else None
                    version = same or Version(number + 1, entry, False, *saved)
                    new = layout.curated_record(version, vectors, next(written))
                    plan.writes.append(new._replace(sort=record.sort if record else None))
                    plan.writes += [retired_key] if at in retired else []
                    plan.writes += [] if same else _saving(version)
                elif at in wanted and record:
                    plan.writes.append(key)
                    if latest:
                        version = Version(number + 1, latest.entry, True, *saved)
                        plan.writes += [layout.retired_record(version), *_saving(version)]
        return plan

    def _carry_out(self, plan: _Plan, now: float) -> bool:
        """False if another writer changed one of the entries first."""
        import_id, staged = "", {}
        if len(plan.writes) > _ONE_COMMIT:
            import_id = secrets.token_hex(8)
            for number, lot in enumerate(lots(plan.writes)):
                record = _staged(import_id, number, lot, now + layout.DAY_SECONDS)
                staged[record.key] = self.backend.commit([record], journal=False, patient=True) or 0

        def publish(step: Transaction) -> bool:
            # Every edit rewrites this fence, so the entries can be checked a lot at a time.
            if self.decoded(str, step.get(_EDIT)):
                return False
            for lot in lots((plan.seen | staged).items()):
                found = self.backend.read([key for key, _ in lot], patient=True).records
                if any((found[key].version if key in found else ABSENT) != at for key, at in lot):
                    return False
            _add(step, [] if staged else plan.writes)
            step.puts += fence_records(EDIT, import_id)
            return True

        if not (published := self.transact(publish)) and staged:
            purge(self.backend, STAGED, tag=import_id, journal=False)
        return published

    def finish_import(self) -> None:
        """Read the latest changes, and move into place an import that has been published."""
        self._follower.read(patient=True)
        while self.snapshot.importing():
            self.transact(self._move_a_lot)
            self._follower.read(patient=True)

    def _move_a_lot(self, step: Transaction) -> None:
        if not (import_id := self.decoded(str, step.get(_EDIT))):
            return
        if not (found := self.backend.scan(STAGED, tag=import_id, limit=1)):
            step.puts += fence_records(EDIT)
            return
        step.expected[found[0].key] = found[0].version
        _add(step, [found[0].key, *_unstaged(found[0], self.decoded(list, found[0]) or [])])

    def _drop_histories(self, retired: list[Record]) -> None:
        for record in retired:
            history = self.backend.scan(VERSION, tag=digest(record.key.name), bodies=False)
            keys = [record.key, *(each.key for each in history)]
            self.backend.commit((), keys, {record.key: record.version}, patient=True)


def _saving(version: Version) -> list[_Write]:
    oldest = version.number - MAX_VERSIONS
    dropped = [layout.version_key(version.entry.id, oldest)] if oldest > 0 else []
    return [layout.version_record(version), *dropped]


def _add(step: Transaction, writes: Sequence[_Write]) -> None:
    step.puts += [each for each in writes if isinstance(each, Record)]
    step.deletes += [each for each in writes if isinstance(each, RecordKey)]


def _staged(import_id: str, number: int, writes: Sequence[_Write], expires_at: float) -> Record:
    """The lot's vectors lie end to end, and its body has the length of each."""
    rows = [
        [*each.key, each.body, each.tags, each.sort, len(each.vector or b"")]
        if isinstance(each, Record)
        else [*each, None, (), None, 0]
        for each in writes
    ]
    vectors = b"".join(each.vector or b"" for each in writes if isinstance(each, Record))
    key = RecordKey(STAGED, f"{import_id}:{number}")
    return Record(key, encode(rows), "", (import_id,), None, expires_at, vectors or None)


def _unstaged(lot: Record, rows: list[Any]) -> Iterator[_Write]:
    spans = pairwise(accumulate((row[-1] for row in rows), initial=0))
    for (kind, name, body, tags, sort, _), (start, end) in zip(rows, spans, strict=True):
        key, vector = RecordKey(kind, name), (lot.vector or b"")[start:end] or None
        yield key if body is None else Record(key, body, "", tuple(tags), sort, vector=vector)
