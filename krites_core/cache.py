"""The `Krites` class: how a cache is opened and closed. Its other methods are in facade/."""

import math
import os
import time
import weakref
from collections.abc import Callable
from typing import Any, Literal, Self

from krites_core.errors import ConfigError
from krites_core.facade.base import TOOL_TIMEOUT_SECONDS, monitored_store
from krites_core.facade.checking import Checking
from krites_core.facade.curating import Curating, Entries, read_entries
from krites_core.facade.operating import Operating
from krites_core.facade.requests import Requests
from krites_core.facade.reviewing import Reviewing
from krites_core.facade.unanswered import Unanswered
from krites_core.judging.judges import NO_JUDGE, AutoJudge, as_judge
from krites_core.monitoring.events import Event
from krites_core.monitoring.monitor import Monitor
from krites_core.policy import Policy
from krites_core.runtime import Runtime
from krites_core.search.embedders import StoredEmbedder, as_embedder
from krites_core.search.embedders.late import default_embedder
from krites_core.search.indexes.base import Index
from krites_core.storage.backends import Location, is_address
from krites_core.types import Embedder, Judge

_TIMEOUT_SECONDS = 2.0


class Krites(Requests, Curating, Reviewing, Checking, Unanswered, Operating):
    """A semantic cache, ready once constructed, and safe across threads, processes and forks.

    store: a folder, ":memory:", or a postgresql:// or redis:// address.
    curated: entries, or the path of a file of them. Each version of an entry is applied once.
    judge: a `Judge`, a LangChain chat model, a LlamaIndex LLM, or None. "auto" has Claude judge
        only the calls that the app is sending to Anthropic. Other cases wait for review.
    embedder: an `Embedder`, or LangChain or LlamaIndex embeddings. The default is loaded here.
    policy: thresholds and limits. One that is passed is also stored, for workers and tools.
    index: a `ChromaIndex` to search in place of this process's memory.
    shadow: serve nothing, and record what would have been served.
    require_tenant: leave a call that names no tenant uncached.
    on_event: called with each `Event`, on the thread where it happens, so keep it quick.
    record_text: put questions and answers into events and spans.
    timeout_seconds: how long a request waits for the store, and for the embedder.

    Raises `ConfigError` for bad settings, and never for an outage. Methods on the request path
    never raise for a cache fault; the others raise `KritesError`.
    """

    def __init__(
        self,
        store: Location = ".krites",
        *,
        curated: Entries | None = None,
        judge: Judge | Literal["auto"] | Any = "auto",
        embedder: Embedder | Any = None,
        policy: Policy | None = None,
        index: Index | None = None,
        shadow: bool = False,
        require_tenant: bool = False,
        on_event: Callable[[Event], None] | None = None,
        record_text: bool = False,
        timeout_seconds: float = _TIMEOUT_SECONDS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not isinstance(policy, Policy | None):
            raise ConfigError(f"policy is {type(policy).__name__}; pass Policy(...)")
        if not (isinstance(timeout_seconds, int | float) and 0 < timeout_seconds < math.inf):
            raise ConfigError(f"timeout_seconds={timeout_seconds!r}; use a number above 0")
        entries = None if curated is None else read_entries(curated)
        monitor, used = Monitor(on_event, record_text, clock), policy or Policy()
        opened = monitored_store(store, monitor, timeout_seconds, index)
        chosen = _judge(judge, monitor)
        embedder = default_embedder() if embedder is None else as_embedder(embedder)
        runtime = Runtime(opened, embedder, chosen, used, monitor, clock, timeout_seconds)
        self._adopt(runtime, shadow=shadow, require_tenant=require_tenant)
        runtime.start_app(entries, stores_policy=policy is not None)

    @classmethod
    def attach(
        cls,
        store: Location = ".krites",
        *,
        judge: Judge | Literal["auto"] | Any = None,
        embedder: Embedder | Any = None,
        create: bool = False,
        on_event: Callable[[Event], None] | None = None,
        serving: bool = False,
        shadow: bool = False,
    ) -> Self:
        """Open an app's store from a tool or a worker, with the policy that the app last passed.

        A built-in embedder is loaded only when needed; pass any other to `explain` or `sync`.
        With `serving` it gets ready to answer requests first, as an app does.
        Raises if the store is down, or is missing and `create` is false.
        """
        monitor = Monitor(on_event, False, time.time)
        timeout = _TIMEOUT_SECONDS if serving else TOOL_TIMEOUT_SECONDS
        opened = monitored_store(store, monitor, timeout, may_be_read_only=not serving)
        try:
            if not (create or opened.exists()):
                where = "that address" if is_address(store) else os.fspath(store)
                raise ConfigError(
                    f"there is no Krites store at {where}; name the app's store, or make one with"
                    " `krites import`"
                )
            opened.open()
            policy = Policy.from_json(opened.setting("policy") or "{}")
            stored = opened.setting("embedder") if embedder is None else None
            if stored:
                late = StoredEmbedder(stored)
                embedder = default_embedder(late.load) if serving else late
            elif embedder is None and (serving or not create):
                embedder = default_embedder()
            chosen = _judge(judge, monitor)
            runtime = Runtime(
                opened, as_embedder(embedder), chosen, policy, monitor, time.time, timeout
            )
        except BaseException:
            opened.close()
            raise
        self = cls.__new__(cls)
        self._adopt(runtime, shadow=shadow, require_tenant=False)
        if serving:
            runtime.misses.saves_at_once = True
            runtime.start_app(None, stores_policy=False)
        else:
            runtime.start_tool()
        return self

    def _adopt(self, runtime: Runtime, *, shadow: bool, require_tenant: bool) -> None:
        self._runtime = runtime
        self._serve(shadow=shadow, require_tenant=require_tenant)
        weakref.finalize(self, runtime.abandon).atexit = False

    @property
    def policy(self) -> Policy:
        return self._runtime.policy

    @property
    def embedder(self) -> Embedder:
        return self._runtime.embedding.embedder

    @property
    def ready(self) -> bool:
        """Whether the store answers now, so that requests can be served."""
        return self._runtime.is_ready()

    @property
    def closed(self) -> bool:
        return self._runtime.closed

    @property
    def judging(self) -> bool:
        """False with no judge, or while judging is paused. `Stats.judge_paused` says why."""
        worker = self._runtime.worker
        return worker is not None and worker.judging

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


def _judge(given: object, monitor: Monitor) -> Judge | None:
    if (judge := as_judge(given, AutoJudge)) is None and given is not None:
        monitor.warn_once(NO_JUDGE)
    return judge
