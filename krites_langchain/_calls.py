"""One call to a model, in the cache's terms. All three pieces serve and race here."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from langchain_core.caches import BaseCache
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.globals import get_llm_cache
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.runnables import RunnableConfig

from krites_core import CuratedFor, Hit, Krites, Request
from krites_core.adapter import (
    Answer,
    Call,
    Conversation,
    Race,
    UncacheableError,
    anthropic_url,
    drop_reply,
    exactly,
    tolerated,
)
from krites_langchain._hits import EVENT
from krites_langchain._messages import (
    answer_message,
    calls_tools,
    is_usable,
    lasting,
    messages_in,
    pack,
    read_conversation,
    unpack,
    usage_of,
)
from krites_langchain._models import read_model
from krites_langchain._runs import Run, caller_of


@dataclass(slots=True)
class Invocation:
    """What a hook sees of a call.

    heard: a handler listens to the model's tokens.
    handled: the cache has been consulted, and `missed` is the call that waits for an `update`.
    """

    model: Any
    input: list[BaseMessage] | str
    kwargs: dict[str, Any]
    run: Run
    heard: bool
    handled: bool = False
    missed: "ModelCall | None" = None


class Above(Protocol):
    """A wrapper's run or the middleware's step, which has its say on the model calls beneath it."""

    krites: Krites

    def revise(self, call: "ModelCall") -> None: ...


above: ContextVar[Above | None] = ContextVar("krites_above", default=None)
# What the model that is running was asked: one for each prompt of a batch.
invoked: ContextVar[Sequence[Invocation]] = ContextVar("krites_invoked", default=())


class ModelCache(BaseCache):
    """LangChain's cache interface, for a completion LLM, a cache built around this, or direct use.

    A chat model's calls are handled by the hooks, and find nothing more here.
    """

    def __init__(self, krites: Krites, curated_for: CuratedFor) -> None:
        self.krites, self.curated_for = krites, curated_for

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        call, first = self._opened(prompt, llm_string)
        return call.begin(wait=first, race=first) if call else None

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        call, first = self._opened(prompt, llm_string)
        return await call.abegin(wait=first, race=first) if call else None

    def update(self, prompt: str, llm_string: str, return_val: Any) -> None:
        if call := self._missed(prompt, llm_string):
            call.finish(return_val)
            if call.race.hit and call.served:
                return_val[:] = call.served  # This list is what the model's caller gets.

    async def aupdate(self, prompt: str, llm_string: str, return_val: Any) -> None:
        if call := self._missed(prompt, llm_string):
            await call.afinish(return_val)
            if call.race.hit and call.served:
                return_val[:] = call.served

    def clear(self, **kwargs: Any) -> None:
        """Empty the dynamic tier. Curated entries stay."""
        self.krites.clear()

    def _opened(self, prompt: str, llm_string: str) -> "tuple[ModelCall | None, bool]":
        """The call, and whether it is the first to miss of a model's batch.

        Only that one waits for an equal call, or two batches could wait for each other.
        """
        if not invoked.get():
            return self._direct(prompt, llm_string), False
        first = not any(each.missed and not each.missed.served for each in invoked.get())
        for seen in _invoked_with(prompt):
            if not seen.handled:
                outer = above.get() if isinstance(seen.input, str) else None
                # A cache around this one may have put its own namespace in `llm_string`.
                seen.kwargs["llm_string"] = None if cache_of(seen.model) or outer else llm_string
                seen.handled = True
                seen.missed = ModelCall.of(self, outer, seen)
                return seen.missed, first
        return None, False

    def _missed(self, prompt: str, llm_string: str) -> "ModelCall | None":
        for seen in _invoked_with(prompt):
            if (call := seen.missed) and not call.served:
                seen.missed = None
                call.race.decide()
                return call
        return None if invoked.get() else self._direct(prompt, llm_string)

    def _direct(self, prompt: str, llm_string: str) -> "ModelCall | None":
        if prompt.startswith('[{"lc":') or "('_type', " in llm_string:  # As models write them.
            self.krites.warn_once("a call was not cached: its model runs in another thread")
            return None
        run = Run(None, (), {})
        return ModelCall.of(self, None, Invocation(None, prompt, {"llm": llm_string}, run, False))


def cache_of(model: Any) -> ModelCache | None:
    cache = model.cache if isinstance(model.cache, BaseCache) else get_llm_cache()
    return cache if isinstance(cache, ModelCache) and model.cache is not False else None


def _invoked_with(prompt: str) -> list[Invocation]:
    return [each for each in invoked.get() if len(invoked.get()) == 1 or each.input == prompt]


class ModelCall(Call[list[Generation]]):
    """A call as it was read, which `Above.revise` may change until its request is made.

    consults: the cache takes part. If not, the call may still run in a `lent_race`.
    looks: False only stores the reply.
    announced_to: the config whose listeners are told of a hit.
    """

    def __init__(self, krites: Krites, cache: ModelCache | None, seen: Invocation) -> None:
        super().__init__(krites, None, self._generations, lambda reply: self.answer_in(reply))
        self.seen, given = seen, seen.input
        self.asked, rest = (
            (Conversation(given), None) if isinstance(given, str) else read_conversation(given)
        )
        digest, settings = read_model(seen.model, seen.kwargs)
        unknown, schema = settings.unknown or not seen.model, settings.schema or seen.run.structured
        self.settings = settings._replace(unknown=unknown, schema=schema)
        self.scope: list[object] = [digest, exactly(rest), seen.run.structured]
        self.consults = self.reuse = cache is not None
        self.curated_for = cache.curated_for if cache else None
        self.sent_to = anthropic_url(seen.model)
        self.looks, self.replay_tools = True, False
        self.answer_in: Callable[[Any], Answer | None] = self.reply_to_store
        self.announced_to: RunnableConfig | None = None
        self.lent_race: Race | None = None
        self._paid: BaseMessage | None = None

    @classmethod
    def of(
        cls, cache: ModelCache | None, outer: Above | None, seen: Invocation
    ) -> "ModelCall | None":
        """The call, or None if it goes around the cache."""
        if not (owner := cache or outer):
            return None
        with tolerated(owner.krites):
            if not (caller := caller_of(seen.run.metadata)).cache:
                return None
            call = cls(owner.krites, cache, seen)
            if outer:
                outer.revise(call)
            # Only the hooks on a chat model can hold its tokens back.
            shown = seen.heard and (seen.handled or isinstance(seen.input, str))
            call.may_race = call.settings.may_race and not (seen.run.root.used_tools or shown)
            if call.consults:
                call.request = call.asked.request(
                    Request.fingerprint("langchain", *call.scope),
                    call.settings,
                    caller,
                    call.curated_for,
                    reuse=call.reuse,
                    replay_tools=call.replay_tools,
                    sent_to=call.sent_to,
                )
            return call
        return None

    def narrow_to(self, question: str) -> bool:
        """If the user's question is in the last message, take the text around it for a prompt."""
        before, found, after = self.asked.question.rpartition(question or "\0")
        if found and (before + after).strip():
            prompts = [self.asked.system_prompt, f"{before}{{question}}{after}"]
            prompt = "\n\n".join(filter(None, prompts))
            self.asked = self.asked._replace(question=question, system_prompt=prompt)
        return bool(found)

    def begin(self, *, wait: bool = True, race: bool = False) -> list[Generation] | None:
        if self._may_look(race):
            super().begin(wait=wait and not self.replay_tools, race=race)
        self._announce()
        return self._followed()

    async def abegin(self, *, wait: bool = True, race: bool = False) -> list[Generation] | None:
        if self._may_look(race):
            await super().abegin(wait=wait and not self.replay_tools, race=race)
        await self._aannounce()
        return self._followed()

    def finish(self, result: object) -> None:
        super().finish(result)
        self._announce()

    async def afinish(self, result: object) -> None:
        await super().afinish(result)
        await self._aannounce()

    def reply_to_store(self, reply: Any) -> Answer:
        """The reply, or only its cost if it may not be kept."""
        generations: Sequence[Generation] = getattr(reply, "generations", reply)
        messages = messages_in(generations)
        # Each of several choices reports the usage of the whole call.
        self._paid = messages[0] if messages else None
        name = self.seen.run.metadata.get("ls_model_name") or ""
        usage = usage_of(messages[0], name) if messages else None
        provider = self.seen.run.metadata.get("ls_provider")
        if not (generations and all(is_usable(each, provider) for each in generations)):
            return Answer("", usage=usage)
        choices = [
            [pack(each.message), pack(each.generation_info and lasting(each.generation_info))]
            if isinstance(each, ChatGeneration)
            else [each.text, pack(each.generation_info)]
            for each in generations
        ]
        return Answer(str(generations[0].text), choices, usage, any(map(calls_tools, messages)))

    def _announce(self) -> None:
        if self.hit and self.served and self.announced_to:
            dispatch_custom_event(EVENT, self.hit.provenance, config=self.announced_to)

    async def _aannounce(self) -> None:
        if self.served and self.announced_to:
            await asyncio.to_thread(self._announce)

    def _may_look(self, race: bool) -> bool:
        """A retry of a request whose reply a later step refused goes to the model."""
        if self.lent_race and race and self.may_race:
            self.race = self.lent_race
        return bool(self.request and self.looks) and self.request not in self.seen.run.root.refused

    def _followed(self) -> list[Generation] | None:
        if self.request and (step := self.seen.run.parent):
            drop = partial(drop_reply, self.krites, self.request, self.hit)
            step.replies.append((self.request, drop))
        return self.served

    def _generations(self, hit: Hit) -> list[Generation]:
        if hit.origin == "generated":
            choices = unpack(hit.data, hit)
        elif not isinstance(self.seen.input, str):
            choices = [(answer_message(hit, self._paid), None)]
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
