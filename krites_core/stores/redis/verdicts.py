"""Verdicts in Redis."""

import json
from collections.abc import Mapping
from typing import Any

from krites_core.policy import Policy
from krites_core.storage.records import PERSON, Claim, Entry, QueuedCase, StoredVerdict
from krites_core.stores import rows
from krites_core.stores.redis.dynamic import entry_arguments
from krites_core.stores.redis.keyspace import Keyspace
from krites_core.stores.redis.packing import Argument, pack, unpack
from krites_core.stores.redis.queue import case_arguments
from krites_core.text import digest

_AT_ONCE = 200


def decode_verdict(packed: bytes) -> StoredVerdict:
    return rows.verdict(unpack(packed))


def verdict_arguments(verdict: StoredVerdict) -> list[Argument]:
    """What `put_verdict` in verdicts.lua takes after the position and the key."""
    part = "decided" if verdict.judge == PERSON else "judged"
    return [pack(rows.from_verdict(verdict)), digest(verdict.asked.tenant), part, verdict.form]


class Verdicts(Keyspace):
    def settle(
        self,
        verdict: StoredVerdict,
        pointer: Entry | None,
        policy: Policy,
        *,
        claim: Claim | None,
        revisions: Mapping[str, str],
        follow_up: QueuedCase | None = None,
    ) -> bool:
        self._apply("touch", self._touched)
        written = self._link.run(
            "settle",
            *(verdict.asked.key, *verdict_arguments(verdict), verdict.asked.form),
            int(policy.verdict_capacity),
            *(claim.token if claim else "", json.dumps(dict(revisions))),
            *(case_arguments(follow_up) if follow_up else ("", "")),
            int(policy.queue_capacity),
            *(entry_arguments(pointer, policy, verdict.decided_at) if pointer else ()),
            patient=True,
        )
        return bool(written)

    def verdict(self, key: str) -> StoredVerdict | None:
        return self._one(self._link.read("HGET", "verdicts", key), decode_verdict)

    def verdicts_after(self, position: int, count: int) -> list[tuple[int, StoredVerdict]]:
        return self._verdicts(position, ("+inf", "BYSCORE"), count, 0)

    def verdicts_before(
        self, position: int | None, count: int, offset: int = 0
    ) -> list[tuple[int, StoredVerdict]]:
        start = "+inf" if position is None else position
        return self._verdicts(start, ("-inf", "BYSCORE", "REV"), count, offset)

    def _verdicts(
        self, start: int | str, towards: tuple[str, ...], count: int, offset: int
    ) -> list[tuple[int, StoredVerdict]]:
        def decode(pair: list[Any]) -> tuple[int, StoredVerdict]:
            return pair[0], decode_verdict(pair[1])

        found: list[tuple[int, StoredVerdict]] = []
        while wanted := min(count - len(found), _AT_ONCE):
            limit = ("LIMIT", offset, wanted, "WITHSCORES")
            if not (page := self._link.run("verdicts", f"({start}", *towards, *limit)):
                break
            found += self._sound(page, decode)
            start, offset = page[-1][0], 0
        return found

    def withdraw(self, key: str) -> None:
        self._link.run("withdraw", key)
