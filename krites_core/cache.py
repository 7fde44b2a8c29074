"""The `Krites` class: the public face of the parts that `Runtime` holds."""

import functools
import json
import math
import os
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from krites_core.curation.catalog import by_id
from krites_core.embedders import StoredEmbedder, as_embedder
from krites_core.errors import ConfigError, KritesError
from krites_core.facade.curating import Curating, Entries, read_entries
from krites_core.indexes.base import Index
from krites_core.judges import auto_judge
from krites_core.judging import review
from krites_core.policy import Policy
from krites_core.records import PERSON, Sighting
from krites_core.reporting.events import Event
from krites_core.reporting.monitor import Monitor, log
from krites_core.reporting.stats import Stats, summarise
from krites_core.request import Request
from krites_core.runtime import Runtime
from krites_core.serving.bursts import Bursts
from krites_core.serving.explanation import Explanation, explain
from krites_core.serving.finder import locate
from krites_core.serving.offload import Offload
from krites_core.serving.server import Server
from krites_core.stores import Location, store_at
from krites_core.stores.base import Store
from krites_core.text import MAX_QUESTION_CHARS, checked_name, flaw
from krites_core.types import Embedder, Hit, Judge, Usage, Verdict

_TIMEOUT_SECONDS = 2.0
_TOOL_TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Traffic:
    """A question that the model answered, and how often that answer was asked for."""

    question: str
    answer: str
    asks: int
    tenant: str


class Krites(Curating):
    """A semantic cache, ready once constructed, and safe across threads, processes and forks.

    store: a folder, ":memory:" or a redis:// address.
    curated: entries, or the path of a file of them, to upsert.
    judge: a `Judge`; "auto" for Claude if there are credentials; or None. Without a judge, cases
        wait in the queue for a worker or a person.
    embedder: an `Embedder`, or LangChain or LlamaIndex embeddings. The default is loaded here.
    index: a `ChromaIndex` to search in place of this process's memory.
    shadow: serve nothing, and record what would have been served.
    require_tenant: leave a call that names no tenant uncached.
    on_event: called with each `Event`, on the thread where it happens, so keep it quick.
    record_text: put questions and answers into events and spans.
    timeout_seconds: how long a request waits for the store, and for the embedder.

    Raises `ConfigError` for bad settings or a store that cannot be used. Methods on the request
    path never raise for a cache fault; the others raise `KritesError`.
    """

    def __init__(
        self,
        store: Location = ".krites",
        *,
        curated: Entries | None = None,
        judge: Judge | Literal["auto"] | None = "auto",
        embedder: Embedder | Any = None,
        policy: Policy = Policy(),  # noqa: B008 (frozen)
        index: Index | None = None,
        shadow: bool = False,
        require_tenant: bool = False,
        on_event: Callable[[Event], None] | None = None,
        record_text: bool = False,
        timeout_seconds: float = _TIMEOUT_SECONDS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not isinstance(policy, Policy):
            raise ConfigError(f"policy is {type(policy).__name__}; pass Policy(...)")
        if not (isinstance(timeout_seconds, int | float) and 0 < timeout_seconds < math.inf):
            raise ConfigError(f"timeout_seconds={timeout_seconds!r}; use a number above 0")
        entries = [] if curated is None else list(by_id(read_entries(curated)).values())
        monitor = Monitor(on_event, record_text, clock)
        opened = _store(store, monitor, timeout_seconds, index)
        chosen = _judge(judge, policy, monitor)
        runtime = Runtime(
            opened, as_embedder(embedder), chosen, policy, monitor, clock, timeout_seconds
        )
        self._adopt(runtime, shadow=shadow, require_tenant=require_tenant)
        runtime.start(entries, app=True)

    @classmethod
    def attach(
        cls,
        store: Location = ".krites",
        *,
        judge: Judge | Literal["auto"] | None = None,
        embedder: Embedder | Any = None,
        create: bool = False,
        on_event: Callable[[Event], None] | None = None,
    ) -> Self:
        """Open an app's store from a tool or a worker, with the policy that the app last used.

        A built-in embedder is loaded only when needed; pass any other to `explain` or `sync`.
        Raises if the store is down, or is missing and `create` is false.
        """
        monitor = Monitor(on_event, False, time.time)
        opened = _store(store, monitor, _TOOL_TIMEOUT_SECONDS)
        try:
            if not (create or opened.exists()):
                where = "that Redis address" if "://" in os.fspath(store) else os.fspath(store)
                raise ConfigError(
                    f"there is no Krites store at {where}; name the app's store, or make one with"
                    " `krites import`"
                )
            opened.open()
            policy = Policy(**json.loads(opened.setting("policy") or "{}"))
            stored = opened.setting("embedder") if embedder is None else None
            embedder = StoredEmbedder(stored) if stored else as_embedder(embedder)
            chosen = _judge(judge, policy, monitor)
        except BaseException:
            opened.close()
            raise
        self = cls.__new__(cls)
        runtime = Runtime(
            opened, embedder, chosen, policy, monitor, time.time, _TOOL_TIMEOUT_SECONDS
        )
        self._adopt(runtime, shadow=False, require_tenant=False)
        runtime.start([], app=False)
        return self

    def _adopt(self, runtime: Runtime, *, shadow: bool, require_tenant: bool) -> None:
        self._runtime = runtime
        self._flights = Bursts()
        self._offload = Offload(runtime.monitor, runtime.timeout_seconds)
        self._server = Server(runtime, shadow=shadow, require_tenant=require_tenant)
        weakref.finalize(self, runtime.abandon).atexit = False

    @property
    def policy(self) -> Policy:
        return self._runtime.policy

    @property
    def embedder(self) -> Embedder:
        return self._runtime.embedding.embedder

    @property
    def shadow(self) -> bool:
        return self._server.shadow

    @property
    def closed(self) -> bool:
        return self._runtime.closed

    @property
    def judging(self) -> bool:
        """False with no judge, or once it has failed for good."""
        return self._runtime.worker is not None and not self._runtime.worker.stopped

    # The request path

    def lookup(self, question: str, *, scope: str = "", tenant: str = "") -> Hit | None:
        """The cached answer, or None. A near miss is queued for the judge, and never waited for."""
        return self._server.lookup(Request(question, scope, tenant))

    def update(self, question: str, answer: str, *, scope: str = "", tenant: str = "") -> None:
        """Store the model's answer, unless the question has been promoted meanwhile."""
        self.finish(Request(question, scope, tenant), answer)

    async def alookup(self, question: str, *, scope: str = "", tenant: str = "") -> Hit | None:
        return await self.abegin(Request(question, scope, tenant), wait=False)

    async def aupdate(
        self, question: str, answer: str, *, scope: str = "", tenant: str = ""
    ) -> None:
        await self.afinish(Request(question, scope, tenant), answer)

    def begin(self, request: Request, *, wait: bool = True) -> Hit | None:
        """`lookup` for adapters. After None, call the model, then `finish` or `abandon`.

        Until then, identical requests in this process wait for that answer, for 30 s at most.
        With `wait` false a request neither waits nor is waited for.
        """
        lookup = functools.partial(self._server.lookup, request)
        if wait and self._server.shares_answers(request):
            return self._flights.lead_or_follow(request, lookup)
        return lookup()

    async def abegin(self, request: Request, *, wait: bool = True) -> Hit | None:
        async def lookup() -> Hit | None:
            return await self._offload.run(lambda: self._server.lookup(request))

        if wait and self._server.shares_answers(request):
            return await self._flights.alead_or_follow(request, lookup)
        return await lookup()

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
        self._server.update(request, answer, data, usage, exact=exact)
        self._flights.land(request, answered=True)

    async def afinish(
        self,
        request: Request,
        answer: str,
        *,
        data: object = None,
        usage: Usage | None = None,
        exact: bool = False,
    ) -> None:
        try:
            await self._offload.run(
                lambda: self._server.update(request, answer, data, usage, exact=exact)
            )
        finally:
            self._flights.land(request, answered=True)

    def abandon(self, request: Request) -> None:
        """Say that no answer is coming, so that waiting requests go on. It does not block."""
        self._flights.land(request, answered=False)

    def race(self, request: Request) -> "Future[Hit | None] | None":
        """After `begin` missed: the curated answer that the judge may yet approve, or None."""
        return None

    def won(self, request: Request, hit: Hit) -> None:
        """Say that the hit from `race` was served in place of the model's answer."""
        self._flights.land(request, answered=True)

    def fault(self, error: BaseException) -> None:
        """Count and log an error that an adapter survived."""
        self._runtime.monitor.fault("adapter", error)

    def warn_once(self, message: str) -> None:
        """Log a warning, unless this cache has logged it before."""
        self._runtime.monitor.warn_once(message)

    # Curating and erasing

    def invalidate(self, question: str | Request, *, scope: str = "", tenant: str = "") -> None:
        """Remove the generated answer stored for this very question."""
        _, _, keys = locate(_request(question, scope, tenant))
        self._ready.store.remove_entries([keys.generated])

    def forget(self, tenant: str) -> None:
        """Erase a tenant's entries, cases and verdicts, and what was learned from them."""
        self._ready.store.forget(checked_name(tenant, "tenant"))
        self._runtime.learn()

    def clear(self) -> None:
        """Empty the dynamic tier and the queue. Curated entries and verdicts stay."""
        self._ready.store.clear()

    # Verdicts

    def drain(self, timeout: float | None = None, *, wait_for_retries: bool = True) -> bool:
        """Block until this cache's judge has nothing left, and say whether that came.

        False at the timeout, and at once if the daily limit is spent, the judge has stopped, or
        only retries are left and `wait_for_retries` is false. With no judge it is True at once.
        """
        runtime = self._runtime
        try:
            worker = self._ready.worker
        except KritesError:
            return runtime.worker is None
        done = worker is None or worker.drain(timeout, wait_for_retries=wait_for_retries)
        with runtime.monitor.surviving("learning"):
            runtime.learn()
        return done

    def waiting(self) -> Iterator[review.Review]:
        """The cases in the queue, most asked first."""
        yield from review.waiting(self._ready.shortlist)

    def verdicts(self) -> Iterator[review.Review]:
        """The cases that have a verdict, newest first."""
        yield from review.verdicts(self._ready.shortlist)

    def case(self, case_id: str) -> review.Review:
        """One case, waiting or decided. Raises `ConfigError` if there is none."""
        return review.one(self._ready.shortlist, case_id)

    def decide(self, case: str | Request, match: str | None, *, reason: str = "") -> None:
        """Give a person's verdict: a curated id, or None. It outranks the judge's, at once.

        `case` is a case's id, or any request, such as one that was wrongly served with no case.
        """
        runtime, verdict = self._ready, Verdict(match, reason)
        if isinstance(case, Request):
            found = runtime.finder.find(_usable(case), runtime.clock())
            if found.rule == "exact curated question":
                raise ConfigError(
                    "that is a curated entry's own question; edit or retire the entry"
                )
            served = found.hit.curated_id if found.hit else None
            review.decide_anew(runtime.shortlist, found.asked, served, verdict, runtime.clock())
        else:
            review.decide(runtime.shortlist, case, verdict, runtime.clock())
        runtime.learn()

    # Looking inside

    def explain(self, question: str | Request, *, scope: str = "", tenant: str = "") -> Explanation:
        """What `lookup` would serve, and why. It changes nothing."""
        return explain(self._ready, _usable(_request(question, scope, tenant)))

    def traffic(self) -> Iterator[Traffic]:
        """The generated answers now stored: the questions that got no curated one."""
        for entry in self._ready.store.all_entries(self._runtime.clock()):
            if entry.curated_id is None:
                yield Traffic(entry.asked.question, entry.answer, entry.asks, entry.asked.tenant)

    def sightings(self) -> list[Sighting]:
        """The latest thousand answers that shadow mode would have served, newest first."""
        return self._ready.store.sightings()

    def stats(self) -> Stats:
        """Totals over every process on the store. It works while the store is down, too."""
        monitor, now = self._runtime.monitor, self._runtime.clock()
        try:
            store = self._ready.store
            return summarise(monitor.counts(store), store.sizes(now), now)
        except KritesError:
            return summarise(monitor.counts(None), None, now)

    # The store as a whole

    def backup(self, folder: str | os.PathLike[str]) -> None:
        """Write a consistent copy into a new folder, which then opens as a store of its own."""
        from krites_core.stores import transfer

        runtime = self._ready
        runtime.monitor.flush(runtime.store)
        transfer.backup(runtime.store, Path(folder), runtime.clock())

    def copy_to(self, store: Location, *, embedder: Embedder | Any = None) -> None:
        """Copy everything into an empty store of either kind; with `embedder`, re-embed it."""
        from krites_core.stores import transfer

        runtime = self._ready
        runtime.monitor.flush(runtime.store)
        other = None if embedder is None else as_embedder(embedder)
        with closing(_store(store, runtime.monitor, _TOOL_TIMEOUT_SECONDS)) as target:
            target.open()
            transfer.copy(runtime.store, target, runtime.clock(), other)

    def close(self, *, grace_seconds: float = 1.0) -> None:
        """Stop the background work. Judge calls that outlast the grace go back on the queue."""
        self._runtime.close(grace_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Frameworks copy their models, and a copy should use the same cache."""
        return self


def _request(question: str | Request, scope: str, tenant: str) -> Request:
    return question if isinstance(question, Request) else Request(question, scope, tenant)


def _usable(request: Request) -> Request:
    if problem := flaw(request.question, MAX_QUESTION_CHARS):
        raise ConfigError(f"the question {problem}")
    return request


def _store(
    location: Location, monitor: Monitor, timeout_seconds: float, index: Index | None = None
) -> Store:
    on_fault = functools.partial(monitor.fault, "store")
    return store_at(location, index=index, timeout_seconds=timeout_seconds, on_fault=on_fault)


def _judge(given: object, policy: Policy, monitor: Monitor) -> Judge | None:
    if given is None:
        return None
    if isinstance(given, Judge):
        if problem := flaw(given.id, MAX_QUESTION_CHARS):
            raise ConfigError(f"the judge's id {problem}; give it a name")
        if given.id == PERSON:
            raise ConfigError(f"the judge id {PERSON!r} is kept for verdicts given in review")
        return given
    if given != "auto":
        raise ConfigError('judge must be "auto", None, or an object with `id` and `judge(case)`')
    judge, limit = auto_judge(), policy.judge_calls_per_day
    if judge is None:
        log.info("Krites found no Anthropic credentials, so near misses wait for `krites review`")
    else:
        monitor.warn_once(
            f"near-miss questions are sent to Anthropic ({judge.id}) for judging, with"
            f" {'no daily limit' if limit is None else f'a daily limit of {limit:,} calls'}."
            " Pass judge=None to send nothing, or judge=ClaudeJudge() to silence this"
        )
    return judge
