"""What was served, and the feedback on it, in Redis."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from krites_core.storage.records import Feedback, ServedRow, Sighting, owner
from krites_core.stores import rows as codec
from krites_core.stores.base import batches
from krites_core.stores.redis.keyspace import Keyspace
from krites_core.stores.redis.packing import Argument, flat, pack, unpack
from krites_core.text import digest
from krites_core.types import Page


def _served_arguments(row: ServedRow) -> list[Argument]:
    value = digest(owner(row.asked.tenant)).encode() + pack(codec.from_served(row))
    return [row.hit_id, digest(row.curated_id), value]


def _decode_served(reply: list[Any]) -> ServedRow:
    return codec.served(unpack(reply[0]) | {"helpful": reply[1]})


def _decode_feedback(reply: list[Any]) -> tuple[Feedback, bool]:
    return codec.feedback(unpack(reply[0])), not reply[1]


class Served(Keyspace):
    def add_served(self, rows: Sequence[ServedRow], capacity: int, *, erasures: int) -> list[str]:
        limits, lots, disliked = (erasures - self._link.era, int(capacity)), batches(rows), []
        more = True
        while (lot := next(lots, [])) or more:
            more, found = self._link.run("add_served", *limits, *flat(map(_served_arguments, lot)))
            disliked += [hit_id.decode() for hit_id in found]
        return disliked

    def served(self, curated_id: str | None, offset: int, limit: int) -> Page[ServedRow]:
        entry = "" if curated_id is None else digest(curated_id)
        total, replies = self._link.run("served", entry, offset, limit)
        return Page(self._sound(replies, _decode_served), total)

    def served_row(self, hit_id: str) -> ServedRow | None:
        return self._one(self._link.run("served_row", hit_id), _decode_served)

    def put_feedback(self, feedback: Feedback, *, decided: bool = False) -> bool | None:
        before = self._link.run(
            "put_feedback",
            *(feedback.hit_id, digest(feedback.owner), int(feedback.helpful)),
            pack(asdict(feedback)),
            "" if feedback.helpful or decided else f"{feedback.form}:{feedback.entry}",
        )
        return None if before is None else bool(before)

    def all_feedback(self) -> Iterator[tuple[Feedback, bool]]:
        for hit_ids in batches(self._link.read("ZRANGE", "feedback:order", 0, -1)):
            yield from self._sound(self._link.run("feedback", *hit_ids), _decode_feedback)

    def add_sighting(self, sighting: Sighting) -> None:
        self._link.run("sight", json.dumps(asdict(sighting)))

    def sightings(self) -> list[Sighting]:
        found = self._link.read("LRANGE", "sightings", 0, -1)
        return self._sound(found, lambda line: Sighting(**json.loads(line)))
