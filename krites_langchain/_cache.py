"""LangChain's LLM cache interface."""

import asyncio
from collections.abc import Sequence
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.runnables.config import var_child_runnable_config

from krites_core import Caller, CuratedFor, Hit, Krites, Request
from krites_langchain._caller import caller_of, covered
from krites_langchain._calls import Call, Miss, chat_call, claim, completion_call, enter
from krites_langchain._conversation import (
    Conversation,
    Fields,
    check_lossless,
    parse_prompt,
    read_conversation,
)
from krites_langchain._faults import Faults, UncacheableError
from krites_langchain._plain import answer_message, lasting, pack, unpack
from krites_langchain._replies import (
    Answer,
    asettle,
    calls_tools,
    is_whole,
    messages_in,
    settle,
    usage_of,
)
from krites_langchain._settings import read_settings
from krites_langchain._shared import resolve


class KritesCache(BaseCache):
    """A semantic cache for chat and completion models: `set_llm_cache(KritesCache())`.

    Pass a `Krites`, or the arguments for one. `curated_for` names the system prompts under which
    curated answers are served at once: "all", or a function of the prompt. Lookups and updates
    never raise, and never wait for the judge.
    """

    def __init__(
        self,
        krites: Krites | None = None,
        *,
        curated_for: CuratedFor = None,
        **arguments: Any,
    ) -> None:
        Request.check_curated_for(curated_for)
        self.krites = resolve(krites, arguments)
        self._curated_for = curated_for
        self._faults = Faults()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        miss, call, wait = self._open(prompt, llm_string)
        hit = self.krites.begin(miss.request, wait=wait) if miss.request else None
        return self._serve(hit, miss, call)

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        miss, call, wait = self._open(prompt, llm_string)
        hit = await self.krites.abegin(miss.request, wait=wait) if miss.request else None
        served = self._serve(hit, miss, call)
        if served is None and call and call.chat and (task := asyncio.current_task()):
            # Each prompt has a task of its own. Its failure is reported only when the whole batch
            # is over, and older versions of LangChain never report a cancellation.
            task.add_done_callback(lambda _: miss.release() if miss in call.misses else None)
        return served

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        request, answer = self._outcome(prompt, llm_string, return_val)
        if request:
            settle(self.krites, request, answer)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        request, answer = self._outcome(prompt, llm_string, return_val)
        if request:
            await asettle(self.krites, request, answer)

    def clear(self, **kwargs: Any) -> None:
        """Empty the dynamic tier. Curated entries stay."""
        self.krites.clear()

    def _open(self, prompt: str, llm_string: str) -> tuple[Miss, Call | None, bool]:
        """The lookup, the model call it is part of, and whether it may wait for an equal one."""
        messages = parse_prompt(prompt)
        call = chat_call() if messages else None
        if not messages and "('_type', " in llm_string:  # Every completion LLM names its type.
            call = completion_call() or enter(chat=False)
        request = self._request(prompt, messages, llm_string, call or Call(chat=False))
        # Outside a model call, no `update` need ever follow. And a batch of completions does all
        # its lookups first, so two batches that held one prompt each would wait for each other.
        wait = call is not None and (call.chat or not call.misses)
        return Miss(self.krites, prompt, llm_string, request), call, wait

    def _request(
        self, prompt: str, messages: list[Fields] | None, llm_string: str, call: Call
    ) -> Request | None:
        with self._faults.tolerated("reading a prompt"):
            caller = caller_of(call.metadata)
            if not caller.cache or covered.get():
                return None
            if not call.chat:
                # The chain's metadata need not be this call's, so it can only rule a hit out.
                _check_seen([(var_child_runnable_config.get() or {}).get("metadata", {})], caller)
            check_lossless(prompt)
            asked = read_conversation(messages) if messages else Conversation(prompt)
            schema = call.options.get("ls_structured_output_format")
            settings = read_settings(llm_string, call.params, call.metadata, schema)
            return asked.request(settings, caller.tenant, self._curated_for)
        return None

    def _serve(self, hit: Hit | None, miss: Miss, call: Call | None) -> list[Generation] | None:
        if hit:
            with self._faults.tolerated("reading a stored reply"):
                return _generations(
                    hit, chat=call.chat if call else bool(parse_prompt(miss.prompt))
                )
        if call:
            call.misses.append(miss)
        return None

    def _outcome(
        self, prompt: str, llm_string: str, generations: Sequence[Generation]
    ) -> tuple[Request | None, Answer | None]:
        if claimed := claim(self.krites, prompt, llm_string):
            call, request = claimed[0], claimed[1].request
        else:
            call = Call(chat=False)
            request = self._request(prompt, parse_prompt(prompt), llm_string, call)
        with self._faults.tolerated("storing a reply"):
            if request is None or not generations or not all(map(is_whole, generations)):
                return request, None
            if not call.chat:
                _check_seen(call.metadatas, Caller(request.tenant))
            return request, _answer(generations, call.metadata.get("ls_model_name") or "")
        return request, None


def _check_seen(metadatas: list[dict[str, Any]], seen: Caller) -> None:
    """Raise if a completion's metadata names another caller than its lookup went by."""
    for caller in map(caller_of, metadatas):
        if caller.tenant != seen.tenant or not caller.cache:
            raise UncacheableError(
                "a completion LLM's metadata arrives after its lookup; "
                "use `with krites_context(tenant=..., cache=...)` instead"
            )


def _answer(generations: Sequence[Generation], model: str) -> Answer:
    choices = [
        [pack(each.message), pack(each.generation_info and lasting(each.generation_info))]
        if isinstance(each, ChatGeneration)
        else [each.text, pack(each.generation_info)]
        for each in generations
    ]
    messages = messages_in(generations)
    # Each of several choices reports the usage of the whole call.
    usage = usage_of(messages[:1], model)
    return Answer(str(generations[0].text), choices, usage, any(map(calls_tools, messages)))


def _generations(hit: Hit, *, chat: bool) -> list[Generation]:
    if hit.origin == "generated":
        choices = unpack(hit.data, hit)
    elif chat:
        choices = [(answer_message(hit), None)]
    else:
        choices = [(hit.answer, {"krites": hit.provenance})]
    if not choices:
        raise UncacheableError("a stored entry has no reply")
    return [
        Generation(text=reply, generation_info=info)
        if isinstance(reply, str)
        else ChatGeneration(message=reply, generation_info=info)
        for reply, info in choices
    ]
