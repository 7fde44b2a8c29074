"""Curated answers for agents made by `create_agent`."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar
from uuid import UUID

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.globals import get_llm_cache
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration
from langchain_core.runnables import ensure_config

from krites_core import Caller, ConfigError, CuratedFor, Hit, Krites, Request
from krites_langchain._caller import caller_of
from krites_langchain._conversation import fields_of, read_conversation
from krites_langchain._faults import Faults
from krites_langchain._inputs import configuration, exactly
from krites_langchain._plain import answer_message, pack, unpack
from krites_langchain._replies import Answer, asettle, calls_tools, is_whole, settle, usage_of
from krites_langchain._settings import Settings, model_settings
from krites_langchain._shared import resolve
from krites_langchain._watcher import EVENT

T = TypeVar("T")


class KritesMiddleware(AgentMiddleware):
    """Answers a conversation's first question from curated entries, before any tool runs.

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
        self.krites = resolve(krites, arguments, get_llm_cache())
        self._curated_for = curated_for
        self._tenant = tenant
        self._reuse = reuse_generated
        self._faults = Faults()

    # Neither waits for an identical question: a run that failed in a tool would never be reported.

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        with self._context(request):
            asking, steps = self._read(request)
            hit = self.krites.begin(asking, wait=False) if asking and not steps else None
            if hit and (served := self._serve(hit)):
                dispatch_custom_event(EVENT, hit.provenance)
                return served
            response = handler(request)
        if asking and asking.reuse_generated:
            settle(self.krites, asking, self._answer(steps, response))
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        with self._context(request):
            asking, steps = self._read(request)
            hit = await self.krites.abegin(asking, wait=False) if asking and not steps else None
            if hit and (served := self._serve(hit)):
                await adispatch_custom_event(EVENT, hit.provenance)
                return served
            response = await handler(request)
        if asking and asking.reuse_generated:
            await asettle(self.krites, asking, self._answer(steps, response))
        return response

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], T]) -> T:
        with self._context(request):
            return handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[T]]) -> T:
        with self._context(request):
            return await handler(request)

    def _context(self, request: Any) -> AbstractContextManager[None]:
        """The caller holds for whatever is cached beneath a model or tool call too."""
        with self._faults.tolerated("finding the tenant"):
            tenant = self._tenant(request.runtime.context) if self._tenant else None
            return caller_of(ensure_config()["metadata"], tenant).entered()
        return Caller.current().within(cache=False).entered()

    def _read(self, request: ModelRequest) -> tuple[Request | None, list[BaseMessage]]:
        """The request for the latest question, and the agent's steps since."""
        with self._faults.tolerated("reading a conversation"):
            caller = Caller.current()
            # Other middleware may have trimmed earlier turns from the request.
            messages = max(request.messages, request.state["messages"], key=len)
            end = max(
                (i + 1 for i, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0
            )
            steps: list[BaseMessage] = list(messages[end:])
            if caller.cache and end and (self._reuse or not steps):
                asked = read_conversation(fields_of(messages[:end]))
                asked = asked._replace(rest=exactly(asked.rest))
                structured = request.response_format is not None
                settings = Settings(
                    self._digest(request) if self._reuse else "",
                    "schema" if structured else None,
                    request.system_prompt or "",
                )
                reuse = self._reuse and not structured
                return asked.request(settings, caller.tenant, self._curated_for, reuse=reuse), steps
        return None, []

    def _digest(self, request: ModelRequest) -> str:
        tools = [t if isinstance(t, dict) else [t.name, t.description] for t in request.tools]
        state = {k: v for k, v in request.state.items() if k not in ("messages", "jump_to")}
        model = model_settings(request.model, request.model_settings)
        given = [exactly(state), configuration(ensure_config())]
        return Request.fingerprint("agent", model.digest, tools, given)

    def _serve(self, hit: Hit) -> ModelResponse | None:
        with self._faults.tolerated("reading a stored reply"):
            generated = hit.origin == "generated"
            reply = (
                unpack({"message": hit.data["message"]}, hit) if generated else answer_message(hit)
            )
            return ModelResponse([reply])
        return None

    def _answer(self, steps: list[BaseMessage], response: ModelResponse) -> Answer | None:
        """The run's final answer, if this is it and nothing failed on the way."""
        reply = response.result[-1]
        results = [step for step in steps if isinstance(step, ToolMessage)]
        with self._faults.tolerated("storing a reply"):
            final = not calls_tools(reply) and is_whole(ChatGeneration(message=reply))
            if final and all(result.status != "error" for result in results):
                usage = usage_of([*steps, reply])
                return Answer(str(reply.text), pack(reply), usage, exact=bool(results))
        return None
