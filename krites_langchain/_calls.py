"""One call to a model, in the cache's terms. All three pieces serve and race here."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, Generation, GenerationChunk
from langchain_core.runnables import RunnableConfig

from krites_core import Hit, Krites, Request
from krites_core.adapter import (
    Answer,
    CachedCall,
    Conversation,
    UncacheableError,
    anthropic_url,
    exactly,
    tolerated,
)
from krites_langchain._hits import EVENT, as_chunk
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

if TYPE_CHECKING:
    from krites_langchain._cache import KritesCache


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

    cache: "KritesCache"

    def revise(self, call: "ModelCall") -> None: ...


above: ContextVar[Above | None] = ContextVar("krites_above", default=None)


class ModelCall(CachedCall[list[Generation]]):
    """A call as it was read, which `Above.revise` may change until its request is made.

    consults: the cache takes part.
    defers: generated answers are left to the model's own cache, which is on another store.
    to_store: has the last word on what is stored of the reply.
    """

    defers = replay_tools = False

    def __init__(self, krites: Krites, cache: "KritesCache | None", seen: Invocation) -> None:
        super().__init__(krites)
        self.seen, given = seen, seen.input
        self.asked, rest = (
            (Conversation(given), None) if isinstance(given, str) else read_conversation(given)
        )
        digest, self.settings = read_model(seen.model, seen.kwargs)
        if seen.model is None:
            self.settings = self.settings._replace(unknown=True)
        elif seen.run.structured:
            self.settings = self.settings._replace(schema=True)
        self.scope: list[object] = [digest, exactly(rest), seen.run.structured]
        self.consults = self.reuse = cache is not None
        self.curated_for = cache.curated_for if cache else None
        self.sent_to = anthropic_url(seen.model)
        self.to_store: Callable[[Answer], Answer | None] = lambda answer: answer
        self._chunks: list[Any] = []
        self._paid: BaseMessage | None = None

    @classmethod
    def of(
        cls, cache: "KritesCache | None", outer: Above | None, seen: Invocation
    ) -> "ModelCall | None":
        """The call, or None if it goes around the cache."""
        if not (owner := cache or (outer and outer.cache)):
            return None
        with tolerated(owner.krites):
            if not (caller := caller_of(seen.run.metadata)).cache:
                return None
            call, root = cls(owner.krites, cache, seen), seen.run.root
            if outer:
                outer.revise(call)
            if not call.consults:
                return None
            call.request = call.asked.request(
                Request.fingerprint("langchain", *call.scope),
                call.settings,
                caller,
                call.curated_for,
                reuse=call.reuse,
                replay_tools=call.replay_tools,
                sent_to=call.sent_to,
            )
            # A completion LLM sends its tokens to the handlers itself, so none can be held back.
            shown = seen.heard and isinstance(seen.input, str)
            call.may_race = call.settings.may_race and not (root.used_tools or shown)
            # A retry of a request whose reply a later step refused goes to the model.
            call.looks &= not (root.refused and call.request in root.refused)
            if step := seen.run.parent:
                step.replies.append(call)
            return call
        return None

    def announce_to(self, config: RunnableConfig) -> None:
        """Have the listeners of this config told of a hit."""
        self.announce = lambda: dispatch_custom_event(
            EVENT, self.hit and self.hit.provenance, config=config
        )

    def narrow_to(self, question: str) -> bool:
        """If the user's question is in the last message, take the text around it for a prompt."""
        before, found, after = self.asked.question.rpartition(question or "\0")
        if found and (before + after).strip():
            prompts = [self.asked.system_prompt, f"{before}{{question}}{after}"]
            prompt = "\n\n".join(filter(None, prompts))
            self.asked = self.asked._replace(question=question, system_prompt=prompt)
        return bool(found)

    def serve(self, hit: Hit) -> list[Generation]:
        if hit.origin == "generated":
            choices = unpack(hit.data, hit)
        elif not isinstance(self.seen.input, str):
            choices = [(answer_message(hit, self._paid), None)]
        else:
            choices = [(hit.answer, {"krites": hit.provenance})]
        if hit.origin != "generated":  # A copy in a stored run would outlast an edit.
            self.seen.run.spoil()
        if not choices:
            raise UncacheableError("a stored entry has no reply")
        return [
            Generation(text=reply, generation_info=info)
            if isinstance(reply, str)
            else ChatGeneration(message=reply, generation_info=info)
            for reply, info in choices
        ]

    def answer(self, result: Any) -> Answer | None:
        reply = [_merged(self._chunks)] if self._chunks else result
        return self.to_store(self._stored(getattr(reply, "generations", reply) or []))

    def shows(self, chunk: Any) -> bool:
        """Apps show thinking and tool calls as well as text."""
        message = getattr(chunk, "message", None)
        parts = "content", "additional_kwargs", "tool_call_chunks"
        return bool(chunk.text) or any(getattr(message, part, None) for part in parts)

    def join(self, whole: Any, chunk: Any) -> Any:
        self._chunks.append(chunk)
        return self._chunks

    def replay(self, served: list[Generation]) -> list[Any]:
        if isinstance(reply := served[0], ChatGeneration):
            return [ChatGenerationChunk(message=as_chunk(reply.message))]
        return [GenerationChunk(text=reply.text, generation_info=reply.generation_info)]

    def _stored(self, generations: Sequence[Generation]) -> Answer:
        """The reply, or only its cost if it may not be kept."""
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


def _merged(chunks: list[Any]) -> Any:
    first, *rest = chunks
    return first + rest if isinstance(first, ChatGenerationChunk) else sum(rest, first)
