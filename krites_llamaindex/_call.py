"""The kit's `CachedCall` in LlamaIndex, and what one call inherits from the code around it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakValueDictionary, ref

from cachetools import LRUCache
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.llms import ChatMessage
from llama_index.core.prompts import BasePromptTemplate
from llama_index.core.response_synthesizers import BaseSynthesizer

from krites_core import Caller, Hit, Krites, Request
from krites_core.adapter import Answer, CachedCall, drop_reply, shared_krites, tolerated
from krites_llamaindex._replies import Codec, ModelCalls

if TYPE_CHECKING:
    from krites_llamaindex._engine import KritesQueryEngine

T = TypeVar("T")
Streamed = StreamingResponse | AsyncStreamingResponse

installed: WeakValueDictionary[str, Krites] = WeakValueDictionary()
# Generated answers lately given, by the hash of their text, in case they do not parse.
_generated: LRUCache[int, tuple[ref[Krites], Request, Hit | None]] = LRUCache(1_024)
_lock = threading.Lock()


@dataclass(slots=True)
class Watch:
    """Learns which hit answers a query or a chat turn, and keeps it in the response's metadata.

    A stream's answer is known only at its first token, after the response has been returned.
    """

    question: str | None = None
    last_reply: str = ""
    taken_by: Krites | None = None
    hit: Hit | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def served(self) -> bool:
        return bool(self.hit and self.taken_by and not self.taken_by.shadow)

    def note(self, hit: Hit | None) -> None:
        self.hit = hit
        self.metadata.pop("krites", None)
        if hit and self.served:
            self.metadata["krites"] = hit.provenance

    def attach(self, response: Any) -> None:
        if getattr(response, "metadata", None) is None:
            response.metadata = {}
        self.metadata = response.metadata
        self.note(self.hit)


@dataclass(slots=True)
class Synthesis:
    """A synthesizer's run. Once a step has a curated answer, the later steps leave it as it is."""

    synthesizer: BaseSynthesizer
    curated: Hit | None = None


@dataclass(frozen=True, slots=True)
class Whereabouts(Caller):
    """The caller, and where in LlamaIndex a call is made.

    enclosing: the wrappers' calls that it runs inside.
    template: the template and the arguments that its prompt was made from.
    aside: its reply is not known to go to the user as it is, as in a reranker.
    needs_call: its caller raises at a reply that calls no tool.
    agent_input: it is in an agent's step, and these messages start the turn.
    chatting: it is in a chat engine's turn.
    reported: it is in a query that the handler reports.
    """

    enclosing: tuple["WrappedCall[Any]", ...] = ()
    watches: tuple[Watch, ...] = ()
    engine: "KritesQueryEngine | None" = None
    synthesis: Synthesis | None = None
    template: tuple[BasePromptTemplate, dict[str, Any]] | None = None
    aside: bool = False
    needs_call: bool = False
    agent_input: tuple[ChatMessage, ...] = ()
    chatting: bool = False
    reported: bool = False

    def keep(self, response: object, on_token: Callable[[], None] | None = None) -> None:
        """Have a streamed response make its tokens in this context, wherever it is read."""
        if isinstance(response, StreamingResponse):
            response.response_gen = self.carry(response.response_gen, on_token)
        elif isinstance(response, AsyncStreamingResponse):
            response.response_gen = self.acarry(response.response_gen, on_token)


def current() -> Whereabouts:
    caller = Caller.current()
    if isinstance(caller, Whereabouts):
        return caller
    return Whereabouts(**{each.name: getattr(caller, each.name) for each in fields(Caller)})


def resolve(krites: Krites | None) -> Krites:
    return shared_krites(krites, {}, installed.get("krites"))


class WrappedCall(CachedCall[T]):
    """A call to a wrapped LLM or engine. It keeps the context in which it was made.

    Inside an LLM's call on the same `Krites` it only passes through. Inside a query that is stored
    whole it stores nothing, so that an answer has one entry to correct.
    """

    asks_model = True
    replay_tools = False

    def __init__(self, krites: Krites, describe: Callable[..., tuple[Request, Codec]]) -> None:
        super().__init__(krites)
        self._outer = outer = current()
        self._deltas: list[str] = []
        self.models = ModelCalls()
        enclosing = (*outer.enclosing, self)
        self.context = replace(outer, enclosing=enclosing, template=None, agent_input=())
        for watch in outer.watches:
            watch.taken_by = krites
        around = [call for call in outer.enclosing if call.krites is krites]
        self._stores = not any(call.request and call.request.reuse_generated for call in around)
        curated = outer.synthesis.curated if outer.synthesis and outer.template else None
        if outer.cache and not any(call.asks_model for call in around):
            with tolerated(krites):
                request, self._codec = describe(self, outer)
                reuse = request.reuse_generated and self._stores
                last = request.last_reply or "".join(watch.last_reply for watch in outer.watches)
                request = replace(
                    request, shadow=krites.shadow, reuse_generated=reuse, last_reply=last
                )
                if self._stores or curated or not (request.obstacle or krites.shadow):
                    self.request = request
                    self._note(None)
                    self.served, self.looks = self.serve(curated) if curated else None, not curated

    def shows(self, chunk: Any) -> bool:
        """Agents stream thinking too."""
        places = chunk, getattr(chunk, "message", None)
        thinks = any(getattr(p, "additional_kwargs", {}).get("thinking_delta") for p in places)
        return thinks or bool(getattr(chunk, "delta", True))

    def join(self, whole: Any, chunk: Any) -> Any:
        self.models.see(chunk)
        if isinstance(delta := getattr(chunk, "delta", chunk), str):
            self._deltas.append(delta)
        return chunk

    def serve(self, hit: Hit) -> T | None:
        result: Any = None if self.krites.shadow else self._codec.load(hit)
        self._note(hit)
        if result is not None and hit.origin == "generated":
            self._remember(hit.answer, hit)
        elif result is not None and self._outer.synthesis:
            self._outer.synthesis.curated = hit
        return cast(T | None, result)

    def answer(self, result: Any) -> Answer | None:
        self.models.end(result)
        unfounded = self.models.found_nothing and not getattr(result, "source_nodes", True)
        if result is None or unfounded or not self._stores:
            return None
        answer = self._codec.save(result, "".join(self._deltas))
        if answer and (answer := self.models.storable(answer, replay_tools=self.replay_tools)):
            self._remember(answer.answer, None)
        return answer

    def _note(self, hit: Hit | None) -> None:
        assert self.request
        for watch in self._outer.watches:
            any_question = watch.question is None and not self.request.exact
            watch.note(hit if any_question or watch.question == self.request.question else None)

    def _remember(self, answer: str, hit: Hit | None) -> None:
        assert self.request
        with _lock:
            _generated[hash(answer)] = ref(self.krites), self.request, hit


def drop_unparsed(text: str) -> None:
    """Remove a generated answer that a parser refused, so that a retry reaches the model."""
    with _lock:
        found = _generated.pop(hash(text), None)
    if found and (krites := found[0]()):
        drop_reply(krites, *found[1:])
