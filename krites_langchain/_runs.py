"""Follows LangChain's runs through their callbacks and configs, for what a model is not told.

That is who is asking, where in a chain the call is, whether a tool has run, and that a later step,
such as a parser, has refused the reply. It also notes what a wrapped run's output does not show.
"""

from collections import OrderedDict
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import product
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.context import register_configure_hook

from krites_core import Caller, ConfigError, Request
from krites_core.adapter import CachedCall, RunRecord, UncacheableError, drop_reply, exactly
from krites_langchain._compat import is_bookkeeping
from krites_langchain._messages import is_usable, messages_in, usage_of

_MAX_RUNS = 50_000  # A run that is cancelled may never report its end.


@dataclass(eq=False, slots=True)
class Run:
    """A chain, a model, a tool or a retriever that is running.

    path: the tags with which sequences, maps and branches have marked it and the runs above it.
    records: those of the wrappers that it runs beneath.
    output: what its last step returned, if there are records.
    structured: a chat model's reply is going to be parsed by a schema.
    replies: the model calls of its finished steps.
    refused, used_tools: kept on the outermost run, for all beneath it.
    error: the last one that a step of this run has already answered for.
    """

    parent: "Run | None"
    path: tuple[str, ...]
    metadata: dict[str, Any]
    records: tuple[RunRecord, ...] = ()
    output: Any = None
    structured: bool = False
    replies: list[CachedCall[Any]] = field(default_factory=list)
    refused: set[Request] = field(default_factory=set)
    used_tools: bool = False
    error: BaseException | None = None

    @classmethod
    def under(cls, parent_run_id: UUID | None, tags: Any, metadata: Any) -> "Run":
        parent = _runs.get(parent_run_id)
        marks = (tag for tag in tags or () if str(tag).startswith(("seq:", "map:", "branch:")))
        path, records = (parent.path, parent.records) if parent else ((), ())
        return cls(parent, (*path, *marks), metadata or {}, records)

    @property
    def root(self) -> "Run":
        return self.parent.root if self.parent else self

    def spoil(self) -> None:
        for record in self.records:
            record.spoiled = True


_runs: OrderedDict[UUID | None, Run] = OrderedDict()
# The model's run that this thread or task started last.
latest: ContextVar[UUID | None] = ContextVar("krites_latest_model", default=None)


def run_of(run_id: UUID | None) -> Run:
    """A run that is unknown has lost its caller, and so is kept from the cache."""
    return _runs.get(run_id) or Run(None, (), {"krites_cache": False})


class _Follower(BaseCallbackHandler):
    run_inline = True  # Otherwise an async call's handler sets the variable in another thread.
    ignore_custom_event = ignore_retry = True

    def on_chain_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        _runs[run_id] = Run.under(run.get("parent_run_id"), run.get("tags"), run.get("metadata"))
        if len(_runs) > _MAX_RUNS:
            _runs.popitem(last=False)

    def on_llm_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        self.on_chain_start(run_id=run_id, **run)
        _runs[run_id].structured = "ls_structured_output_format" in (run.get("options") or {})
        latest.set(run_id)

    on_chat_model_start, on_retriever_start = on_llm_start, on_chain_start

    def on_tool_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        self.on_chain_start(run_id=run_id, **run)
        _runs[run_id].root.used_tools = True
        for record in _runs[run_id].records:
            record.used_tools = True

    def on_chain_end(self, outputs: Any = None, *, run_id: UUID, **run: Any) -> None:
        if (ended := _runs.pop(run_id, None)) and ended.parent:
            ended.parent.replies += ended.replies
            ended.parent.output = outputs if ended.records else None

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        ended = run_of(run_id)
        for record, choices in product(ended.records, response.generations):
            record.costs += map(usage_of, messages_in(choices[:1]))
            provider = ended.metadata.get("ls_provider")
            record.spoiled |= not all(is_usable(each, provider) for each in choices)
        self.on_chain_end(run_id=run_id)

    def on_tool_end(self, *outputs: Any, run_id: UUID, **run: Any) -> None:
        if getattr(outputs[0], "status", None) == "error":
            run_of(run_id).spoil()
        self.on_chain_end(run_id=run_id)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        run_of(run_id).spoil()
        self.on_chain_end(run_id=run_id)

    on_retriever_end, on_retriever_error = on_tool_end, on_tool_error

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        if parent := run_of(run_id).parent:
            parent.error = error
        self.on_tool_error(error, run_id=run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        """The step has refused the replies nearest before it, unless it is only passing this on."""
        step = _runs.get(run_id)
        # LangGraph raises to pause a run, or to hand it on.
        failed = isinstance(error, Exception) and type(error).__module__ != "langgraph.errors"
        if step and failed and step.error is not error:
            while not step.replies and step.parent:
                step = step.parent
            replies, step.replies = step.replies, []
            for call in replies:
                if call.request:
                    step.root.refused.add(call.request)
                    drop_reply(call.krites, call.request, call.hit)
        self.on_llm_error(error, run_id=run_id, **run)


_follower = _Follower()
register_configure_hook(ContextVar("krites_follower", default=_follower), inheritable=True)


# These only say where a conversation is kept. Its turns are compared instead.
_MEMORY_KEYS = ("message_history", "session_id", "thread_id")


def caller_of(metadata: Mapping[str, Any], tenant: object = None) -> Caller:
    """The caller of a run. The metadata wins over `tenant`, which wins over the context."""
    named = metadata.get("krites_tenant")
    try:
        return Caller.current().within(
            tenant=tenant if named is None else named,
            cache=bool(metadata.get("krites_cache", True)),
            audience=metadata.get("krites_audience"),
            ttl_seconds=metadata.get("krites_ttl_seconds"),
        )
    except ConfigError as error:
        raise UncacheableError(str(error)) from error


def runtimes(config: RunnableConfig) -> list[Any]:
    """The runtime of the graph in whose node this call is made, if there is one."""
    from langgraph.runtime import Runtime  # An app that only sets the LLM cache need not load it.

    return [each for each in config.get("configurable", {}).values() if isinstance(each, Runtime)]


def configuration(config: RunnableConfig) -> object:
    """A call's configurable fields and runtime context."""
    given = config.get("configurable", {})
    chosen = {k: v for k, v in given.items() if not (is_bookkeeping(k) or k in _MEMORY_KEYS)}
    return exactly(
        [chosen, [each.context for each in runtimes(config) if each.context is not None]]
    )
