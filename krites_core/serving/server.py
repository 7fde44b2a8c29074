"""The request path: lookups and writes that never raise, and never wait for the judge."""

import json
import threading
import time

from cachetools import LRUCache

from krites_core import rules
from krites_core.errors import ConfigError
from krites_core.forks import ForkAware
from krites_core.records import Asked, Entry, Sighting
from krites_core.request import Obstacle, Request
from krites_core.runtime import Runtime
from krites_core.serving.finder import Finding, locate
from krites_core.text import EMPTY, MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, flaw
from krites_core.types import Hit, Usage

_MAX_DATA_CHARS = 4 * MAX_ANSWER_CHARS
_SIGHTING_CHARS = 2_000
_SHADOW_KEYS = 10_000
_WRAPPERS = "KritesRunnable, KritesMiddleware or KritesQueryEngine"
_FIXES: dict[Obstacle | None, str] = {
    None: "the call has a system prompt, so the judge has to approve each question under it first."
    ' If curated answers suit that prompt, pass curated_for="all" or a predicate that accepts it',
    "tools": f"the call has tools bound. To answer before they run, use {_WRAPPERS}",
    "schema": "the call expects structured output, and curated answers are prose. Look the question"
    " up with Krites.lookup first if the app can show prose too",
    "attachments": "the call has attachments. Send the question alone to get curated answers",
    "history": "the call has earlier turns. If the app rewrites them into a standalone question,"
    f" put that step before {_WRAPPERS}",
    "unknown settings": f"the model's settings could not be read. Wrap it in {_WRAPPERS}",
}


class Server(ForkAware):
    def __init__(self, runtime: Runtime, *, shadow: bool, require_tenant: bool) -> None:
        self.shadow = shadow
        self._require_tenant = require_tenant
        self._runtime = runtime
        self._store, self._policy, self._monitor = runtime.store, runtime.policy, runtime.monitor
        # In shadow mode the model also answers what would have been a hit. A live cache would never
        # see those answers, so storing them would overstate what it could serve.
        self._would_hit: LRUCache[str, bool] = LRUCache(_SHADOW_KEYS)
        self.after_fork_in_child()
        self.watch_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()

    def shares_answers(self, request: Request) -> bool:
        """Whether the answer to this request could be served to an identical one."""
        watching = self.shadow or request.shadow
        return request.reuse_generated and not watching and self._accepts(request)

    def _accepts(self, request: Request) -> bool:
        """Whether the cache takes any part in this request."""
        if self._require_tenant and not request.tenant:
            self._monitor.warn_once("a call named no tenant and was not cached (require_tenant)")
            return False
        return flaw(request.question, MAX_QUESTION_CHARS) is None

    def lookup(self, request: Request) -> Hit | None:
        started, now = time.perf_counter(), self._runtime.clock()
        watching = self.shadow or request.shadow
        found = None
        with self._monitor.span("krites.lookup") as span:
            with self._monitor.surviving("lookup"):
                if self._accepts(request):
                    self._runtime.check_ready()
                    found = self._runtime.finder.find(request, now)
                    # An answer that was found is served even if these writes fail.
                    self._follow_up(found, now, watching=watching)
            hit, source = (found.hit, found.source) if found else (None, None)
            seconds = time.perf_counter() - started
            usage = source.usage if source else None
            with self._monitor.surviving("lookup"):
                self._monitor.looked_up(span, request, hit, usage, seconds, now, shadow=watching)
        return hit if request.shadow or not self.shadow else None

    def _follow_up(self, found: Finding, now: float, *, watching: bool) -> None:
        request, hit = found.request, found.hit
        if self.shadow:
            with self._lock:
                self._would_hit[found.keys.generated] = hit is not None
        if found.source:
            self._store.touch(found.source.asked.key)
        self._warn_if_withheld(found)
        writes = found.approved or found.guess or (found.needs_verdict and not found.probe.queued)
        # Embedding takes long enough for a `forget` or a `clear` to have come in between.
        if writes and self._store.generation() != found.probe.generation:
            return
        if found.approved:
            pointer = rules.pointer(found.asked, found.approved, self._policy, now)
            self._store.put_entry(pointer, self._policy, now)
        elif found.dead_pointer:
            self._store.remove_entries([found.keys.case])
        if request.obstacle is None:
            learner, guess = self._runtime.learner, found.guess
            audit = bool(learner and guess and learner.served(found.asked, guess, now))
            self._runtime.intake.consider(found, now, audit=audit)
        if watching and hit:
            texts = found.question[:_SIGHTING_CHARS], hit.answer[:_SIGHTING_CHARS]
            self._store.add_sighting(
                Sighting(request.tenant, *texts, hit.origin, hit.similarity, hit.curated_id, now)
            )

    def _warn_if_withheld(self, found: Finding) -> None:
        obstacle = found.request.obstacle
        if obstacle is None and not found.withheld:
            return
        warning = f"a curated answer matches a question but was not served: {_FIXES[obstacle]}"
        if not self._monitor.has_warned(warning) and self._runtime.finder.strong_match(found):
            self._monitor.warn_once(warning)

    def update(
        self, request: Request, answer: str, data: object, usage: Usage | None, *, exact: bool
    ) -> None:
        with self._monitor.span("krites.update"), self._monitor.surviving("update"):
            if usage:
                self._monitor.tokens("generated", usage)
            if not (request.reuse_generated and self._accepts(request)):
                return
            if (encoded := self._storable(answer, data)) is None:
                return
            self._runtime.check_ready()
            question, _, keys = locate(request)
            with self._lock:
                if self._would_hit.get(keys.generated):
                    return
            vector = None if exact or request.exact else self._runtime.embedding.of(question)
            asked = Asked(keys.generated, request.tenant, question, vector=vector)
            now = self._runtime.clock()
            expires_at = rules.expiry(self._policy, now)
            entry = Entry(asked, keys.generated_partition, expires_at, answer, encoded, usage)
            promoted = keys.case if request.obstacle is None else ""
            if self._store.put_entry(entry, self._policy, now, unless=promoted):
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
