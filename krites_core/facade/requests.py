"""The methods of `Krites` that run on a request's path. None raises for a cache fault."""

import asyncio
import functools
import threading
from concurrent.futures import Future, wait

from cachetools import TTLCache

from krites_core.conditions import Audience
from krites_core.facade.base import Facade
from krites_core.forks import PerProcess
from krites_core.lookup.bursts import Bursts
from krites_core.lookup.engine import Engine, Pending
from krites_core.lookup.misses import CALLERS_MISSES, next_misses
from krites_core.lookup.offload import Offload
from krites_core.request import Request
from krites_core.text import Tenant, tenant_name
from krites_core.types import Hit, Usage

_MAX_RACES = 1_024
_RACE_SECONDS = 150


class Requests(Facade):
    def _serve(self, *, shadow: bool, require_tenant: bool) -> None:
        runtime = self._runtime
        self._engine = Engine(runtime, shadow=shadow, require_tenant=require_tenant)
        self._bursts, self._races = Bursts(), _Races()
        self._offload = Offload(runtime.monitor, runtime.timeout_seconds)

    @property
    def shadow(self) -> bool:
        return self._engine.shadow

    def lookup(
        self,
        question: str,
        *,
        scope: str = "",
        tenant: Tenant = "",
        audience: Audience | None = None,
    ) -> Hit | None:
        """The cached answer, or None. A near miss goes to the judge in the background.

        It waits for the verdict only under `Policy(first_ask="wait")`.
        """
        return self._look_up(_asking(question, scope, tenant, audience), False)

    def update(
        self,
        question: str,
        answer: str,
        *,
        scope: str = "",
        tenant: Tenant = "",
        audience: Audience | None = None,
        usage: Usage | None = None,
        ttl_seconds: float | None = None,
    ) -> None:
        """Store the model's answer, unless the question has been promoted meanwhile.

        `usage` is what the call cost, from which savings are worked out. `ttl_seconds` is how long
        the answer is kept; 0 keeps none.
        """
        request = _answering(question, scope, tenant, audience, ttl_seconds)
        self.finish(request, answer, usage=usage)

    async def alookup(
        self,
        question: str,
        *,
        scope: str = "",
        tenant: Tenant = "",
        audience: Audience | None = None,
    ) -> Hit | None:
        return await self._alook_up(_asking(question, scope, tenant, audience), False)

    async def aupdate(
        self,
        question: str,
        answer: str,
        *,
        scope: str = "",
        tenant: Tenant = "",
        audience: Audience | None = None,
        usage: Usage | None = None,
        ttl_seconds: float | None = None,
    ) -> None:
        request = _answering(question, scope, tenant, audience, ttl_seconds)
        await self.afinish(request, answer, usage=usage)

    # For adapters

    def begin(self, request: Request, *, wait: bool = True, race: bool = True) -> Hit | None:
        """`lookup` for adapters. After None, call the model, then `finish` or `abandon`.

        Until then, identical requests in this process wait for that answer, for 30 s at most.
        With `wait` false a request neither waits for another nor is waited for. Pass
        `race=False` if a verdict cannot be served in the model's place, so that none is hurried.
        """
        if wait and self._engine.shares_answers(request):
            return self._bursts.lead_or_follow(
                request, functools.partial(self._look_up, request, race)
            )
        return self._look_up(request, race)

    async def abegin(self, request: Request, *, wait: bool = True, race: bool = True) -> Hit | None:
        if wait and self._engine.shares_answers(request):
            lookup = functools.partial(self._alook_up, request, race)
            return await self._bursts.alead_or_follow(request, lookup)
        return await self._alook_up(request, race)

    def finish(
        self,
        request: Request,
        answer: str,
        *,
        data: object = None,
        usage: Usage | None = None,
        exact: bool = False,
    ) -> None:
        """`update` for adapters. `data` is JSON to keep beside the text, as `Hit.data`.

        `exact` reuses the answer only for the very same question, as a tool call must be.
        """
        stored = self._engine.unless_tenant_is_lost(request)
        self._engine.update(stored, answer, data, usage, exact=exact)
        self._end(request, answered=True)

    async def afinish(
        self,
        request: Request,
        answer: str,
        *,
        data: object = None,
        usage: Usage | None = None,
        exact: bool = False,
    ) -> None:
        stored = self._engine.unless_tenant_is_lost(request)
        try:
            await self._offload.run(
                lambda: self._engine.update(stored, answer, data, usage, exact=exact)
            )
        finally:
            self._end(request, answered=True)

    def abandon(self, request: Request) -> None:
        """Say that no answer is coming, so that waiting requests go on. It does not block."""
        self._bursts.land(request, answered=False)

    def race(self, request: Request) -> "Future[Hit | None] | None":
        """After `begin` missed: the curated answer that the judge may yet approve, or None.

        There is a race only under `Policy(first_ask="race")`. It does not block.
        """
        pending = self._races.of(request)
        return pending.hit if pending else None

    def won(self, request: Request, hit: Hit) -> Hit | None:
        """Say that the hit from `race` came in time, and return what to serve in the model's place.

        That is None, or another text, if the entry was changed while the model was answering.
        """
        pending = self._races.end(request)
        current = self._engine.curated_now(request)
        if current and (current.curated_id, current.answer) == (hit.curated_id, hit.answer):
            current = hit
        if pending and current:
            self._engine.conclude(pending, current)
            self._runtime.monitor.raced("won")
            self._bursts.land(request, answered=True)
        return current

    def lost(self, request: Request) -> None:
        """Say that the model's answer stands, though the request was in a race."""
        if pending := self._races.end(request):
            self._runtime.monitor.raced(pending.defeat)
            if pending.withheld:
                self._runtime.monitor.withheld(pending.withheld)

    def expect_tenants(self) -> None:
        """Say that calls will name tenants, so that no answer is stored for a call without one."""
        self._engine.tenants.given = True

    def fault(self, error: BaseException) -> None:
        """Count and log an error that an adapter survived."""
        self._runtime.monitor.fault("adapter", error)

    def warn_once(self, message: str) -> None:
        """Log a warning, unless this cache has logged it before."""
        self._runtime.monitor.warn_once(message)

    def _end(self, request: Request, *, answered: bool) -> None:
        if self._runtime.policy.first_ask == "race":
            self.lost(request)
        self._bursts.land(request, answered=answered)

    def _find(self, request: Request, race: bool, has_waited: bool) -> Hit | Pending | None:
        """A request that has waited behind an identical one does not wait for the judge as well."""
        racing = self._runtime.policy.first_ask == "race"
        return self._engine.lookup(request, can_use_verdict=race if racing else not has_waited)

    def _look_up(self, request: Request, race: bool, has_waited: bool = False) -> Hit | None:
        found = self._find(request, race, has_waited)
        if not isinstance(found, Pending):
            return found
        if self._runtime.policy.first_ask == "race":
            self._races.start(found)
            return None
        wait([found.hit], self._runtime.policy.wait_seconds)
        return self._after_waiting(found)

    async def _alook_up(self, request: Request, race: bool, has_waited: bool = False) -> Hit | None:
        found = await self._offload.run(lambda: self._find(request, race, has_waited))
        if not isinstance(found, Pending):
            return found
        if self._runtime.policy.first_ask == "race":
            self._races.start(found)
            return None
        verdict = asyncio.wrap_future(found.hit)
        await asyncio.wait([verdict], timeout=self._runtime.policy.wait_seconds)
        return self._after_waiting(found)

    def _after_waiting(self, pending: Pending) -> Hit | None:
        hit = pending.hit.result() if pending.hit.done() else None
        self._engine.conclude(pending, hit)
        return hit


def _asking(question: str, scope: str, tenant: Tenant, audience: Audience | None) -> Request:
    name = tenant_name(tenant)
    return Request(question, scope, name, audience=audience, plain=True, open_misses=next_misses())


def _answering(
    question: str, scope: str, tenant: Tenant, audience: Audience | None, ttl: float | None
) -> Request:
    name, own = tenant_name(tenant), CALLERS_MISSES.get({})
    return Request(question, scope, name, audience=audience, ttl_seconds=ttl, open_misses=own)


class _Races:
    """The misses whose verdict may still come before the model's answer."""

    _lock = PerProcess(threading.RLock)
    # By identity, as equal requests race apart. A race holds its request, so no id is reused.
    _races: PerProcess[TTLCache[int, Pending]] = PerProcess(
        lambda: TTLCache(_MAX_RACES, _RACE_SECONDS)
    )

    def start(self, pending: Pending) -> None:
        with self._lock:
            self._races[id(pending.facts.request)] = pending

    def of(self, request: Request) -> Pending | None:
        with self._lock:
            return self._races.get(id(request))

    def end(self, request: Request) -> Pending | None:
        with self._lock:
            return self._races.pop(id(request), None)
