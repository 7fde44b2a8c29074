"""The Redis store as a whole: its life cycle, and the work that spans its parts.

The files in lua/ list the keys. Each method is one script, and so atomic, except where that would
stall the server: long lists go a page at a time, `forget` erases in small lots, and one write
evicts at most a lot, so a lowered capacity is reached over the next writes.
"""

import secrets
from contextlib import suppress
from heapq import nlargest
from operator import itemgetter
from typing import Any

from krites_core.audiences import Labels, Viewer
from krites_core.errors import StoreError
from krites_core.storage.records import Keys, Probe, Sizes, owner
from krites_core.stores.base import (
    AFTER_A_LOSS,
    COUNTS_KEPT_SECONDS,
    Counts,
    Setting,
    StoreLostError,
    batches,
)
from krites_core.stores.redis.dynamic import DynamicTier, decode_entry
from krites_core.stores.redis.migration import migrate
from krites_core.stores.redis.packing import Argument, flat
from krites_core.stores.redis.queue import Queue
from krites_core.stores.redis.served import Served
from krites_core.stores.redis.static import StaticTier
from krites_core.stores.redis.verdicts import Verdicts, decode_verdict
from krites_core.text import digest

_UPKEEP_LOTS = 50


def _decode_count(pair: tuple[bytes, bytes]) -> tuple[tuple[int, str], float]:
    period, name = pair[0].decode().split(":", 1)
    return (int(period), name), float(pair[1])


class RedisStore(StaticTier, DynamicTier, Queue, Verdicts, Served):
    """A `Store` under one key prefix, on a server or a cluster."""

    _last_verdict = 0

    def exists(self) -> bool:
        return self._link.exists()

    def open(self) -> None:
        era = self._link.era
        self._link.open()
        migrate(self._link, self._on_fault)
        self._last_verdict = 0
        if era != self._link.era:
            with suppress(StoreError):
                self.put_setting("awaits_copy", AFTER_A_LOSS, overwrite=True)
        self._replica.catch_up()

    def setting(self, name: Setting) -> str | None:
        try:
            value: bytes | None = self._link.read("HGET", "meta", name)
        except StoreLostError:
            return None
        return None if value is None else value.decode()

    def put_setting(self, name: Setting, value: str, *, overwrite: bool) -> str:
        # Read first, so that an app can start on a server that is out of memory.
        current = self.setting(name)
        if current is not None and (current == value or not overwrite):
            return current
        return str(self._link.run("set", "HSET" if overwrite else "HSETNX", name, value).decode())

    def put_blob(self, name: str, value: bytes, *, erasures: int) -> None:
        self._link.run("put_blob", name, value, erasures - self._link.era, patient=True)

    def blob(self, name: str) -> bytes | None:
        value: bytes | None = self._link.run("read", "HGET", "blobs", name, patient=True)
        return value

    def maintain(self, now: float) -> None:
        try:
            self._link.recover()
            self._keep_up(now)
        except StoreLostError as error:
            self._on_fault(error)

    def _keep_up(self, now: float) -> None:
        # An older snapshot may lack verdicts alone, which no generation shows.
        if (position := int(self._link.read("HGET", "meta", "position") or 0)) < self._last_verdict:
            raise self._link.lose()
        self._last_verdict = position
        self._mend_eviction(now)
        self._apply_asks()
        self._repeat("expire", now)
        self._repeat("fold")
        self._replica.catch_up()
        if self._repeat("mend"):
            self._on_fault(StoreError("a vector set had lost vectors, which are being put back"))
        if self._link.run("new_hour", int(now // 3600)):
            oldest = now - COUNTS_KEPT_SECONDS
            old = (f"{period}:{name}" for period, name in self.counts() if 0 < period < oldest)
            for batch in batches(old):
                self._link.run("uncount", *batch)

    def _repeat(self, script: str, *arguments: float) -> int:
        """Run a script while it finds work, for a bounded time. Returns how often it did."""
        caller, lots = secrets.token_hex(8), 0
        while lots < _UPKEEP_LOTS and self._link.run(script, caller, *arguments) > 0:
            lots += 1
        return lots

    def _apply_asks(self) -> None:
        self._apply("touch", self._touched)
        self._apply("bump", self._bumped)

    def close(self) -> None:
        try:
            self._apply_asks()
        finally:
            self._link.close()

    def probe(self, keys: Keys, now: float, audience: Labels = frozenset()) -> Probe:
        reply = self._link.run("probe", keys.case, keys.generated, now, *keys.forms)
        stored_generation, pointer, generated, verdict, queued, by_person, complaints = reply
        generation = self._link.saw_generation(stored_generation)
        return Probe(
            generation=generation,
            curated=self._exact(generation, keys.wording, Viewer(audience, now)),
            pointer=self._one(pointer, decode_entry),
            generated=self._one(generated, decode_entry),
            verdict=self._one(verdict, decode_verdict),
            queued=bool(queued),
            by_person=self._one(by_person, decode_verdict),
            complaints=frozenset(entry.decode() for entry in complaints),
        )

    def clear(self) -> None:
        self._link.saw_generation(self._link.run("clear", patient=True))

    def forget(self, tenant: str) -> None:
        def run(operation: str, *arguments: Argument) -> Any:
            return self._link.run(operation, *arguments, patient=True)

        run("begin_forgetting")
        # In the order that work flows, so that nothing moves into a part that is already done.
        for part in ("cases", "judged", "decided", "cases", "entries"):
            while run("forget_held", digest(tenant), part):
                pass
        for name in ("served", "feedback"):
            cursor = None
            while cursor != b"0":
                cursor = run("forget_owned", digest(owner(tenant)), name, cursor or 0)
        self._link.saw_generation(run("end_forgetting", digest(tenant), tenant))

    def erasures(self) -> int:
        return self._link.era + int(self._link.read("HGET", "meta", "erasures"))

    def add_counts(self, counts: Counts) -> None:
        pairs = ((f"{period}:{name}", float(value)) for (period, name), value in counts.items())
        for batch in batches(pairs, 2_000):
            self._link.run("count", *flat(batch))

    def counts(self, top_uses: int | None = None) -> Counts:
        others: dict[tuple[int, str], float] = {}
        uses: dict[tuple[int, str], float] = {}
        cursor, too_few = None, -1.0
        while cursor != b"0":
            cursor, page = self._link.run("counts", cursor or 0, too_few)
            for key, value in self._sound(zip(page[::2], page[1::2], strict=True), _decode_count):
                (uses if key[1].startswith("used:") else others)[key] = value
            if top_uses is not None and len(uses) > top_uses:
                *highest, (_, too_few) = nlargest(top_uses + 1, uses.items(), itemgetter(1))
                uses = dict(highest)
        return others | uses

    def sizes(self, now: float) -> Sizes:
        curated, dynamic, verdicts, queued, oldest, whys = self._link.run("sizes", now)
        by_why = {why.decode(): int(n) for why, n in zip(whys[::2], whys[1::2], strict=True)}
        return Sizes(curated, dynamic, verdicts, queued, oldest and float(oldest), by_why)
