"""The request path: it reads, lets `decide` choose, and carries out the effects.

Nothing here raises for a cache fault, or waits for the judge.
"""

import functools
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Protocol

from cachetools import LRUCache

from krites_core.context import TenantWatch
from krites_core.errors import ConfigError
from krites_core.forks import PerProcess
from krites_core.judging.asking import from_judge
from krites_core.judging.worker import Worker
from krites_core.lookup.decide import Outcome, hit_of
from krites_core.lookup.effects import CheckPrompt, DropPointer, Promote, Submit, Touch
from krites_core.lookup.facts import Facts
from krites_core.lookup.history import History
from krites_core.lookup.intake import Intake
from krites_core.lookup.misses import Misses
from krites_core.lookup.objections import Withheld
from krites_core.lookup.reader import Reader
from krites_core.lookup.reuse import expiry, is_reusable
from krites_core.monitoring.monitor import Monitor
from krites_core.policy import Policy
from krites_core.request import Request
from krites_core.storage.keys import keys_of
from krites_core.storage.records import FOR_PEOPLE, Asked, Entry, QueuedCase, ServedRow, Sighting
from krites_core.storage.store import Store
from krites_core.storage.verdicts import promote
from krites_core.text import EMPTY, MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, flaw, normalise
from krites_core.types import Hit, Usage

_MAX_DATA_CHARS = 4 * MAX_ANSWER_CHARS
_SIGHTING_CHARS = 2_000
_SHADOW_KEYS = 10_000


@dataclass(frozen=True, slots=True)
class Pending:
    """A miss that the judge is looking at now. `hit` is what its verdict serves, or None."""

    facts: Facts
    hit: "Future[Hit | None]"
    judged: "Future[bool] | None"
    withheld: Withheld | None
    started: float
    now: float

    @property
    def defeat(self) -> str:
        """How the race counts if the model's answer stands now."""
        if not self.hit.done() or self.hit.result():
            return "lost"
        return "refused" if self.judged is None or self.judged.result() else "skipped"


class Parts(Protocol):
    """What the engine uses of a cache."""

    store: Store
    policy: Policy
    monitor: Monitor
    clock: Callable[[], float]
    reader: Reader
    intake: Intake
    history: History
    misses: Misses
    worker: Worker | None

    def check_ready(self) -> None: ...

    def check_serving(self) -> None: ...


class Engine:
    _lock = PerProcess(threading.Lock)

    def __init__(self, runtime: Parts, *, shadow: bool, require_tenant: bool) -> None:
        self.shadow = shadow
        self._require_tenant = require_tenant
        self._runtime = runtime
        self.tenants = TenantWatch()
        self._store, self._policy, self._monitor = runtime.store, runtime.policy, runtime.monitor
        self._on_fault = functools.partial(self._monitor.fault, "lookup")
        # In shadow mode the model also answers what would have been a hit. A live cache would never
        # see those answers, so storing them would overstate what it could serve.
        self._would_hit: LRUCache[str, bool] = LRUCache(_SHADOW_KEYS)

    def shares_answers(self, request: Request) -> bool:
        """Whether the answer to this request could be served to an identical one."""
        aside = self.shadow or request.shadow or from_judge(request.question)
        return not aside and self._accepts(request) and is_reusable(request, self._policy)

    def unless_tenant_is_lost(self, request: Request) -> Request:
        """An adapter's request. If it may have lost its tenant, its answer is not stored."""
        if request.tenant or self._policy.share_answers or not self.tenants.named:
            return request
        if request.reuse_generated and not self._require_tenant:
            self._monitor.warn_once(
                "this app names tenants, so the answer to a call without one was not stored. Name a"
                " tenant for it, or pass Policy(share_answers=True) if such answers are for all"
            )
        return replace(request, reuse_generated=False)

    def _accepts(self, request: Request) -> bool:
        """Whether the cache takes any part in this request."""
        if self._require_tenant and not request.tenant:
            self._monitor.warn_once("a call named no tenant and was not cached (require_tenant)")
            return False
        return flaw(request.question, MAX_QUESTION_CHARS) is None

    def lookup(self, request: Request, *, can_use_verdict: bool) -> Hit | Pending | None:
        """Only a caller that can race or wait for a verdict gets a `Pending`.

        Under first_ask="wait" that is not counted until `conclude`.
        """
        if from_judge(request.question):
            return None
        started, now = time.perf_counter(), self._runtime.clock()
        watching = self.shadow or request.shadow
        if request.ahead and watching:
            return None
        hit = usage = pending = withheld = None
        with self._monitor.span("krites.lookup") as span:
            with self._monitor.surviving("lookup"):
                if self._accepts(request):
                    self._runtime.check_serving()
                    facts, outcome = self._runtime.reader.find(request, now, self._on_fault)
                    hit = hit_of(facts, outcome)
                    if request.ahead and hit is None:
                        request.missed_at[:] = [facts.probe.generation]
                        return None
                    usage = outcome.match.row.usage if outcome.match and outcome.match.row else None
                    if outcome.withheld and request.obstacle != "step":
                        withheld = outcome.withheld[1]
                    # An answer that was found is served even if the rest fails.
                    self._note(facts, hit, now, watching=watching)
                    self._note_for_gaps(facts, hit, withheld)
                    hurry = can_use_verdict and not (hit or watching)
                    hurry = hurry and self._is_promising(facts, outcome)
                    if self._apply(facts, outcome, hit, now, hurry=hurry) and hurry:
                        pending = self._hurry(facts, withheld, started, now)
                        if pending is None and self._policy.first_ask == "race":
                            self._monitor.raced("skipped")
            if not (pending and self._policy.first_ask == "wait"):
                with self._monitor.surviving("lookup"):
                    if withheld and not pending:  # A race may yet serve it.
                        self._monitor.withheld(withheld)
                    seconds = time.perf_counter() - started
                    self._monitor.looked_up(
                        span, request, hit, usage, seconds, now, shadow=watching
                    )
        return pending or (hit if request.shadow or not self.shadow else None)

    def conclude(self, pending: Pending, hit: Hit | None) -> None:
        """Count the end of a wait for the judge, or a race that the judge won."""
        request, seconds = pending.facts.request, time.perf_counter() - pending.started
        with self._monitor.surviving("lookup"):
            if hit:
                self._note_served(pending.facts, hit, pending.now)
                self._note_for_gaps(pending.facts, hit, None)
            if self._policy.first_ask == "race":
                self._monitor.take_back_miss(pending.now)
            elif pending.withheld and not hit:
                self._monitor.withheld(pending.withheld)
            self._monitor.looked_up(None, request, hit, None, seconds, pending.now, shadow=False)

    def _note(self, facts: Facts, hit: Hit | None, now: float, *, watching: bool) -> None:
        if self.shadow:
            with self._lock:
                self._would_hit[facts.keys.generated] = hit is not None
        if hit is None:
            since = facts.probe.generation
            self._runtime.misses.note(facts.request, facts.keys.generated, since, now)
        if not facts.suits_prompt:
            self._runtime.intake.note_prompt(facts)
        if hit and watching:
            texts = facts.asked.question[:_SIGHTING_CHARS], hit.answer[:_SIGHTING_CHARS]
            seen = Sighting(
                facts.asked.tenant, *texts, hit.origin, hit.similarity, hit.curated_id, now
            )
            self._store.add_sighting(seen, facts.probe.generation)
        elif hit:
            self._note_served(facts, hit, now)

    def _note_for_gaps(self, facts: Facts, hit: Hit | None, withheld: Withheld | None) -> None:
        """A call that may have lost its tenant is left out, since `forget` could not find it."""
        if facts.request.obstacle == "step":
            return
        if facts.request.tenant or self._policy.share_answers or not self.tenants.named:
            served = hit is not None and hit.curated_id is not None
            self._runtime.history.unserved.note(facts, None if served else withheld or "")

    def _note_served(self, facts: Facts, hit: Hit, now: float) -> None:
        if hit.curated_id is not None:
            row = ServedRow(hit.id, facts.asked, hit.curated_id, hit.origin, now)
            self._runtime.history.note(row, facts.probe.generation)

    def _apply(
        self, facts: Facts, outcome: Outcome, hit: Hit | None, now: float, *, hurry: bool
    ) -> bool:
        """Carry out the effects, and say whether the question now waits for a verdict."""
        intake, queued = self._runtime.intake, False
        writes: list[QueuedCase | Entry | None] = []
        for effect in outcome.effects:
            match effect:
                case Touch(key):
                    self._store.touch(key)
                case DropPointer():
                    self._store.remove_entries([facts.keys.case])
                case Promote(entry):
                    writes.append(promote(facts.asked, entry, self._policy, now))
                case CheckPrompt(curated_id):
                    writes.append(intake.prompt_case(facts, curated_id, now))
                case Submit() if facts.probe.queued:
                    self._allow(facts.keys.case, facts.request)
                    self._store.bump(facts.keys.case)
                    queued = True
                case Submit():
                    writes.append(intake.case_for(facts, effect, hit, now, insist=hurry))
        # Embedding takes long enough for a `forget` or a `clear` to have come in between.
        since = facts.probe.generation
        for write in writes:
            if isinstance(write, QueuedCase):
                self._allow(write.asked.key, facts.request)
                is_own = write.asked.key == facts.keys.case
                # With no judge here, the case is for someone who can only see the store.
                urgent = write.why in FOR_PEOPLE or self._runtime.worker is None
                soon = is_own and not (urgent or facts.verdict)
                added = intake.submit(write, since, soon=soon, wake=not (hurry and is_own))
                queued = (added and is_own) or queued
            elif write:
                self._store.put_entry(write, self._policy, now, since=since)
        return queued

    def _allow(self, key: str, request: Request) -> None:
        """`judge="auto"` takes a case only if its call is sending the same text to Anthropic."""
        if worker := self._runtime.worker:
            worker.allow(key, request.sent_to)

    def _is_promising(self, facts: Facts, outcome: Outcome) -> bool:
        """Whether the first asker should have the judge's verdict on this miss."""
        if self._policy.first_ask == "background" or self._runtime.worker is None:
            return False
        return bool(outcome.withheld) or facts.prediction is None or facts.prediction.promising

    def _hurry(
        self, facts: Facts, withheld: Withheld | None, started: float, now: float
    ) -> Pending | None:
        worker = self._runtime.worker
        judged = worker.hurry(facts.keys.case) if worker else None
        if judged is None and not self._store.verdict(facts.keys.case):
            return None
        pending = Pending(facts, Future(), judged, withheld, started, now)
        # A running future cannot be cancelled, so a caller that leaves upsets no other thread.
        pending.hit.set_running_or_notify_cancel()

        def look_again(_: object = None) -> None:
            pending.hit.set_result(self.curated_now(facts.request))

        if judged:
            judged.add_done_callback(look_again)
        else:  # The verdict came before it could be hurried.
            look_again()
        return pending

    def curated_now(self, request: Request) -> Hit | None:
        with self._monitor.surviving("lookup"):
            hit = hit_of(*self._runtime.reader.find(request, self._runtime.clock()))
            return hit if hit and hit.curated_id is not None else None
        return None

    def update(
        self, request: Request, answer: str, data: object, usage: Usage | None, *, exact: bool
    ) -> None:
        if from_judge(request.question):
            return
        with self._monitor.span("krites.update"), self._monitor.surviving("update"):
            if usage:
                self._monitor.tokens("generated", usage)
            if not (self._accepts(request) and is_reusable(request, self._policy)):
                return
            if (encoded := self._storable(answer, data)) is None:
                return
            self._runtime.check_ready()
            question = normalise(request.question)
            keys = keys_of(request, request.instructions or request.tool_list)
            with self._lock:
                if self._would_hit.get(keys.generated):
                    return
            vector = None if exact or request.exact else self._runtime.reader.vector_of(question)
            asked = Asked(keys.generated, request.tenant, question, vector=vector)
            now = self._runtime.clock()
            expires_at = expiry(request, self._policy, now)
            entry = Entry(asked, keys.generated_partition, expires_at, answer, encoded, usage)
            promoted = keys.case if request.obstacle is None else ""
            if self._runtime.misses.answer(request, entry, self._policy, now, unless=promoted):
                self._monitor.stored(request, answer)

    def _storable(self, answer: str, data: object) -> str | None:
        """`data` as it is stored, or None if this answer cannot be."""
        try:
            encoded = "" if data is None else json.dumps(data, allow_nan=False)
        except (TypeError, ValueError, RecursionError):
            self._monitor.warn_once("an output is not plain data, so it was not cached")
            return None
        problem = flaw(answer, MAX_ANSWER_CHARS)
        if problem == EMPTY:
            return encoded if 0 < len(encoded) <= _MAX_DATA_CHARS else None
        if problem or len(encoded) > _MAX_DATA_CHARS:
            raise ConfigError(f"an answer {problem or 'has too much data'}, so it was not cached")
        return encoded
