"""Phrasings that a judge drafted: one record for each entry, and a lease while they are written."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from krites_core.policy import Policy
from krites_core.storage import layout
from krites_core.storage.base import Transaction
from krites_core.storage.codec import Faults, encode
from krites_core.storage.contract import Record, RecordKey, lots
from krites_core.storage.follower import Changed, View
from krites_core.storage.layout import DAY_SECONDS, DRAFTING, DRAFTS
from krites_core.storage.queue import Queue
from krites_core.storage.records import DraftClaim, Drafted, Wait, draft_mark, owner
from krites_core.types import Curated

_RETRY_SECONDS = (60, 600, 3_600, DAY_SECONDS)


@dataclass(frozen=True, slots=True)
class _Lease:
    """Nobody else drafts this version before `until`: it is `held`, or its last try failed."""

    mark: str
    until: float
    held: bool
    failures: int


class _DraftView(View):
    kinds = (DRAFTS,)
    published: Mapping[str, Drafted]

    def _reset(self) -> None:
        self._drafts: dict[str, Drafted] = {}

    def _apply(self, changed: Changed) -> None:
        for key, record in changed.items():
            if drafted := _drafted(record, self._faults):
                self._drafts[key.name] = drafted
            else:
                self._drafts.pop(key.name, None)

    def _applied(self) -> None:
        self.published = dict(self._drafts)


class DraftShelf(Queue):
    def _set_up(self) -> None:
        super()._set_up()
        self._draft_view = _DraftView(self._follower)

    def drafts(self) -> Mapping[str, Drafted]:
        """By curated id, as of the last read. It is the same object until any of them changes."""
        self._draft_view.catch_up()
        return self._draft_view.published

    def claim_drafting(
        self, entry: Curated, policy: Policy, now: float, lease_until: float
    ) -> DraftClaim | Wait:
        """Lease the drafting of this version, and charge a call. "empty" means that it is done."""
        mark, key = draft_mark(entry), RecordKey(DRAFTING, entry.id)

        def work(step: Transaction) -> DraftClaim | Wait:
            found = step.read(key, RecordKey(DRAFTS, entry.id))
            drafted = _drafted(found.get(RecordKey(DRAFTS, entry.id)), self._faults)
            if drafted and drafted.mark == mark:
                return Wait("empty")
            lease = self.decoded(_Lease, found.get(key))
            lease = lease if lease and lease.mark == mark else _Lease(mark, now, False, 0)
            # A time that is further off was set by a clock that has since gone back.
            if now < lease.until <= (lease_until + 60 if lease.held else now + DAY_SECONDS):
                return Wait("leased" if lease.held else "backoff", lease.until)
            if wait := self._charge(step, owner(""), policy, now):
                return wait
            step.puts.append(_lease_record(key, replace(lease, until=lease_until, held=True)))
            return DraftClaim(entry, lease_until)

        return self.transact(work, durable=False)

    def release_drafting(self, claim: DraftClaim, now: float, *, failed: bool) -> None:
        """Give the lease back. Each failure puts the next try off for longer."""

        def work(step: Transaction) -> None:
            if lease := self._held_lease(step, claim):
                delay = _RETRY_SECONDS[min(lease.failures, len(_RETRY_SECONDS) - 1)] * failed
                ended = _Lease(lease.mark, now + delay, False, lease.failures + failed)
                step.puts.append(_lease_record(RecordKey(DRAFTING, claim.entry.id), ended))

        self.transact(work, journal=False, durable=False)

    def settle_drafting(self, claim: DraftClaim, drafted: Drafted) -> None:
        """Keep these in place of the entry's earlier drafts, if the lease is still held."""

        def work(step: Transaction) -> None:
            if self._held_lease(step, claim):
                earlier = _drafted(step.get(RecordKey(DRAFTS, claim.entry.id)), self._faults)
                step.puts.append(
                    layout.drafts_record(drafted.without(earlier.removed if earlier else ()))
                )
                step.deletes.append(RecordKey(DRAFTING, claim.entry.id))

        self.transact(work)

    def change_drafts(self, curated_id: str, change: Callable[[Drafted], Drafted]) -> None:
        def work(step: Transaction) -> None:
            if drafted := _drafted(step.get(RecordKey(DRAFTS, curated_id)), self._faults):
                step.puts.append(layout.drafts_record(change(drafted)))

        self.transact(work)

    def drop_drafts(self, curated_ids: Collection[str]) -> None:
        for lot in lots(RecordKey(DRAFTS, each) for each in curated_ids):
            self.backend.commit(delete=lot, patient=True)

    def _held_lease(self, step: Transaction, claim: DraftClaim) -> _Lease | None:
        lease = self.decoded(_Lease, step.get(RecordKey(DRAFTING, claim.entry.id)))
        ours = lease and (lease.mark, lease.until) == (draft_mark(claim.entry), claim.until)
        return lease if lease and ours and lease.held else None


def _lease_record(key: RecordKey, lease: _Lease) -> Record:
    return Record(key, encode(lease), expires_at=lease.until + DAY_SECONDS)


def _drafted(record: Record | None, faults: Faults) -> Drafted | None:
    if record is None or (drafted := faults.decoded(Drafted, record)) is None:
        return None
    rows = np.frombuffer(record.vector or b"", "<f4")
    return (
        replace(drafted, vectors=rows.reshape(len(drafted.phrasings), -1)) if rows.size else drafted
    )
