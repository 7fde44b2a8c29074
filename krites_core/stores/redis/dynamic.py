"""The dynamic tier in Redis."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from krites_core.policy import Policy
from krites_core.storage.records import Entry
from krites_core.stores import rows
from krites_core.stores.base import batches
from krites_core.stores.ranking import nearest_of_each
from krites_core.stores.redis.keyspace import Keyspace
from krites_core.stores.redis.packing import Argument, pack, unpack
from krites_core.text import digest
from krites_core.types import Vector


def decode_entry(reply: list[Any]) -> Entry:
    packed, asks = reply
    return rows.entry(unpack(packed) | {"asks": int(asks)})


def question_key(tenant: str, question: str) -> str:
    return digest(tenant, question)


def entry_arguments(entry: Entry, policy: Policy, now: float) -> list[Argument]:
    """What `put_entry` in entries.lua takes."""
    return [
        entry.asked.key,
        pack(rows.from_entry(entry)),
        entry.partition,
        digest(entry.asked.tenant),
        question_key(entry.asked.tenant, entry.asked.question),
        entry.curated_id or "",
        "" if entry.expires_at is None else float(entry.expires_at),
        entry.asks,
        int(policy.capacity),
        now,
    ]


class DynamicTier(Keyspace):
    def nearest_entries(
        self, partitions: Sequence[str], vector: Vector, floor: float, count: int, now: float
    ) -> list[tuple[Entry, float]]:
        def decode(reply: list[Any]) -> tuple[Entry, float]:
            return decode_entry(reply), rows.cosine(reply[0].partition(b"\n")[2], vector)

        query = (rows.raw(vector), float(floor), count, now)
        live = self._sound(self._link.run("nearest_entries", *query, *partitions), decode)
        return nearest_of_each(partitions, live, floor, count)

    def put_entry(self, entry: Entry, policy: Policy, now: float, *, unless: str = "") -> bool:
        self._apply("touch", self._touched)
        return bool(self._link.run("put", unless, *entry_arguments(entry, policy, now)))

    def remove_entries(self, keys: Collection[str]) -> int:
        return sum(self._link.run("remove", *batch) for batch in batches(keys))

    def remove_answers(self, tenant: str, question: str) -> int:
        removed = 0
        while lot := self._link.run("remove_answers", question_key(tenant, question)):
            removed += lot
        return removed

    def touch(self, key: str) -> None:
        self._touched.add(key)

    def pointers_to(self, curated_ids: Collection[str]) -> list[Entry]:
        wanted = {curated_id.encode() for curated_id in curated_ids}
        pointers = self._link.scan("entries:target") if wanted else {}
        return list(self._entries((key for key in pointers if pointers[key] in wanted), 0))

    def all_entries(self, now: float) -> Iterator[Entry]:
        self._apply("touch", self._touched)
        # The order is fixed first, since entries move to the end as a running app uses them.
        places = self._link.scan("entries:held:places")
        return self._entries(sorted(places, key=lambda key: places[key].partition(b":")[2]), now)

    def _entries(self, keys: Iterable[bytes], now: float) -> Iterator[Entry]:
        for batch in batches(keys):
            yield from self._sound(self._link.run("entries", now, *batch), decode_entry)
