"""Curated answers for agents made by `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.globals import get_llm_cache
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration
from langchain_core.runnables.config import ensure_config, var_child_runnable_config

from krites_core import Caller, ConfigError, CuratedFor, Hit, Krites, Request
from krites_core.adapter import (
    Answer,
    Call,
    describe,
    exactly,
    shared_krites,
    tolerated,
    total_usage,
)
from krites_langchain._common.config import caller_of, configuration, waited
from krites_langchain._common.hits import announce
from krites_langchain._common.messages import read_conversation
from krites_langchain._common.models import read_model
from krites_langchain._common.plain import answer_message, pack, unpack
from krites_langchain._common.replies import calls_tools, is_usable, usage_of
from krites_langchain._common.watcher import Watcher

T = TypeVar("T")


class KritesMiddleware(AgentMiddleware):
    """Answers a user's question from curated entries, before the agent's model or any tool runs.

    curated_for: as for `KritesCache`, and it applies to the agent's system prompt.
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
        self.krites = shared_krites(krites, arguments, getattr(get_llm_cache(), "krites", None))
        self._curated_for = curated_for
        self._tenant = tenant
        self._reuse = reuse_generated

    # Neither waits for an identical question: a run that failed in a tool would never be reported.

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], Any]) -> Any:
        with self._context(request):
            call, asking = self._call(request)
            if not (response := asking and call.begin(wait=False, race=True)):
                with _after_a_miss(request, call):
                    response = call.run(partial(handler, request))
        if call.served:
            _announce(request, call)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Any]
    ) -> Any:
        with self._context(request):
            call, asking = self._call(request)
            if not (response := asking and await call.abegin(wait=False, race=True)):
                with _after_a_miss(request, call):
                    response = await call.arun(partial(handler, request))
        if call.served:
            await asyncio.to_thread(_announce, request, call)
        return response

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], T]) -> T:
        with self._context(request):
            return handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[T]]) -> T:
        with self._context(request):
            return await handler(request)

    def _context(self, request: Any) -> AbstractContextManager[None]:
        """The caller holds for whatever is cached beneath a model or tool call too."""
        with tolerated(self.krites):
            tenant = self._tenant(request.runtime.context) if self._tenant else None
            return caller_of(ensure_config()["metadata"], tenant).entered()
        return Caller.current().within(cache=False).entered()

    def _call(self, request: ModelRequest) -> tuple[Call[ModelResponse], bool]:
        """The call for the latest question, and whether the agent has taken no step since."""
        # Other middleware may have trimmed earlier turns from the request.
        messages = max(request.messages, request.state["messages"], key=len)
        end = max((n + 1 for n, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)
        steps, asking = list(messages[end:]), None
        with tolerated(self.krites):
            if Caller.current().cache and end and (self._reuse or not steps):
                asking = self._request(request, messages[:end])
        stores = bool(asking and asking.reuse_generated)
        answer = partial(_answer, steps) if stores else lambda _: None
        return Call(self.krites, asking, _served, answer), not steps

    def _request(self, request: ModelRequest, messages: Sequence[BaseMessage]) -> Request:
        system = [SystemMessage(request.system_prompt)] if request.system_prompt else []
        asked, rest = read_conversation([*system, *messages])
        model, settings = read_model(request.model, request.model_settings)
        structured = request.response_format is not None
        # Answering before its tools run is what this is for.
        settings = settings._replace(tools=(), acts=False, schema=settings.schema or structured)
        agent = [model, _surroundings(request)] if self._reuse else None
        scope = Request.fingerprint("langchain", "agent", agent, exactly(rest))
        reuse = self._reuse and not structured
        return asked.request(scope, settings, Caller.current(), self._curated_for, reuse=reuse)


@contextmanager
def _after_a_miss(request: ModelRequest, call: Call[ModelResponse]) -> Iterator[None]:
    """The model's cache does not wait for the judge again, and its first token ends any race."""
    with ExitStack() as undo:
        undo.callback(waited.reset, waited.set(call.krites.policy.first_ask != "background"))
        if call.race.open:
            watched = Watcher(ensure_config(), call.race, [request.model]).config
            undo.callback(var_child_runnable_config.reset, var_child_runnable_config.set(watched))
        yield


def _announce(request: ModelRequest, call: Call[ModelResponse]) -> None:
    if call.hit and call.served:
        announce(call.hit, call.served.result[-1], ensure_config(), [request.model])


def _served(hit: Hit) -> ModelResponse:
    if hit.origin == "generated":
        return ModelResponse([unpack({"message": hit.data["message"]}, hit)])
    return ModelResponse([answer_message(hit)])


def _answer(steps: Sequence[BaseMessage], response: ModelResponse) -> Answer | None:
    """The run's final answer, if this is it and nothing failed on the way."""
    reply, results = response.result[-1], [s for s in steps if isinstance(s, ToolMessage)]
    whole = is_usable(ChatGeneration(message=reply), reply.response_metadata.get("model_provider"))
    # A copy of a curated answer would go on being served after that answer was edited.
    own = reply.response_metadata.get("krites", {}).get("origin", "generated") == "generated"
    if not (whole and own) or calls_tools(reply) or any(r.status == "error" for r in results):
        return None
    usage = total_usage(map(usage_of, [*steps, reply]))
    return Answer(str(reply.text), pack(reply), usage, exact=bool(results))


def _surroundings(request: ModelRequest) -> object:
    """All that shapes an agent's answer beside its model and messages."""
    tools = [t if isinstance(t, dict) else [t.name, t.description, t.args] for t in request.tools]
    state = {k: v for k, v in request.state.items() if k not in ("messages", "jump_to")}
    return [describe([tools, request.tool_choice]), exactly(state), configuration(ensure_config())]
