"""The Redis store as a whole: its life cycle, and the work that spans its parts.

lua/shared/keys.lua lists the keys. Each method is one script, and so atomic, except where that
would stall the server: long lists go a page at a time, `forget` erases in small lots, and one write
evicts at most a lot, so a lowered capacity is reached over the next writes.
"""

import json
import secrets
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from krites_core.errors import StoreError
from krites_core.policy import Policy
from krites_core.records import PERSON, Claim, Entry, Keys, Probe, Sighting, Sizes, StoredVerdict
from krites_core.stores import rows
from krites_core.stores.base import COUNTS_KEPT_SECONDS, MAX_SIGHTINGS, Counts, Setting
from krites_core.stores.redis.dynamic import DynamicTier, decode_entry, entry_arguments
from krites_core.stores.redis.link import StoreLostError
from krites_core.stores.redis.packing import batches, flat, pack, unpack
from krites_core.stores.redis.queue import Queue
from krites_core.stores.redis.static import StaticTier, decode_curated
from krites_core.text import digest

_UPKEEP_LOTS = 50


def _decode_ruling(packed: bytes) -> StoredVerdict:
    return rows.verdict(unpack(packed))


def _decode_count(pair: tuple[bytes, bytes]) -> tuple[tuple[int, str], float]:
    period, name = pair[0].decode().split(":", 1)
    return (int(period), name), float(pair[1])


class RedisStore(StaticTier, DynamicTier, Queue):
    """A `Store` under one key prefix, on a server or a cluster."""

    def exists(self) -> bool:
        return self._link.exists()

    def open(self) -> None:
        self._link.open()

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

    def maintain(self, now: float) -> None:
        try:
            self._link.recover()
            self._keep_up(now)
        except StoreLostError as error:
            self._on_fault(error)

    def _keep_up(self, now: float) -> None:
        self._apply_asks()
        self._repeat("expire", now)
        self._repeat("fold")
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

    def probe(self, keys: Keys, now: float) -> Probe:
        reply = self._link.run("probe", keys.wording, keys.case, keys.generated, now)
        generation, curated, pointer, generated, ruling, queued = reply
        return Probe(
            generation=self._link.era + int(generation),
            curated=self._one(curated, decode_curated),
            pointer=self._one(pointer, decode_entry),
            generated=self._one(generated, decode_entry),
            verdict=self._one(ruling, _decode_ruling),
            queued=bool(queued),
        )

    def settle(
        self,
        ruling: StoredVerdict,
        pointer: Entry | None,
        policy: Policy,
        *,
        claim: Claim | None,
        revisions: Mapping[str, str],
    ) -> bool:
        self._apply("touch", self._touched)
        written = self._link.run(
            "settle",
            *(ruling.asked.key, pack(rows.from_ruling(ruling)), digest(ruling.asked.tenant)),
            *(int(ruling.judge == PERSON), int(policy.verdict_capacity)),
            *(claim.token if claim else "", json.dumps(dict(revisions))),
            *(entry_arguments(pointer, policy, ruling.decided_at) if pointer else ()),
            patient=True,
        )
        return bool(written)

    def verdict(self, key: str) -> StoredVerdict | None:
        return self._one(self._link.read("HGET", "verdicts", key), _decode_ruling)

    def verdicts_after(self, position: int, count: int) -> list[tuple[int, StoredVerdict]]:
        def decode(pair: list[Any]) -> tuple[int, StoredVerdict]:
            return self._link.era + pair[0], _decode_ruling(pair[1])

        found: list[tuple[int, StoredVerdict]] = []
        position -= self._link.era
        while page := self._link.run("page", "verdicts", position, min(count - len(found), 200)):
            found += self._sound(page, decode)
            position = page[-1][0]
        return found

    def clear(self) -> None:
        self._link.run("clear", patient=True)

    def forget(self, tenant: str) -> None:
        # In the order that work flows, so that nothing moves into a part that is already done.
        for part in ("cases", "verdicts", "entries"):
            cursor = None
            while cursor != b"0":
                cursor = self._link.run("forget", digest(tenant), part, cursor or 0, patient=True)
        self._link.run("forgotten", tenant, patient=True)

    def erasures(self) -> int:
        return self._counter("erasures")

    def add_sighting(self, sighting: Sighting) -> None:
        self._link.run("sight", json.dumps(asdict(sighting)), MAX_SIGHTINGS)

    def sightings(self) -> list[Sighting]:
        found = self._link.read("LRANGE", "sightings", 0, -1)
        return self._sound(found, lambda line: Sighting(**json.loads(line)))

    def add_counts(self, counts: Counts) -> None:
        pairs = ((f"{period}:{name}", float(value)) for (period, name), value in counts.items())
        self._link.run("count", *flat(pairs))

    def counts(self) -> Counts:
        return dict(self._sound(self._link.scan("counts").items(), _decode_count))

    def sizes(self, now: float) -> Sizes:
        curated, dynamic, verdicts, queued, oldest = self._link.run("sizes", now)
        return Sizes(curated, dynamic, verdicts, queued, oldest and float(oldest))
