"""Follows model calls through a callback, for what LangChain does not tell a cache.

`BaseCache` hears neither a call's metadata nor that the model failed. A handler on every run
records both in a `Call`, which the cache finds through a context variable.

Under asyncio a run ends in a copy of its context, where the variable cannot be reset. So a `Call`
is mutable and is marked as over instead, and each links to the one that it is nested in.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from krites_core import Krites, Request


@dataclass(eq=False)
class Miss:
    """A lookup that waits for its `update`. With no `request`, the reply must not be stored."""

    krites: Krites
    prompt: str
    llm_string: str
    request: Request | None

    def release(self) -> None:
        """Let those who wait for this answer go on without it."""
        if self.request:
            self.krites.abandon(self.request)


@dataclass(eq=False)
class Call:
    """One `generate` of a model, which may hold a batch of prompts."""

    chat: bool
    outer: "Call | None" = None
    metadatas: list[dict[str, Any]] = field(default_factory=list)  # One for each run started.
    params: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    ended: bool = False
    misses: list[Miss] = field(default_factory=list)

    @property
    def metadata(self) -> dict[str, Any]:
        return self.metadatas[0] if self.metadatas else {}


_innermost: ContextVar[Call | None] = ContextVar("krites_call", default=None)
_runs: WeakValueDictionary[UUID, Call] = WeakValueDictionary()


def _live() -> Iterator[Call]:
    call = _innermost.get()
    while call:
        # A completion LLM's run ends before its answers are stored.
        if call.misses or (call.chat and not call.ended):
            yield call
        call = call.outer


def enter(*, chat: bool) -> Call:
    call = Call(chat, next(_live(), None))
    _innermost.set(call)
    return call


def chat_call() -> Call | None:
    """The chat model call that is looking up, or None if the cache is being used directly."""
    return next((call for call in _live() if call.chat and not call.ended), None)


def completion_call() -> Call | None:
    """The completion call that has missed already. All its lookups precede its first callback."""
    call = _innermost.get()
    return call if call and call.misses and not call.metadatas else None


def claim(krites: Krites, prompt: str, llm_string: str) -> tuple[Call, Miss] | None:
    """Take the miss that an `update` answers out of its call."""
    for call in _live():
        for miss in call.misses:
            if (miss.krites, miss.prompt, miss.llm_string) == (krites, prompt, llm_string):
                call.misses.remove(miss)
                return call, miss
    return None


class _Follower(BaseCallbackHandler):
    run_inline = True  # Otherwise an async call's handler sets the variable in another thread.
    ignore_agent = ignore_chain = ignore_custom_event = ignore_retriever = ignore_retry = True

    def on_chat_model_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        call = chat_call()
        # The prompts of one batch share their parameters.
        if call is None or call.params is not run.get("invocation_params"):
            call = enter(chat=True)
        _start(call, run_id, run)

    def on_llm_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        call = _innermost.get()
        if call and (call is completion_call() or call.params is run.get("invocation_params")):
            _start(call, run_id, run)

    def on_llm_end(self, *args: Any, run_id: UUID, **run: Any) -> None:
        if call := _runs.pop(run_id, None):
            call.ended = True

    def on_llm_error(self, *args: Any, run_id: UUID, **run: Any) -> None:
        if call := _runs.pop(run_id, None):
            call.ended = True
            while call.misses:
                call.misses.pop().release()


def _start(call: Call, run_id: UUID, run: dict[str, Any]) -> None:
    call.metadatas.append(run.get("metadata") or {})
    call.params = run.get("invocation_params") or {}
    call.options = run.get("options") or {}
    _runs[run_id] = call


_follower = _Follower()
register_configure_hook(ContextVar("krites_follower", default=_follower), inheritable=True)
