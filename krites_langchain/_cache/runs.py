"""Follows LangChain's runs through callbacks, for what it does not tell a cache.

A model call does not know where in a chain it is, whether a tool has run, or that a later step,
such as a parser, has refused its reply.
"""

from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from krites_core import Request

_MAX_RUNS = 50_000  # A run that is cancelled may never report its end.


@dataclass(eq=False, slots=True)
class Run:
    """A chain or a chat model that is running.

    path: the tags with which sequences, maps and branches have marked it and the runs above it.
    params, options: those that a chat model reports.
    replies: those that its finished steps got, each with a function that drops it from the cache.
    refused, used_tools: kept on the outermost run, for all beneath it.
    error: the last one that a step of this run has already answered for.
    """

    parent: "Run | None"
    path: tuple[str, ...]
    metadata: dict[str, Any]
    params: dict[str, Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    replies: list[tuple[Request, Callable[[], object]]] = field(default_factory=list)
    refused: set[Request] = field(default_factory=set)
    used_tools: bool = False
    error: BaseException | None = None

    @classmethod
    def under(cls, parent_run_id: UUID | None, tags: Any, metadata: Any) -> "Run":
        parent = _runs.get(parent_run_id)
        marks = (tag for tag in tags or () if str(tag).startswith(("seq:", "map:", "branch:")))
        return cls(parent, (*(parent.path if parent else ()), *marks), metadata or {})

    @property
    def root(self) -> "Run":
        return self.parent.root if self.parent else self


_runs: OrderedDict[UUID | None, Run] = OrderedDict()
_latest: ContextVar[UUID | None] = ContextVar("krites_latest_model", default=None)


def run_of(manager: Any) -> Run | None:
    """The run of a run manager, or the one that a callback manager's runs are part of."""
    return _runs.get(getattr(manager, "run_id", None) or getattr(manager, "parent_run_id", None))


def latest_run() -> Run | None:
    """The model run that this thread or task started last, unless it is over."""
    return _runs.get(_latest.get())


class _Follower(BaseCallbackHandler):
    run_inline = True  # Otherwise an async call's handler sets the variable in another thread.
    ignore_custom_event = ignore_retriever = ignore_retry = True

    def on_chain_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        _runs[run_id] = Run.under(run.get("parent_run_id"), run.get("tags"), run.get("metadata"))
        if len(_runs) > _MAX_RUNS:
            _runs.popitem(last=False)

    def on_llm_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        self.on_chain_start(run_id=run_id, **run)
        _latest.set(run_id)

    def on_chat_model_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        self.on_llm_start(run_id=run_id, **run)
        _runs[run_id].params = run.get("invocation_params") or {}
        _runs[run_id].options = run.get("options") or {}

    def on_tool_start(self, *args: Any, **run: Any) -> None:
        if parent := _runs.get(run.get("parent_run_id")):
            parent.root.used_tools = True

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
                step.root.refused.add(request)
                drop()
        self.on_llm_error(error, run_id=run_id, **run)


_follower = _Follower()
register_configure_hook(ContextVar("krites_follower", default=_follower), inheritable=True)
