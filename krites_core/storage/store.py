"""The store as a whole: its life cycle, a lookup's one read, erasing, and counting.

Each method is safe across threads, processes and forks. None reads a clock. They raise what the
backend raises, and a damaged record is reported and reads as absent.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

from krites_core.audiences import Labels, Viewer
from krites_core.errors import KritesError, StoreError, UnavailableError
from krites_core.search.indexes.base import Index
from krites_core.storage import layout
from krites_core.storage.backends import Location, backend_at
from krites_core.storage.base import fence_records
from krites_core.storage.codec import Faults
from krites_core.storage.contract import DamagedError, OnFault, Record, RecordKey, purge, walk
from krites_core.storage.drafts import DraftShelf
from krites_core.storage.follower import CLEAR, ERA, ERASURE, Found
from krites_core.storage.layout import (
    CASE,
    COMPLAINT,
    CURATED,
    DAY_SECONDS,
    ENTRY,
    PROMPT,
    RULING,
    SETTING,
    SIGHTING,
    VERDICT,
)
from krites_core.storage.records import PERSON, Keys, Probe, Sizes, owner
from krites_core.storage.served import ServedHistory
from krites_core.storage.verdicts import holding

COUNTS_KEPT_SECONDS = 90 * DAY_SECONDS
UPLOAD = "upload"
"""A kind that may hold any tenant's text, so `forget` erases it whole."""
ANSWER_SECONDS = 900
"""No model takes this long, so a miss is open for no longer."""
_FENCE_SECONDS = 7 * DAY_SECONDS
"""How long a forgotten tenant's fence stands."""
_COMMITS_KEPT = 50_000
_BUMPS_A_ROUND = 50
"""Each rewrites a case, which costs as much as a hit. The less asked go on adding up in memory."""

Setting = Literal["embedder", "width", "spread", "policy", "judge_paused", "awaits_copy"]
Counts = Mapping[tuple[int, str], float]
"""Counters by (period, name). A period is the start of an hour, or 0 for all time."""


def store_at(
    location: Location,
    *,
    index: Index | None,
    timeout_seconds: float,
    on_fault: OnFault,
    may_be_read_only: bool = False,
) -> "Store":
    """The store that `location` names, not yet opened."""
    faults = Faults(on_fault)
    backend = backend_at(
        location,
        timeout_seconds=timeout_seconds,
        on_fault=faults,
        may_be_read_only=may_be_read_only,
    )
    store = Store(backend, faults, timeout_seconds)
    if index is not None:
        store._entry_index.index = index
    return store


class Store(ServedHistory, DraftShelf):
    _swept_at = _counters_swept_at = -math.inf
    _forgot: tuple[str, float | None] | None = None
    """The name and expiry of the last fence that this cache raised for a tenant."""

    def exists(self) -> bool:
        """Whether the store has been created. It needs no `open`, and creates nothing."""
        return self.backend.open(create=False) is not None

    def open(self) -> None:
        """Create the store or update its format. After a `StoreLostError`, call it again."""
        earlier, self._entry_index.store_id = self._entry_index.store_id, self.backend.open() or ""
        self._follower.start()
        self._background.start()
        if earlier not in ("", self._entry_index.store_id):
            self.put_setting("awaits_copy", layout.AFTER_A_LOSS, overwrite=True)
        with self._reporting():
            self.finish_import()
        self._catch_up_views()

    def load(self) -> None:
        """Read into memory what lookups search, so that the first one does not have to."""
        self.snapshot.catch_up()
        try:
            self._entry_index.catch_up()
        except (StoreError, UnavailableError) as error:
            self._faults(error)  # Exact matches need no index, and upkeep tries again.

    @property
    def era(self) -> int:
        """Changes when the store may have lost data, or gone back to an earlier state."""
        return self._follower.era

    def close(self) -> None:
        try:
            self.save_asks()
        finally:
            self.backend.close()
            self._entry_index.close()

    def maintain(self, now: float) -> None:
        """Upkeep, about once a second: follow, save what is buffered, and drop what is too old."""
        self.finish_import()
        try:
            if not self.backend.read_only:
                self._tidy(now)
        finally:
            self._catch_up_views()

    def _tidy(self, now: float) -> None:
        with self._reporting():
            self._save_touches()
            self._save_bumps(_BUMPS_A_ROUND)
        sweeping = abs(now - self._swept_at) >= 60
        for kind in self.backend.kinds() if sweeping else [ENTRY]:
            with self._reporting():
                purge(self.backend, kind, expired_by=now)
        self._swept_at = now if sweeping else self._swept_at
        if abs(now - self._counters_swept_at) >= 3600:
            self._counters_swept_at = now
            old = [at for at in self.counts(0) if 0 < at[0] < now - COUNTS_KEPT_SECONDS]
            if old:
                self.backend.add(drop=[layout.counter_name(*at) for at in old])
        self.backend.trim(_COMMITS_KEPT)
        self.trim()

    def save_asks(self) -> None:
        self._save_touches()
        self._save_bumps()

    def _catch_up_views(self) -> None:
        if any(view.used for view in self._background.views):
            with self._reporting():
                self._background.read(patient=True)
        for view in self._follower.views + self._background.views:
            if view.used:
                with self._reporting():
                    view.catch_up()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except KritesError as error:
            self._faults(error)

    def ping(self) -> None:
        """Raises if a lookup could not read the store now."""
        self._follower.read(patient=False)

    def damage_seen(self) -> int:
        """Rises each time that this process leaves out something damaged."""
        return self._faults.damage

    def setting(self, name: Setting) -> str | None:
        """What the store remembers of the app that uses it."""
        return self.table(SETTING, str).get(name)

    def put_setting(self, name: Setting, value: str, *, overwrite: bool) -> str:
        """Write a setting, unless it is set and not to be overwritten. Returns its value after."""
        settings = self.table(SETTING, str)
        return settings.update(name, lambda old: value if overwrite or old is None else old) or ""

    # A lookup

    def probes(self, many: Sequence[Keys], now: float, audience: Labels) -> list[Probe]:
        """Read one question's exact keys under several system prompts, in one trip."""
        verdicts: list[RecordKey] = []
        others = [RecordKey(ENTRY, many[0].generated)]
        for keys in dict.fromkeys(many):
            verdicts += [RecordKey(RULING, form) for form in keys.forms]
            verdicts += [RecordKey(COMPLAINT, form) for form in keys.forms[:1]]
            verdicts.append(RecordKey(VERDICT, keys.case))
            others += RecordKey(ENTRY, keys.case), RecordKey(CASE, keys.case)
        try:
            found, generation = self._follower.read_at(verdicts + others, patient=False)
        except DamagedError as error:
            # Curated answers can be served without the dynamic tier and the queue.
            self._faults(error)
            found, generation = self._follower.read_at(verdicts, patient=False)
        edition, curated = self.snapshot.begin(many[0].wording, Viewer(audience, now))
        generated = self._entry(found.get(others[0]), now)
        probe = Probe(generation, edition, curated, None, generated, None, queued=False)
        if len(found) == bool(generated) and not any(at.case in self._unsaved for at in many):
            return [probe] * len(many)
        filled = {keys: self._filled(probe, keys, found, now, audience) for keys in set(many)}
        return [filled[keys] for keys in many]

    def _filled(
        self, probe: Probe, keys: Keys, found: Found, now: float, audience: Labels
    ) -> Probe:
        case = found.get(RecordKey(CASE, keys.case))
        # One that lacks its system prompt has to be queued again, with the prompt.
        waiting = self._waiting(case) if case and case.tags else None
        is_stored = bool(case and case.body) and not (waiting and waiting.lacks_prompt)
        forms = [at for form in keys.forms if (at := RecordKey(RULING, form)) in found]
        complaint = found.get(RecordKey(COMPLAINT, keys.forms[0])) if keys.forms else None
        return probe._replace(
            pointer=self._entry(found.get(RecordKey(ENTRY, keys.case)), now),
            verdict=holding(self._log(found.get(RecordKey(VERDICT, keys.case)))),
            queued=keys.case in self._unsaved or is_stored,
            by_person=self._by_people(self._rulings(found, forms, audience)) if forms else None,
            complaints=frozenset((self.decoded(dict[str, str], complaint) or {}).values()),
        )

    # Erasing. Each raises a fence first, so that what is under way can write nothing afterwards.

    def clear(self) -> None:
        """Remove the dynamic tier, the queue and the sightings."""
        self._raise(fence_records(CLEAR))
        for kind in (CASE, PROMPT, ENTRY, SIGHTING):
            purge(self.backend, kind)
        self._follower.read(patient=True)
        self._catch_up_views()

    def forget(self, tenant: str, now: float) -> None:
        """Erase a tenant's records of every kind."""
        whose = owner(tenant)
        self._forgot = whose, now + _FENCE_SECONDS
        self._raise(fence_records(whose, expires_at=now + _FENCE_SECONDS))
        # The cases go first, since a verdict that is under way needs its case.
        purge(self.backend, CASE, tenant=whose)
        logs = walk(self.backend, VERDICT, tenant=whose, bodies=False)
        self._drop_logs([record for record in logs if PERSON in record.tags])
        for kind in self.backend.kinds():
            purge(self.backend, kind, tenant=None if kind == UPLOAD else whose)
        self._raise(fence_records(ERASURE))
        self._catch_up_views()
        self.backend.scrub()

    def unasked_since(self, tenant: str, now: float) -> int:
        """The generation to go by for an answer whose miss nobody recorded, as of the last read.

        It may be from before a recent `forget`, unless it follows this cache's own.
        """
        generation, fence = self._follower.generation, self._follower.fences.get(owner(tenant))
        if fence is None or self._forgot == (fence.key.name, fence.expires_at):
            return generation
        return 0 if now < (fence.expires_at or 0) - _FENCE_SECONDS + ANSWER_SECONDS else generation

    def _raise(self, fence: list[Record]) -> None:
        self.backend.commit(fence, patient=True)
        self._follower.read(patient=True)
        self.save_cases()  # It drops those that the fence covers.

    def erasures(self) -> int:
        """Changes with `forget` and undo, and when the store is reopened after a loss."""
        self._follower.read(patient=True)
        return self._follower.raised_at(ERASURE)

    def shared_erasures(self) -> int:
        """The same, as a number that every process agrees on."""
        return self.erasures() % ERA

    # Counting

    def add_counts(self, counts: Counts) -> None:
        """Add to counters. Upkeep drops hours older than `COUNTS_KEPT_SECONDS`."""
        self.backend.add({layout.counter_name(*key): amount for key, amount in counts.items()})

    def counts(self, top_uses: int | None = None) -> Counts:
        """Every counter. With `top_uses`, only that many of the entries' own, the highest."""
        found = self.backend.counters()
        if top_uses is not None:
            prefix = layout.counter_name(0, "used:")
            uses = [(-found.pop(name), name) for name in list(found) if name.startswith(prefix)]
            found |= {name: -amount for amount, name in heapq.nsmallest(top_uses, uses)}
        named = ((name.partition(":"), amount) for name, amount in found.items())
        return {(int(period), name): amount for (period, _, name), amount in named}

    def sizes(self, now: float) -> Sizes:
        """How much is stored, counting only live entries."""
        count, cases = self.backend.count, [each.waiting.case for each in self._listed()]
        held = count(ENTRY)
        expired = self.backend.scan(ENTRY, expired_by=now, limit=held + 1, bodies=False)
        oldest = min((case.queued_at for case in cases), default=None)
        by_why: dict[str, int] = dict(Counter(case.why for case in cases))
        return Sizes(
            count(CURATED), held - len(expired), count(VERDICT), len(cases), oldest, by_why
        )
