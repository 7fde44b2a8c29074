"""The judge's queue and its limits in Redis."""

import secrets
from collections.abc import Collection, Iterator
from typing import Any, Literal, cast

from krites_core.policy import Policy
from krites_core.records import Claim, QueuedCase, Wait
from krites_core.stores import rows
from krites_core.stores.base import DAY_SECONDS, held
from krites_core.stores.redis.keyspace import Keyspace
from krites_core.stores.redis.packing import batches, flat, pack, unpack
from krites_core.text import digest

_Outcome = Literal["queued", "known", "dropped"]


def _decode_case(reply: list[Any]) -> QueuedCase:
    packed, asks, attempts = reply
    return rows.case(unpack(packed) | {"asks": asks, "attempts": attempts})


class Queue(Keyspace):
    def enqueue(self, case: QueuedCase, policy: Policy) -> _Outcome:
        self._apply("bump", self._bumped)
        outcome = self._link.run(
            "enqueue",
            *(case.asked.key, pack(rows.from_case(case)), digest(case.asked.tenant)),
            *(case.replaces, float(case.weight), case.queued_at, case.asks, case.attempts),
            int(policy.queue_capacity),
        )
        return cast(_Outcome, outcome.decode())

    def bump(self, key: str) -> None:
        self._bumped.add(key)

    def claim(self, policy: Policy, now: float, lease_until: float) -> Claim | Wait:
        self._apply("bump", self._bumped)
        per_day, per_second = policy.judge_calls_per_day, policy.judge_calls_per_second
        limits = (
            "" if per_day is None else int(per_day),
            float(1 / per_second) if per_second else "",
        )
        while True:
            token = secrets.token_hex(8)
            outcome, *detail = self._link.run(
                "claim", token, now, lease_until, DAY_SECONDS, *limits
            )
            if outcome != b"claimed":
                return Wait(outcome.decode(), *map(float, detail))
            key, reply = detail
            if case := self._one(reply, _decode_case):
                return Claim(case, token)
            self._link.run("dismiss", key, token)

    def renew(self, claims: Collection[Claim], lease_until: float) -> None:
        self._link.run("renew", lease_until, *flat(map(held, claims)))

    def release(self, claim: Claim, due: float, *, failed: bool, park: bool = False) -> None:
        self._apply("bump", self._bumped)
        self._link.run("release", *held(claim), due, int(failed), "parked" if park else "open")

    def dismiss(self, claim: Claim) -> None:
        self._link.run("dismiss", *held(claim))

    def queued(self, key: str) -> QueuedCase | None:
        return self._one(self._link.run("cases", key)[0], _decode_case)

    def all_queued(self) -> Iterator[QueuedCase]:
        self._apply("bump", self._bumped)
        keys = self._link.read("ZRANGE", "cases:since", 0, -1)
        replies = (reply for batch in batches(keys) for reply in self._link.run("cases", *batch))
        cases = self._sound(replies, _decode_case)
        return iter(sorted(cases, key=lambda case: (-case.asks, -case.weight / 4**case.attempts)))
