"""What a call inherits from the code around it, and which `Krites` it uses if it is given none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.llms import ChatMessage

from krites_core import Caller, Hit, Krites
from krites_core.adapter import Conversation, shared_krites
from krites_llamaindex._outcome import Outcome

Streamed = StreamingResponse | AsyncStreamingResponse

_installed: WeakValueDictionary[str, Krites] = WeakValueDictionary()


@dataclass(slots=True)
class Watch:
    """A query that the handler follows. A wrapper that takes it up leaves its `Krites` here."""

    question: str
    taken_by: Krites | None = None
    hit: Hit | None = None

    @property
    def served(self) -> bool:
        return bool(self.hit and self.taken_by and not self.taken_by.shadow)


class Step(NamedTuple):
    """A call made from a template.

    conversation: what it amounts to without its documents, if its reply answers a question.
    draft: the earlier reply that it refines.
    """

    conversation: Conversation | None = None
    draft: str | None = None


@dataclass(frozen=True, slots=True)
class Context(Caller):
    """The caller, and where in LlamaIndex a call is made.

    enclosing: the wrappers' calls that it runs inside.
    aside: it is in a reranker or the like, whose replies are no answers to the user.
    agent_input: it is in an agent's step, and these messages start the turn.
    chat_metadata: it is in a chat engine's turn, and this becomes the response's `metadata`.
    """

    enclosing: tuple[Outcome, ...] = ()
    watch: Watch | None = None
    step: Step | None = None
    aside: bool = False
    agent_input: tuple[ChatMessage, ...] = ()
    chat_metadata: dict[str, Any] | None = None

    def keep(self, response: object, on_token: Callable[[], None] | None = None) -> None:
        """Have a streamed response make its tokens in this context, wherever it is read."""
        if isinstance(response, StreamingResponse):
            response.response_gen = self.carry(response.response_gen, on_token)
        elif isinstance(response, AsyncStreamingResponse):
            response.response_gen = self.acarry(response.response_gen, on_token)


def current() -> Context:
    caller = Caller.current()
    if isinstance(caller, Context):
        return caller
    return Context(caller.tenant, caller.cache, audience=caller.audience)


def resolve(krites: Krites | None) -> Krites:
    return shared_krites(krites, {}, _installed.get("krites"))


def share(krites: Krites) -> None:
    _installed["krites"] = krites
