"""One call to a model, in the cache's terms. All three pieces serve and race here."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from langchain_core.caches import BaseCache
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.language_models import BaseChatModel
from langchain_core.load import dumps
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
    tolerated,
)
from krites_langchain._cache.keys import parse_prompt, read_call
from krites_langchain._cache.runs import Run, latest_run
from krites_langchain._common.config import caller_of
from krites_langchain._common.hits import EVENT
from krites_langchain._common.messages import read_conversation
from krites_langchain._common.models import with_plain_tools
from krites_langchain._common.plain import answer_message, lasting, pack, unpack
from krites_langchain._common.replies import calls_tools, is_usable, messages_in, usage_of
from krites_langchain._compat import llm_string_of


class ModelCache(BaseCache):
    """What the hooks know of `KritesCache`."""

    krites: Krites
    curated_for: CuratedFor


@dataclass(slots=True)
class Asking:
    """What a hook sees of a call. If it is `handled`, LangChain's own lookup adds nothing."""

    model: Any
    input: list[BaseMessage] | str
    stop: list[str] | None
    kwargs: dict[str, Any]
    run: Run | None
    handled: bool = False


class Above(Protocol):
    """A wrapper's run or the middleware's step, which has its say on the model calls beneath it."""

    krites: Krites

    def revise(self, call: "ModelCall") -> None: ...


above: ContextVar[Above | None] = ContextVar("krites_above", default=None)
# What the model that is running was asked: one for each prompt of a batch.
asking: ContextVar[Sequence[Asking]] = ContextVar("krites_asking", default=())


class ModelCall(Call[list[Generation]]):
    """A call as it was read, which `Above.revise` may change until its request is made.

    consults: the cache takes part. If not, the call may still run in a `lent_race`.
    looks: False only stores the reply.
    announced_to: the config whose listeners are told of a hit.
    """

    def __init__(
        self, krites: Krites, cache: ModelCache | None, seen: Asking | None, keys: tuple[str, str]
    ) -> None:
        super().__init__(krites, None, self._generations, lambda reply: self.answer_in(reply))
        prompt, llm_string = keys
        self.model: Any = seen.model if seen else None
        self.run_of_model = seen.run if seen else None
        self.input = seen.input if seen else prompt
        is_chat = isinstance(self.model, BaseChatModel)
        messages = parse_prompt(prompt) if is_chat or not seen else None
        if seen and not (seen.run and (messages or not is_chat)):
            raise UncacheableError("a model's call could not be read")
        # Every completion LLM names its type.
        if not seen and (latest_run() if messages else "('_type', " in llm_string):
            raise UncacheableError("the calling model could not be found from this thread")
        self.chat = bool(messages)
        self.metadata = seen.run.metadata if seen and seen.run else {}
        self.asked, rest = read_conversation(messages) if messages else (Conversation(prompt), None)
        digest, self.settings = read_call(
            llm_string, self.model, seen.kwargs if seen else {}, self.run_of_model
        )
        self.scope: list[object] = [digest, rest]
        self.consults = self.reuse = cache is not None
        self.curated_for = cache.curated_for if cache else None
        self.sent_to = anthropic_url(self.model)
        self.looks, self.replay_tools = True, False
        self.answer_in: Callable[[Any], Answer | None] = self.reply_to_store
        self.announced_to: RunnableConfig | None = None
        self.lent_race: Race | None = None
        self._paid: BaseMessage | None = None

    @classmethod
    def of(
        cls,
        cache: ModelCache | None,
        outer: Above | None,
        seen: Asking | None,
        keys: tuple[str, str] | None = None,
    ) -> "ModelCall | None":
        """The call, or None if it goes around the cache. `keys` are a prompt and an llm_string."""
        owner = cache or outer
        if owner is None:
            return None
        with tolerated(owner.krites):
            if seen:
                seen.kwargs = with_plain_tools(seen.kwargs)
                keys = keys or (
                    seen.input if isinstance(seen.input, str) else dumps(seen.input),
                    llm_string_of(seen.model, seen.stop, seen.kwargs),
                )
            caller = caller_of(seen.run.metadata if seen and seen.run else {})
            if not (caller.cache and keys):
                return None
            call = cls(owner.krites, cache, seen, keys)
            if outer:
                outer.revise(call)
            call.may_race = call.settings.may_race and not (call.chain and call.chain.used_tools)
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

    @property
    def chain(self) -> Run | None:
        """The outermost run."""
        return self.run_of_model and self.run_of_model.root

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
        return self._followed()

    async def abegin(self, *, wait: bool = True, race: bool = False) -> list[Generation] | None:
        if self._may_look(race):
            await super().abegin(wait=wait and not self.replay_tools, race=race)
        return self._followed()

    def announce(self) -> None:
        if self.hit and self.served and self.announced_to:
            dispatch_custom_event(EVENT, self.hit.provenance, config=self.announced_to)

    def reply_to_store(self, reply: Any) -> Answer:
        """The reply, or only its cost if it may not be kept."""
        generations: Sequence[Generation] = getattr(reply, "generations", reply)
        messages = messages_in(generations)
        # Each of several choices reports the usage of the whole call.
        self._paid = messages[0] if messages else None
        name = self.metadata.get("ls_model_name") or ""
        usage = usage_of(messages[0], name) if messages else None
        provider = self.metadata.get("ls_provider")
        if not (generations and all(is_usable(each, provider) for each in generations)):
            return Answer("", usage=usage)
        choices = [
            [pack(each.message), pack(each.generation_info and lasting(each.generation_info))]
            if isinstance(each, ChatGeneration)
            else [each.text, pack(each.generation_info)]
            for each in generations
        ]
        return Answer(str(generations[0].text), choices, usage, any(map(calls_tools, messages)))

    def _may_look(self, race: bool) -> bool:
        """A retry of a request whose reply a later step refused goes to the model."""
        if self.lent_race and race and self.may_race:
            self.race = self.lent_race
        refused = self.chain and self.request in self.chain.refused
        return bool(self.request) and self.looks and not refused

    def _followed(self) -> list[Generation] | None:
        if self.request and self.run_of_model and (step := self.run_of_model.parent):
            drop = partial(drop_reply, self.krites, self.request, self.hit)
            step.replies.append((self.request, drop))
        return self.served

    def _generations(self, hit: Hit) -> list[Generation]:
        if hit.origin == "generated":
            choices = unpack(hit.data, hit)
        elif self.chat:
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
