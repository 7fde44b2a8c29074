"""`KritesCallbackHandler`: watches queries, and installs the LLM wrapper that serves them."""

import asyncio
import functools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from llama_index.core import Settings
from llama_index.core.callbacks import CBEventType, EventPayload
from llama_index.core.callbacks.base_handler import BaseCallbackHandler

from krites_core import ConfigError, CuratedFor, Hit, Krites, Request
from krites_core.adapter import tolerated
from krites_llamaindex._call import Streamed, Watch, Whereabouts, current, installed, resolve
from krites_llamaindex._llm import KritesLLM
from krites_llamaindex._requests import FRAMEWORK


@dataclass(frozen=True, slots=True)
class QueryReport:
    """One query. With a `hit`, `served` says whether the caller got it, or only would have."""

    question: str
    tenant: str
    hit: Hit | None
    served: bool


class KritesCallbackHandler(BaseCallbackHandler):
    """Feeds the questions of uncached queries to the verifier, and reports on every query.

    LlamaIndex discards what a handler returns, so alone it serves nothing; see `install`.
    `on_report` may be called from another thread.
    """

    def __init__(
        self,
        krites: Krites | None = None,
        *,
        on_report: Callable[[QueryReport], object] | None = None,
    ) -> None:
        ignored = list(set(CBEventType) - {CBEventType.QUERY, CBEventType.LLM})
        super().__init__(ignored, [*ignored, CBEventType.LLM])
        self.krites = resolve(krites)
        self._on_report = on_report
        self._installed = False
        self._queries: dict[str, tuple[Whereabouts, ExitStack]] = {}

    def install(self, *, curated_for: CuratedFor = None) -> Self:
        """Wrap `Settings.llm`, and take the place of any earlier Krites handler.

        Call it after choosing the LLM and before building engines. From then on, pieces that are
        given no `Krites` share this one.
        """
        try:
            llm = Settings.llm
        except (ImportError, ValueError) as error:
            raise ConfigError("set Settings.llm before calling install()") from error
        Settings.llm = KritesLLM(llm, self.krites, curated_for=curated_for)
        # In place, because engines built earlier share this list.
        handlers = Settings.callback_manager.handlers
        handlers[:] = [*(h for h in handlers if not isinstance(h, KritesCallbackHandler)), self]
        installed["krites"] = self.krites
        self._installed = True
        return self

    def on_event_start(
        self,
        event_type: CBEventType,
        payload: dict[str, Any] | None = None,
        event_id: str = "",
        parent_id: str = "",
        **kwargs: Any,
    ) -> str:
        context = current()
        question = (payload or {}).get(EventPayload.QUERY_STR)
        if event_type == CBEventType.LLM:
            if self._installed and context.cache and not context.enclosing:
                self.krites.warn_once(
                    "an LLM was called outside the cache: build engines after install(), and wrap"
                    " any LLM that is passed as llm= in KritesLLM"
                )
        elif isinstance(question, str) and context.cache and not context.reported:
            watch = Watch(question)
            if context.enclosing:
                call = context.enclosing[-1]
                watch.taken_by = call.krites
                watch.hit = call.hit if call.served is not None or call.krites.shadow else None
            context = replace(context, watches=(*context.watches, watch), reported=True)
            block = ExitStack()
            block.enter_context(context.entered())
            self._queries[event_id] = context, block
        return event_id

    def on_event_end(
        self,
        event_type: CBEventType,
        payload: dict[str, Any] | None = None,
        event_id: str = "",
        **kwargs: Any,
    ) -> None:
        if event_id not in self._queries:
            return
        context, block = self._queries.pop(event_id)
        with tolerated(self.krites):
            block.close()
            response = (payload or {}).get(EventPayload.RESPONSE)
            if response is None:
                return
            context.watches[-1].attach(response)
            if isinstance(response, Streamed):  # Who answers it is known only at its first token.
                context.keep(response, functools.cache(lambda: self._conclude(context)))
            else:
                self._conclude(context)

    def start_trace(self, trace_id: str | None = None) -> None:
        """Traces are of no interest."""

    def end_trace(
        self, trace_id: str | None = None, trace_map: dict[str, list[str]] | None = None
    ) -> None:
        """Traces are of no interest."""

    def _conclude(self, context: Whereabouts) -> None:
        watch = context.watches[-1]
        # Handlers are synchronous, and a lookup must not block an event loop.
        if watch.taken_by is None:
            with suppress(RuntimeError):
                asyncio.get_running_loop().run_in_executor(None, self._report, watch, context)
                return
        self._report(watch, context)

    def _report(self, watch: Watch, context: Whereabouts) -> None:
        with tolerated(self.krites):
            assert watch.question is not None
            hit = watch.hit
            if watch.taken_by is None:
                # With no corpus version to go by, only curated answers can be told.
                request = Request(watch.question, FRAMEWORK, context.tenant, reuse_generated=False)
                request = replace(request, shadow=True, audience=context.audience)
                hit = self.krites.begin(request, wait=False)
            if self._on_report:
                self._on_report(QueryReport(watch.question, context.tenant, hit, watch.served))
