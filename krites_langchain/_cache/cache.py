"""LangChain's LLM cache interface."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, Generation

from krites_core import CuratedFor, Hit, Krites, Request
from krites_core.adapter import (
    Answer,
    Call,
    Conversation,
    UncacheableError,
    drop_reply,
    shared_krites,
    tolerated,
)
from krites_langchain._cache.keys import parse_prompt, read_call
from krites_langchain._cache.runs import Misses, chain_of, in_chat_model, run_of
from krites_langchain._common.config import caller_of, covered, waited
from krites_langchain._common.hits import as_chunk
from krites_langchain._common.messages import read_conversation
from krites_langchain._common.plain import answer_message, lasting, pack, unpack
from krites_langchain._common.replies import calls_tools, is_usable, messages_in, usage_of
from krites_langchain._compat import ModelCall, model_call, would_send_tokens


class KritesCache(BaseCache):
    """A semantic cache for chat and completion models: `set_llm_cache(KritesCache())`.

    Pass a `Krites`, or the arguments for one. `curated_for` names the system prompts under which
    curated answers are served at once: "all", or a function of the prompt. Lookups and updates
    never raise, and wait for the judge only under `first_ask="wait"`.
    """

    def __init__(
        self,
        krites: Krites | None = None,
        *,
        curated_for: CuratedFor = None,
        **arguments: Any,
    ) -> None:
        Request.check_curated_for(curated_for)
        self.krites = shared_krites(krites, arguments)
        self._curated_for = curated_for

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        call, model = self._call(prompt, llm_string)
        if not _was_refused(call, model):
            call.begin(wait=_may_wait(model))
        if model and (token := self._follow(call, model, prompt, None)):
            model.managers[0].on_llm_new_token(token.text, chunk=token)
        return call.served

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        call, model = self._call(prompt, llm_string)
        if not _was_refused(call, model):
            await call.abegin(wait=_may_wait(model))
        if model and (token := self._follow(call, model, prompt, asyncio.current_task())):
            await model.managers[0].on_llm_new_token(token.text, chunk=token)
        return call.served

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if call := self._missed(prompt, llm_string):
            call.finish(return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if call := self._missed(prompt, llm_string):
            await call.afinish(return_val)

    def clear(self, **kwargs: Any) -> None:
        """Empty the dynamic tier. Curated entries stay."""
        self.krites.clear()

    def _call(
        self, prompt: str, llm_string: str
    ) -> tuple[Call[list[Generation]], ModelCall | None]:
        """The call, and the model that makes it, unless the cache is used directly or skipped."""
        with tolerated(self.krites):
            model = model_call()
            # Equal prompts of one batch cannot be told apart here, so their callers must agree.
            managers = zip(model.managers, model.prompts, strict=True) if model else ()
            metadatas = [manager.metadata for manager, asked in managers if asked == prompt] or [{}]
            caller, *others = map(caller_of, metadatas)
            if caller.cache and not covered.get() and all(other == caller for other in others):
                messages = parse_prompt(prompt) if not model or model.chat else None
                if model and model.chat and not messages:
                    raise UncacheableError("a chat model's messages could not be read")
                # Every completion LLM names its type.
                if not model and (in_chat_model() if messages else "('_type', " in llm_string):
                    raise UncacheableError("the calling model could not be found from this thread")
                asked, rest = (
                    read_conversation(messages) if messages else (Conversation(prompt), None)
                )
                digest, settings = read_call(llm_string, model, model and run_of(model))
                if waited.get():  # The middleware serves curated answers, as for an agent's tools.
                    settings = settings._replace(forced=True)
                scope = Request.fingerprint("langchain", digest, rest)
                request = asked.request(scope, settings, caller, self._curated_for)
                serve = partial(_generations, chat=bool(messages))
                return Call(self.krites, request, serve, partial(_answer, metadatas[0])), model
        return Call(self.krites, None, lambda _: None, lambda _: None), None

    def _follow(
        self, call: Call[list[Generation]], model: ModelCall, prompt: str, task: Any
    ) -> ChatGenerationChunk | None:
        """Arrange for what becomes of the reply. A hit gives the token that a miss would send."""
        with tolerated(self.krites):
            if call.request and (chain := chain_of(model)):
                chain.replies.append(
                    (call.request, partial(drop_reply, self.krites, call.request, call.hit))
                )
            if call.served and would_send_tokens(model, asynchronous=task is not None):
                return ChatGenerationChunk(message=as_chunk(messages_in(call.served)[0]))
            if not call.served:
                waiting, miss = Misses.of(model).waiting, (prompt, call)
                waiting.append(miss)
                if task and model.chat:
                    # Each prompt has a task of its own. Its failure is reported only when the whole
                    # batch is over, and older versions of LangChain never report a cancellation.
                    task.add_done_callback(lambda _: call.abandon() if miss in waiting else None)
        return None

    def _missed(self, prompt: str, llm_string: str) -> Call[list[Generation]] | None:
        """The call that an `update` answers."""
        with tolerated(self.krites):
            if model := model_call():
                return Misses.of(model).take(self.krites, prompt)
            return self._call(prompt, llm_string)[0]
        return None


def _may_wait(model: ModelCall | None) -> bool:
    """Whether a lookup may wait for an equal one, and be waited for.

    Outside a model call, no `update` need ever follow. And a batch of completions does all its
    lookups first, so two batches that held one prompt each would wait for each other.
    """
    return model is not None and (model.chat or not Misses.of(model).waiting)


def _was_refused(call: Call[Any], model: ModelCall | None) -> bool:
    """Whether this retries a request whose reply a later step refused."""
    return bool(model and (chain := chain_of(model)) and call.request in chain.refused)


def _answer(metadata: dict[str, Any], generations: Sequence[Generation]) -> Answer | None:
    if not (generations and all(is_usable(g, metadata.get("ls_provider")) for g in generations)):
        return None
    messages = messages_in(generations)
    choices = [
        [pack(each.message), pack(each.generation_info and lasting(each.generation_info))]
        if isinstance(each, ChatGeneration)
        else [each.text, pack(each.generation_info)]
        for each in generations
    ]
    # Each of several choices reports the usage of the whole call.
    usage = usage_of(messages[0], metadata.get("ls_model_name") or "") if messages else None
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
