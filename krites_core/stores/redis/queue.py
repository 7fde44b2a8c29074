"""The judge's queue in Redis."""

import json
import secrets
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, Literal, cast

from krites_core.policy import Policy
from krites_core.storage.records import FOR_PEOPLE, Asked, Claim, QueuedCase, Wait
from krites_core.stores import rows
from krites_core.stores.base import URGENCY, batches, held
from krites_core.stores.budget import Spent, allow_call, day_of
from krites_core.stores.redis.keyspace import Keyspace
from krites_core.stores.redis.packing import Argument, flat, pack, unpack
from krites_core.text import digest

_Outcome = Literal["queued", "known", "dropped"]


def case_arguments(case: QueuedCase, **waiting: str) -> list[Argument]:
    """The record and the state that `enqueue` in cases.lua takes."""
    state = {
        "key": case.asked.key,
        "tenant": digest(case.asked.tenant),
        "since": repr(float(case.queued_at)),
        "weight": repr(float(case.weight)),
        "asks": case.asks,
        "attempts": case.attempts,
        "replaces": case.replaces,
        "audits": case.audits or "",
        "forecast": case.forecast,
        "why": case.why,
        "urgency": URGENCY[case.why],
        "for_people": case.why in FOR_PEOPLE,
        "abstained": rows.abstentions(case),
        "state": "open",
    }
    return [pack(rows.from_case(case)), json.dumps(state | waiting)]


def _decode_case(reply: list[Any]) -> QueuedCase:
    state = json.loads(reply[1])
    now = {name: state[name] for name in ("asks", "attempts", "why", "forecast", "abstained")}
    now |= {"weight": float(state["weight"]), "audits": state["audits"] or None}
    return rows.case(unpack(reply[0]) | now)


def _place(stored: bytes) -> tuple[int, int, float, str, str]:
    """Sorts a case's state as `all_queued` lists it. Its key comes last."""
    case = json.loads(stored)
    rank = float(case["weight"]) * case["asks"] / 4 ** case["attempts"]
    return -case["urgency"] * case["for_people"], -case["asks"], -rank, case["since"], case["key"]


class Queue(Keyspace):
    def enqueue(self, case: QueuedCase, policy: Policy) -> _Outcome:
        self._apply("bump", self._bumped)
        outcome = self._link.run("enqueue", *case_arguments(case), int(policy.queue_capacity))
        return cast(_Outcome, outcome.decode())

    def bump(self, key: str) -> None:
        self._bumped.add(key)

    def claim(
        self,
        policy: Policy,
        now: float,
        lease_until: float,
        *,
        judge: str = "",
        key: str | None = None,
        least_rank: float = 0.0,
    ) -> Claim | Wait:
        self._apply("bump", self._bumped)
        wanted = (now, day_of(now), json.dumps(judge), float(least_rank), key or "")
        while True:
            outcome, *detail = self._link.run("peek", *wanted)
            if outcome != b"due":
                return Wait(outcome.decode(), *map(float, detail))
            found, charges, tenants, calls, own_calls, next_call_at = detail
            spent = Spent(calls, own_calls, float(next_call_at))
            allowed = allow_call(spent, partial(int, tenants), policy, now, awaited=bool(key))
            if isinstance(allowed, Wait):
                return allowed
            token = secrets.token_hex(8)
            lease = (found, charges, token, now, day_of(now), lease_until, float(allowed))
            if reply := self._link.run("lease", *lease):
                if case := self._one(reply, _decode_case):
                    return Claim(case, token)
                self._link.run("dismiss", found, token)

    def calls_today(self, now: float) -> int:
        return int(self._link.read("HGET", "budget", day_of(now)) or 0)

    def renew(self, claims: Collection[Claim], lease_until: float) -> None:
        for batch in batches(claims):
            self._link.run("renew", lease_until, *flat(map(held, batch)))

    def release(
        self, claim: Claim, due: float, *, failed: bool, park: bool = False, abstained: str = ""
    ) -> None:
        self._apply("bump", self._bumped)
        state, judges = "parked" if park else "open", rows.abstentions(claim.case, abstained)
        self._link.run("release", *held(claim), due, int(failed), state, judges)

    def dismiss(self, claim: Claim) -> None:
        self._link.run("dismiss", *held(claim))

    def drop_feedback_case(self, asked: Asked) -> bool:
        return bool(self._link.run("drop_feedback_case", asked.key, asked.form))

    def queued(self, key: str) -> QueuedCase | None:
        return self._one(self._link.run("cases", key)[0], _decode_case)

    def all_queued(self, offset: int = 0) -> Iterator[QueuedCase]:
        self._apply("bump", self._bumped)
        places = sorted(self._sound(self._link.scan("cases:state").values(), _place))
        for keys in batches(place[-1] for place in places[offset:]):
            yield from self._sound(self._link.run("cases", *keys), _decode_case)
