"""The queue of cases, and the limits on judge calls that all of a store's processes share.

A process that claims or lists cases follows the queue in memory. A claim is one commit, which
leases the case and charges the call. Calls are counted by the UTC day of the process that makes
them, so clocks on either side of midnight each spend their own day's calls.
"""

import bisect
import heapq
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import repeat
from typing import Literal, NamedTuple, get_args

from krites_core.forks import PerProcess
from krites_core.policy import Policy
from krites_core.storage import layout
from krites_core.storage.base import Records, Tally, Transaction
from krites_core.storage.codec import encode
from krites_core.storage.contract import LOT, Record, RecordKey, lots
from krites_core.storage.follower import CLEAR, Changed, View
from krites_core.storage.layout import (
    BUDGET,
    CASE,
    DAY_SECONDS,
    ENTRY,
    NEXT_CALL,
    PROMPT,
    VERDICT,
    Waiting,
)
from krites_core.storage.records import FOR_PEOPLE, Claim, QueuedCase, Wait, Why, owner

_URGENCY = {why: rank for rank, why in enumerate(reversed(get_args(Why)))}
# A time further off than these was set by a clock that has since gone back.
_FURTHEST_DUE_SECONDS, _FURTHEST_CALL_SECONDS = 600, 60
_RESERVE = 0.5
_HEAD_START_SECONDS = 1.0

Enqueued = Literal["queued", "known", "late", "dropped"]


class _Listed(NamedTuple):
    """A case in memory, without its vector. These sort best first."""

    minus_rank: float
    queued_at: float
    place: float
    key: str
    tenant: str
    waiting: Waiting


class _Backlog(View):
    kinds = (CASE, BUDGET)

    def _reset(self) -> None:
        self.cases: list[_Listed] = []
        """Best first."""
        self.sizes: Counter[str] = Counter()
        """By tenant."""
        self.calls: defaultdict[int, dict[str, int]] = defaultdict(dict)
        """By day, and then by tenant."""
        self._by_key: dict[str, _Listed] = {}

    def _apply(self, changed: Changed) -> None:
        for key, record in changed.items():
            if key.kind == CASE:
                self._replace(key.name, record)
            elif key != NEXT_CALL:
                day, _, tenant = key.name.partition(":")
                self.calls[int(day)][tenant] = self._faults.decoded(int, record) or 0
                if record is None and not tenant:
                    del self.calls[int(day)]

    def _replace(self, key: str, record: Record | None) -> None:
        if old := self._by_key.pop(key, None):
            del self.cases[bisect.bisect_left(self.cases, old)]
            self.sizes[old.tenant] -= 1
            if not self.sizes[old.tenant]:
                del self.sizes[old.tenant]
        if record and (waiting := self._faults.decoded(Waiting, record)):
            case = waiting.case
            rank = case.weight * case.asks / 4**case.attempts
            new = _Listed(-rank, case.queued_at, record.sort or 0.0, key, record.tenant, waiting)
            bisect.insort(self.cases, self._by_key.setdefault(key, new))
            self.sizes[new.tenant] += 1

    def best(self, is_open: Callable[[Waiting], bool], least_rank: float, now: float) -> str | Wait:
        """The key of the best case that is due, of the tenants that have had the fewest calls."""
        calls, best, later = self.calls.get(_day(now), {}), None, []
        fewest = min(map(calls.get, self.sizes, repeat(0)), default=0)
        for minus_rank, _, _, key, tenant, waiting in self.cases:
            if minus_rank > -least_rank and waiting.case.asks == 1:
                continue
            if (best and calls.get(tenant, 0) >= best[0]) or not is_open(waiting):
                continue
            if not _is_due(waiting, now):
                later.append(waiting)
            elif (best := (calls.get(tenant, 0), key))[0] == fewest:
                break
        return best[1] if best else _wait_for(later)


class Queue(Records):
    _saving = PerProcess(threading.RLock)
    _unsaved = PerProcess(dict[str, tuple[QueuedCase, int, Policy]])

    def _set_up(self) -> None:
        super()._set_up()
        self._backlog = _Backlog(self._background)
        self._bumped = Tally()
        self._tenants = (-1.0, 0)
        self.on_dropped: Callable[[], None] = lambda: None
        """Called for each case that a full queue loses."""

    def _current_backlog(self) -> _Backlog:
        self._background.read(patient=True)
        return self._backlog.current()

    def _listed(self) -> list[_Listed]:
        self.save_cases()
        with self._current_backlog():
            return self._backlog.cases.copy()

    def _waiting(self, record: Record | None) -> Waiting | None:
        if waiting := self.decoded(Waiting, record):
            layout.add_vector(waiting.case.asked, record)
        return waiting

    def _with_prompts(self, cases: list[QueuedCase]) -> list[QueuedCase]:
        """The cases with the text of their system prompts, where that is stored."""
        names = {case.asked.prompt.name for case in cases if case.asked.prompt}
        texts = {at: self.decoded(str, found) for at, found in self.read(PROMPT, names).items()}
        return [
            replace(case, asked=replace(case.asked, instructions=text, prompt=None))
            if case.asked.prompt and (text := texts.get(case.asked.prompt.name))
            else case
            for case in cases
        ]

    # Adding and removing

    def enqueue(
        self,
        case: QueuedCase,
        policy: Policy,
        *,
        since: int | None = None,
        may_overfill: bool = False,
    ) -> Enqueued:
        """Add a case. One that is already there is `known`, and is bumped.

        It is `late` if a `clear` or its tenant's `forget` came after the generation `since`.
        A known case also takes the new one's `why`, `audits` and weight if that `why` is more
        urgent, and loses its lease if it is now for people. A full queue loses the lowest-ranked
        case of the tenant that has most: never a leased one, and those for people last.
        A case that is about to be judged `may_overfill` it.
        """

        def work(step: Transaction) -> Enqueued:
            record = step.get(RecordKey(CASE, case.asked.key))
            if step.is_fenced(since, CLEAR, owner(case.asked.tenant)):
                return "late"
            self._add_case(step, case, record)
            return "known" if record else "queued"

        if not (policy.queue_capacity or may_overfill):
            self.on_dropped()
            return "dropped"
        urgent = case.why in FOR_PEOPLE
        outcome = self.transact(work, patient=urgent, durable=urgent, likely_new=True)
        if outcome == "queued" and not may_overfill:
            self.grew(CASE, policy.queue_capacity, trim=self._trim_queue)
        return outcome

    def enqueue_soon(self, case: QueuedCase, policy: Policy, since: int) -> bool:
        """Keep a case that has no verdict in memory until `save_cases`. False if too many are."""
        if len(self._unsaved) >= min(LOT, policy.queue_capacity):
            return False
        if self._unsaved.setdefault(case.asked.key, (case, since, policy))[0] is not case:
            self.bump(case.asked.key)
        return True

    def save_cases(self, key: str | None = None, *, trim: bool = True) -> None:
        """Write the cases in memory in one commit, or just `key`, which waits for no other thread.

        One that was erased or decided meanwhile is left out.
        """

        def work(step: Transaction) -> None:
            found = step.read(*(RecordKey(kind, at) for at in cases for kind in (CASE, VERDICT)))
            for name, (case, since, _) in cases.items():
                erased = step.is_fenced(since, CLEAR, owner(case.asked.tenant))
                if not (erased or RecordKey(VERDICT, name) in found):
                    self._add_case(step, case, found.get(RecordKey(CASE, name)))

        if not self._unsaved:
            return
        with nullcontext() if key else self._saving:
            cases = {at: kept for at, kept in self._unsaved.copy().items() if key in (None, at)}
            try:
                self.transact(work, patient=key is None, durable=False, likely_new=True)
            finally:
                saved = [kept for at in cases if (kept := self._unsaved.pop(at, None))]
        if saved and trim:
            self.grew(CASE, saved[0][2].queue_capacity, len(saved), trim=self._trim_queue)

    def _add_case(self, step: Transaction, case: QueuedCase, record: Record | None = None) -> None:
        waiting = self._waiting(record)
        waiting = _asked_again(waiting, 1) if waiting else Waiting(case)
        if _URGENCY[case.why] > _URGENCY[waiting.case.why]:
            forecast = case.forecast or waiting.case.forecast
            urgent = replace(waiting.case, why=case.why, audits=case.audits, weight=case.weight)
            token = "" if case.why in FOR_PEOPLE else waiting.token
            waiting = replace(waiting, case=replace(urgent, forecast=forecast), token=token)
        mark = case.asked.prompt
        lacking = mark is not None and step.get(RecordKey(PROMPT, mark.name)) is None
        new = layout.case_record(replace(waiting, lacks_prompt=lacking))
        step.puts.append(new._replace(sort=record.sort) if record else new)
        step.puts += layout.prompt_records(case.asked)

    def _change(
        self,
        keys: Iterable[str],
        change: Callable[[Waiting, Transaction], Waiting | None],
        *,
        durable: bool = False,
    ) -> int:
        """Rewrite cases, or remove those for which `change` gives None, and count the removed."""

        def change_lot(lot: list[str]) -> int:
            def work(step: Transaction) -> list[Record]:
                removed = []
                for key, record in step.read(*(RecordKey(CASE, at) for at in lot)).items():
                    waiting = self._waiting(record)
                    if (changed := waiting and change(waiting, step)) is None:
                        step.deletes.append(key)
                        removed.append(record)
                    elif changed is not waiting:
                        step.puts.append(layout.case_record(changed)._replace(sort=record.sort))
                return removed

            self._drop_prompts(removed := self.transact(work, durable=durable))
            return len(removed)

        return sum(map(change_lot, lots(keys)))

    def _drop_prompts(self, removed: Iterable[Record]) -> None:
        """A new case rewrites its prompt, so one that has the same version is still unused."""
        names = {tag for record in removed for tag in record.tags}
        for record in self.read(PROMPT, names).values():
            if not self.backend.scan(CASE, tag=record.key.name, limit=1, bodies=False):
                self.backend.commit((), [record.key], {record.key: record.version}, patient=True)

    def _trim_queue(self, capacity: int) -> int:
        if (held := self.backend.count(CASE)) <= capacity:
            return held
        # Cases keep coming meanwhile, and saving those must not start another trim.
        self._save_bumps(trim=False)
        with self._current_backlog():
            listed = self._backlog.cases.copy()
        sizes, latest = Counter(each.tenant for each in listed), dict[str, float]()
        spare: defaultdict[str, list[_Listed]] = defaultdict(list)
        for each in sorted(listed, key=lambda at: (at.waiting.case.why not in FOR_PEOPLE, at[:3])):
            latest[each.tenant] = max(latest.get(each.tenant, 0.0), each.place)
            spare[each.tenant] += [] if each.waiting.token else [each]
        largest = sorted((-size, latest[tenant], tenant) for tenant, size in sizes.items())
        keys: list[str] = []
        while largest and len(listed) - len(keys) > capacity:
            minus_size, place, tenant = heapq.heappop(largest)
            if spare[tenant]:
                keys.append(spare[tenant].pop().key)
                heapq.heappush(largest, (minus_size + 1, place, tenant))
        for _ in range(self._change(keys, lambda waiting, _: waiting if waiting.token else None)):
            self.on_dropped()
        return len(listed) - len(keys)

    def drop_cases(self, is_needless: Callable[[QueuedCase], bool]) -> None:
        """Remove each case that `is_needless`. It is asked again as the case is removed."""
        cases = (each.waiting.case for each in self._listed())
        keys = [case.asked.key for case in cases if is_needless(case)]
        self._change(keys, lambda waiting, _: None if is_needless(waiting.case) else waiting)

    def bump(self, key: str) -> None:
        """Count another ask of a case, which also unparks it once it is due. Upkeep saves it."""
        self._bumped.add(key)

    def _save_bumps(self, most: int | None = None, *, trim: bool = True) -> None:
        asks = self._bumped.take(most)
        self.save_cases(trim=trim)
        self._change(asks, lambda waiting, _: _asked_again(waiting, asks[waiting.case.asked.key]))

    # Listing

    def queued(self, key: str) -> QueuedCase | None:
        self.save_cases(key)
        return next(iter(self._cases([key])), None)

    def is_leased(self, key: str) -> bool:
        waiting = self.decoded(Waiting, self.read(CASE, [key]).get(key))
        return bool(waiting and waiting.token)

    def all_queued(self, offset: int = 0) -> Iterator[QueuedCase]:
        """Every case, read as needed: those for people, then the most asked, then by rank."""

        def order(each: _Listed) -> tuple[object, ...]:
            case = each.waiting.case
            return -_URGENCY[case.why] * (case.why in FOR_PEOPLE), -case.asks, *each[:3]

        self._save_bumps()
        for lot in lots(sorted(self._listed(), key=order)[offset:]):
            yield from self._cases([each.key for each in lot])

    def _cases(self, keys: list[str]) -> list[QueuedCase]:
        found = self.read(CASE, keys)
        return self._with_prompts(
            [at.case for key in keys if (at := self._waiting(found.get(key)))]
        )

    # Claiming

    def claim(
        self,
        policy: Policy,
        now: float,
        lease_until: float,
        *,
        judge: str = "",
        key: str | None = None,
        least_rank: float = 0.0,
        only: Container[str] | None = None,
        may_lag: bool = False,
    ) -> Claim | Wait:
        """Lease the highest-ranked case that is due, and charge a call to the judge's limits.

        Tenants take turns: the case is from those that have had the fewest calls today. It passes
        over cases for people, those that `judge` abstained on, those asked once and ranked under
        `least_rank`, and keys that are not in `only`. With `key` just that case is tried, and as
        someone is waiting, the call may run up to a second ahead of the even spacing.
        `may_lag` leaves the cases and asks in memory to upkeep, as long as a saved case is due.
        """

        def is_for_judge(waiting: Waiting) -> bool:
            case = waiting.case
            if case.why in FOR_PEOPLE or waiting.lacks_prompt or judge in case.abstained:
                return False
            return only is None or case.asked.key in only

        def best() -> str | Wait:
            with self._current_backlog():
                return self._backlog.best(is_for_judge, least_rank, now)

        def choose() -> str | Wait:
            if isinstance(chosen := best(), Wait) and (self._unsaved or self._bumped):
                self._save_bumps()
                return best()
            return chosen

        def work(step: Transaction) -> Claim | Wait | None:
            if isinstance(chosen := key or choose(), Wait):
                return chosen
            record = step.get(RecordKey(CASE, chosen))
            if not (record and (waiting := self._waiting(record))):
                step.deletes += [record.key] if record else []
                return Wait("empty") if key else None
            if not (is_for_judge(waiting) and _is_due(waiting, now)):
                return _wait_for([waiting] if is_for_judge(waiting) else []) if key else None
            case = replace(waiting.case, attempts=0) if waiting.parked else waiting.case
            [case] = self._with_prompts([case])
            if case.asked.prompt:
                new = replace(waiting, lacks_prompt=True)
            elif wait := self._charge(step, record.tenant, policy, now, awaited=bool(key)):
                return wait
            else:
                new = _leased(case, now, lease_until)
            step.puts.append(layout.case_record(new)._replace(sort=record.sort))
            return None if new.lacks_prompt else Claim(case, new.token)

        if key:
            if claim := self._claim_unsaved(key, is_for_judge, now, lease_until):
                return claim
            self.save_cases(key)
        elif not may_lag:
            self._save_bumps()
        while (outcome := self.transact(work, patient=key is None, durable=False)) is None:
            pass
        return outcome

    def _claim_unsaved(
        self, key: str, is_open: Callable[[Waiting], bool], now: float, lease_until: float
    ) -> Claim | None:
        """A first asker's new case is written already leased, which spares the request a commit."""
        if (kept := self._unsaved.get(key)) is None:
            return None
        case, since, policy = kept
        new, tenant = _leased(case, now, lease_until), owner(case.asked.tenant)

        def work(step: Transaction) -> bool:
            known = step.read(RecordKey(CASE, key), RecordKey(VERDICT, key))
            if known or step.is_fenced(since, CLEAR, tenant):
                return False
            if self._charge(step, tenant, policy, now, awaited=True):
                return False
            step.puts += layout.case_record(new), *layout.prompt_records(case.asked)
            return True

        if not (
            is_open(new) and self.transact(work, patient=False, durable=False, likely_new=True)
        ):
            return None
        self._unsaved.pop(key, None)
        self.grew(CASE, policy.queue_capacity, trim=self._trim_queue)
        return Claim(case, new.token)

    def charge(self, policy: Policy, now: float) -> Wait | None:
        """Charge a call that is for no case to the judge's limits, or say why it has to wait."""
        return self.transact(lambda step: self._charge(step, owner(""), policy, now), durable=False)

    def _charge(
        self, step: Transaction, tenant: str, policy: Policy, now: float, *, awaited: bool = False
    ) -> Wait | None:
        """A tenant that has had its equal share of the day's calls leaves a reserve for the others.

        That is half of the calls at midnight, and it shrinks to none as the day ends.
        """
        day = _day(now)
        found = step.read(NEXT_CALL, *_budget_keys(day, tenant), likely_there=True)
        calls, own = (self.decoded(int, found.get(at)) or 0 for at in _budget_keys(day, tenant))
        if (limit := policy.judge_calls_per_day) is not None:
            midnight = (day + 1) * DAY_SECONDS
            if calls >= limit:
                return Wait("daily", midnight)
            released_at = midnight - DAY_SECONDS * (limit - calls) / (_RESERVE * limit)
            if now < released_at and own * self._count_tenants(now) >= limit:
                return Wait("daily", released_at)
        next_call_at = now
        if policy.judge_calls_per_second is not None:
            gap = 1 / policy.judge_calls_per_second
            allowed_at = self.decoded(float, found.get(NEXT_CALL)) or 0.0
            if allowed_at > now + gap + _FURTHEST_CALL_SECONDS:
                allowed_at = now
            if now < (start := allowed_at - _HEAD_START_SECONDS * awaited):
                return Wait("rate", start)
            next_call_at = max(now, allowed_at) + gap
        step.puts.append(Record(NEXT_CALL, encode(next_call_at)))
        self._count_calls(step, found, day, tenant, 1)
        return None

    def _count_calls(
        self, step: Transaction, found: Mapping[RecordKey, Record], day: int, tenant: str, by: int
    ) -> None:
        for whose in ("", tenant):
            calls = self.decoded(int, found.get(layout.budget_key(day, whose))) or 0
            step.puts.append(layout.budget_record(day, max(calls + by, 0), whose))

    def _count_tenants(self, now: float) -> int:
        """The large kinds are counted only once a minute."""
        if self._tenants[0] != now // 60:
            counts = (len(self.backend.holders(kind)) for kind in (ENTRY, VERDICT))
            self._tenants = now // 60, max(counts)
        with self._current_backlog():
            return max(self._tenants[1], len(self._backlog.sizes))

    def calls_today(self, now: float) -> int:
        """How many calls have been charged to the day's limit."""
        key = layout.budget_key(_day(now))
        return self.decoded(int, self._follower.read([key], patient=True).get(key)) or 0

    def renew(self, claims: Collection[Claim], lease_until: float) -> None:
        """Extend those leases that are still held."""
        self._change_held(claims, lambda waiting, _: replace(waiting, due=lease_until))

    def release(
        self, claim: Claim, due: float, *, failed: bool, park: bool = False, abstained: str = ""
    ) -> None:
        """Give a case back until `due`, if the claim is still held. `failed` counts an attempt.

        `abstained` is the id of a judge that is not to be given this case again.
        A parked case waits for review, and is not claimed unless it is bumped and `due` has come.
        """

        def give_back(waiting: Waiting, _: Transaction) -> Waiting:
            judges = tuple(dict.fromkeys(filter(None, (*waiting.case.abstained, abstained))))
            case = replace(waiting.case, attempts=waiting.case.attempts + failed, abstained=judges)
            return Waiting(case, due, parked=park)

        self._save_bumps()
        self._change_held([claim], give_back)

    def dismiss(self, claim: Claim) -> None:
        """Remove a case that needed no call, if the claim is still held, and refund the charge."""

        def refund(waiting: Waiting, step: Transaction) -> None:
            tenant = owner(waiting.case.asked.tenant)
            self._count_calls(
                step, step.read(*_budget_keys(waiting.day, tenant)), waiting.day, tenant, -1
            )

        self._change_held([claim], refund)

    def _change_held(
        self, claims: Collection[Claim], change: Callable[[Waiting, Transaction], Waiting | None]
    ) -> None:
        tokens = {claim.token for claim in claims}
        keys = {claim.case.asked.key for claim in claims}
        self._change(keys, lambda at, step: change(at, step) if at.token in tokens else at)


def _day(now: float) -> int:
    return int(now // DAY_SECONDS)


def _budget_keys(day: int, tenant: str) -> tuple[RecordKey, RecordKey]:
    return layout.budget_key(day), layout.budget_key(day, tenant)


def _leased(case: QueuedCase, now: float, until: float) -> Waiting:
    return Waiting(case, until, secrets.token_hex(8), day=_day(now))


def _asked_again(waiting: Waiting, asks: int) -> Waiting:
    case = replace(waiting.case, asks=waiting.case.asks + asks)
    return replace(waiting, case=case, asked_again=waiting.parked)


def _is_due(waiting: Waiting, now: float) -> bool:
    if waiting.parked:
        return waiting.asked_again and waiting.due <= now
    return not now < waiting.due <= now + _FURTHEST_DUE_SECONDS


def _wait_for(cases: list[Waiting]) -> Wait:
    cases = [waiting for waiting in cases if not waiting.parked]
    if failed := [waiting.due for waiting in cases if not waiting.token]:
        return Wait("backoff", min(failed))
    return Wait("leased", min(waiting.due for waiting in cases)) if cases else Wait("empty")
