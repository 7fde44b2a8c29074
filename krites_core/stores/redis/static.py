"""The static tier in Redis.

A large import in one script would stall the server for a minute, so a write has three steps:

1. Stage it, in small lots, under keys of its own that expire if the writer dies.
2. Commit it, by renaming those keys to `pending`. Readers look there first, so every entry and
   every exact wording changes at this one moment.
3. Fold it into the main keys and the vector set, in small lots. Any process can carry this on.
   Until it ends, a search by meaning may miss a new wording, and never finds a replaced one.
"""

import secrets
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from krites_core.errors import KritesError
from krites_core.records import Neighbour, wordings
from krites_core.stores import rows
from krites_core.stores.ranking import nearest_distinct
from krites_core.stores.redis.keyspace import Keyspace
from krites_core.stores.redis.packing import Argument, batches, flat, pack, unpack
from krites_core.types import Curated, Vector

_TURN_POLL_SECONDS = 0.05


def decode_curated(packed: bytes) -> Curated:
    return rows.curated(unpack(packed))


def _staged(
    curated_id: str, entry: Curated | None, vectors: Mapping[str, Vector]
) -> list[Argument]:
    """One change, as stage.lua takes it."""
    if entry is None:
        return [curated_id, "", 0]
    keys = wordings(entry)
    pairs = ((key, rows.blob(vectors.get(key)) or b"") for key in keys)
    return [curated_id, pack(rows.from_curated(entry)), len(keys), *flat(pairs)]


class StaticTier(Keyspace):
    def generation(self) -> int:
        return self._counter("generation")

    def curated(self, ids: Collection[str]) -> dict[str, Curated]:
        replies = (reply for batch in batches(ids) for reply in self._link.run("curated", *batch))
        return {entry.id: entry for entry in self._sound(replies, decode_curated)}

    def all_curated(self) -> Iterator[Curated]:
        self._fold()
        position = 0
        while page := self._link.run("page", "curated", position, 200):
            yield from self._sound((packed for _, packed in page), decode_curated)
            position = page[-1][0]

    def wording_vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        found = (
            pair
            for batch in batches(keys)
            for pair in zip(batch, self._link.run("wording_vectors", *batch), strict=True)
            if pair[1]
        )
        return dict(self._sound(found, lambda pair: (pair[0], rows.vector(pair[1]))))

    def write_curated(
        self, entries: Sequence[Curated], vectors: Mapping[str, Vector], retire: Collection[str]
    ) -> None:
        changes: dict[str, Curated | None] = dict.fromkeys(retire)
        changes.update((entry.id, entry) for entry in entries)
        stage, growth = f"staged:{secrets.token_hex(8)}", 0
        try:
            for batch in batches(changes.items()):
                lot = flat(_staged(*change, vectors) for change in batch)
                growth += self._link.run("stage", stage, *lot, patient=True)
            while not self._link.run("commit", stage, len(changes), growth, patient=True):
                self._fold()
        except KritesError:
            # What filled the server's memory should not hold it until it expires.
            with suppress(KritesError):
                self._link.run("unstage", stage)
            raise
        # The write stands whatever happens next, and upkeep carries it on.
        try:
            self._fold()
        except KritesError as error:
            self._on_fault(error)

    def _fold(self) -> None:
        """Fold what is pending, or wait for the process that is doing so."""
        caller = secrets.token_hex(8)
        while more := self._link.run("fold", caller, patient=True):
            if more < 0:
                time.sleep(_TURN_POLL_SECONDS)

    def nearest_curated(self, vector: Vector, count: int) -> list[Neighbour]:
        entries: dict[str, Curated] = {}

        def decode(reply: list[bytes]) -> tuple[str, str, float]:
            packed, key, raw = reply
            entry = decode_curated(packed)
            entries[entry.id] = entry
            return entry.id, wordings(entry)[key.decode()], rows.cosine(raw, vector)

        found = self._sound(self._link.run("nearest_curated", rows.raw(vector), count), decode)
        return [
            Neighbour(entries[at], *near) for at, near in nearest_distinct(found, count).items()
        ]
