"""Curated answers for agents made by `create_agent`."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.globals import get_llm_cache
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables.config import ensure_config

from krites_core import Caller, ConfigError, CuratedFor, Krites, Request
from krites_core.adapter import Answer, exactly, read_settings, tolerated, total_usage
from krites_langchain._cache import KritesCache
from krites_langchain._calls import Above, ModelCall, above
from krites_langchain._messages import ran_provider_tools, read_conversation, usage_of
from krites_langchain._models import plain_tool
from krites_langchain._runs import caller_of, configuration

T = TypeVar("T")


class KritesMiddleware(AgentMiddleware):
    """Answers a user's question from curated entries, before the agent's model or any tool runs.

    curated_for: as for `KritesCache`, and it applies to the system prompt that the model is sent.
    tenant: gives the tenant from the agent's runtime context, for calls whose metadata names none.
        It holds for the agent's model and tools.
    reuse_generated: True also replays the agent's own final answers, and so skips its tools.

    Pass a `Krites`, or the arguments for one. With neither, the one already in use is shared.
    """

    def __init__(
        self,
        krites: Krites | None = None,
        *,
        curated_for: CuratedFor = None,
        tenant: Callable[[Any], str | int | UUID | None] | None = None,
        reuse_generated: bool = False,
        **arguments: Any,
    ) -> None:
        Request.check_curated_for(curated_for)
        if not (tenant is None or callable(tenant)):
            raise ConfigError("tenant must be a function that takes the agent's runtime context")
        self.krites = (cache := KritesCache(krites, **arguments)).krites
        self._tenant = tenant
        self._step = partial(_AgentStep, cache, curated_for, reuse_generated)
        for each in (self.krites, getattr(get_llm_cache(), "krites", None)):
            if tenant and isinstance(each, Krites):
                each.expect_tenants()

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], Any]) -> Any:
        with self._around(request, self._step(request, above.get())):
            return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Any]
    ) -> Any:
        with self._around(request, self._step(request, above.get())):
            return await handler(request)

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], T]) -> T:
        with self._around(request, above.get()):
            return handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[T]]) -> T:
        with self._around(request, above.get()):
            return await handler(request)

    @contextmanager
    def _around(self, request: Any, step: Above | None) -> Iterator[None]:
        """The caller holds for whatever is cached beneath a model or tool call too."""
        caller = Caller.current().within(cache=False)
        with tolerated(self.krites):
            tenant = self._tenant(request.runtime.context) if self._tenant else None
            caller = caller_of(ensure_config()["metadata"], tenant)
        token = above.set(step)
        try:
            with caller.entered():
                yield
        finally:
            above.reset(token)


@dataclass
class _AgentStep:
    """Acts at the model call, where all other middleware has had its say on prompt and question."""

    cache: KritesCache
    curated_for: CuratedFor
    replays: bool
    request: ModelRequest
    outer: Above | None

    def revise(self, call: ModelCall) -> None:
        if self.outer:
            self.outer.revise(call)
        request, state = self.request, self.request.state["messages"]
        turn, sent = _up_to_question(state), _up_to_question(call.seen.input)
        if not (turn and sent):
            return
        steps, asked = list(state[len(turn) :]), call.narrow_to(turn[-1].text)
        # Other middleware may call a model of its own, such as a classifier.
        own = sent[-1].id == turn[-1].id and (
            call.seen.model is request.model
            or call.settings.tools
            or call.asked.system_prompt == (request.system_prompt or "")
        )
        structured = request.response_format is not None
        replays = self.replays and own and not structured
        if not (replays or ((own or asked) and not steps)):
            return
        call.defers, call.krites = call.krites is not self.cache.krites, self.cache.krites
        call.consults, call.reuse = True, call.reuse and not call.defers
        call.announce_to(ensure_config())
        if self.curated_for and (own or callable(self.curated_for)):
            call.curated_for = self.curated_for
        # A model may keep its tools where Krites cannot see them.
        offered = read_settings(
            {"tools": list(map(plain_tool, request.tools)), "tool_choice": request.tool_choice}
        )
        call.settings = call.settings._replace(
            tools=call.settings.tools or offered.tools,
            forced=call.settings.forced or offered.forced,
            schema=call.settings.schema or structured,
        )
        if replays:
            call.asked, rest = read_conversation(sent)
            call.scope = ["agent", call.scope[0], exactly(rest), _surroundings(request, turn)]
            call.reuse, call.replay_tools, call.waits, call.looks = True, True, False, not steps
            call.to_store = partial(_final_answer, call, steps)
        # Other middleware may have trimmed earlier turns from the request.
        whole = read_conversation(turn)[0]
        call.asked = call.asked._replace(
            history=call.asked.history or whole.history, last_reply=whole.last_reply
        )


def _up_to_question(messages: Sequence[Any]) -> Sequence[BaseMessage]:
    ends = (n + 1 for n, message in enumerate(messages) if isinstance(message, HumanMessage))
    return messages[: max(ends, default=0)]


def _final_answer(call: ModelCall, steps: Sequence[BaseMessage], answer: Answer) -> Answer | None:
    """The run's answer, if this is it and nothing failed on the way."""
    if answer.exact and not call.won:  # It calls a tool.
        return None
    usage = total_usage([*map(usage_of, steps), answer.usage])
    if any(getattr(s, "status", None) == "error" or ran_provider_tools(s) for s in steps):
        return Answer("", usage=usage)
    return answer._replace(usage=usage, exact=bool(steps))


def _surroundings(request: ModelRequest, turn: Sequence[BaseMessage]) -> object:
    """All that an agent's tools can read."""
    state = {k: v for k, v in request.state.items() if k not in ("messages", "jump_to")}
    tools = list(map(plain_tool, request.tools))
    return [exactly([state, tools, read_conversation(turn)[1]]), configuration(ensure_config())]
