"""Follows LangChain's runs through callbacks, for what it does not tell a cache.

A cache hears neither that the model failed, nor that a later step, such as a parser, refused the
reply.
"""

from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from krites_core import Krites, Request
from krites_core.adapter import Call
from krites_langchain._compat import ModelCall

_MAX_RUNS = 50_000  # A run that is cancelled may never report its end.


@dataclass(eq=False, slots=True)
class Run:
    """A chain or a chat model that is running.

    replies: those that its finished steps got, each with a function that drops it from the cache.
    refused: the requests whose reply a step has refused, anywhere under the outermost run.
    error: the last one that a step of this run has already answered for.
    """

    parent: "Run | None"
    refused: set[Request]
    params: dict[str, Any]
    options: dict[str, Any]
    replies: list[tuple[Request, Callable[[], object]]] = field(default_factory=list)
    error: BaseException | None = None


_runs: OrderedDict[UUID | None, Run] = OrderedDict()
_latest_chat: ContextVar[UUID | None] = ContextVar("krites_latest_chat", default=None)


def run_of(call: ModelCall) -> Run | None:
    """A chat model's own run. A completion LLM looks up before its run starts, so it has none."""
    run_id = getattr(call.managers[0], "run_id", None)
    return _runs[run_id] if run_id else None


def chain_of(call: ModelCall) -> Run | None:
    return _runs.get(call.managers[0].parent_run_id)


def in_chat_model() -> bool:
    return _latest_chat.get() in _runs


class _Follower(BaseCallbackHandler):
    run_inline = True  # Otherwise an async call's handler sets the variable in another thread.
    ignore_agent = ignore_custom_event = ignore_retriever = ignore_retry = True

    def on_chain_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        parent = _runs.get(run.get("parent_run_id"))
        told = run.get("invocation_params") or {}, run.get("options") or {}
        _runs[run_id] = Run(parent, parent.refused if parent else set(), *told)
        if len(_runs) > _MAX_RUNS:
            _runs.popitem(last=False)

    def on_chat_model_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        self.on_chain_start(run_id=run_id, **run)
        _latest_chat.set(run_id)

    def on_chain_end(self, *args: Any, run_id: UUID, **run: Any) -> None:
        if (ended := _runs.pop(run_id, None)) and ended.parent:
            ended.parent.replies += ended.replies

    on_llm_end = on_chain_end

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        if parent := _runs.get(run.get("parent_run_id")):
            parent.error = error
        self.on_chain_end(run_id=run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        """The step has refused the replies nearest before it, unless it is only passing this on."""
        step = _runs.get(run_id)
        # LangGraph raises to pause a run, or to hand it on.
        failed = isinstance(error, Exception) and type(error).__module__ != "langgraph.errors"
        if step and failed and step.error is not error:
            while not step.replies and step.parent:
                step = step.parent
            replies, step.replies = step.replies, []
            for request, drop in replies:
                step.refused.add(request)
                drop()
        self.on_llm_error(error, run_id=run_id, **run)


_follower = _Follower()
register_configure_hook(ContextVar("krites_follower", default=_follower), inheritable=True)


class Misses(BaseCallbackHandler):
    """The lookups of one model call that wait for their `update`. If the model fails, they end."""

    run_inline = True

    def __init__(self) -> None:
        self.waiting: list[tuple[str, Call[Any]]] = []

    @classmethod
    def of(cls, model: ModelCall) -> "Misses":
        """It is kept among the call's own handlers, and so lives as long as the call."""
        misses = next((h for h in model.managers[0].handlers if isinstance(h, cls)), None)
        if misses is None:
            misses = cls()
            for manager in {id(manager): manager for manager in model.managers}.values():
                manager.handlers.append(misses)
        return misses

    def take(self, krites: Krites, prompt: str) -> Call[Any] | None:
        for n, (asked, call) in enumerate(self.waiting):
            if call.krites is krites and asked == prompt:
                return self.waiting.pop(n)[1]
        return None

    def on_llm_error(self, error: BaseException, **run: Any) -> None:
        while self.waiting:
            self.waiting.pop()[1].abandon()
