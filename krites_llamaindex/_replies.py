"""An LLM's replies and an engine's responses: whether they may be stored, and their plain form.

A codec saves a result, or a stream's last chunk with all its deltas. It raises on loading data that
it does not know.
"""

import re
from collections.abc import AsyncGenerator, Generator, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any, Generic, TypeVar

from llama_index.core.base.base_selector import SelectorResult
from llama_index.core.base.response.schema import (
    RESPONSE_TYPE,
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse
from llama_index.core.schema import NodeWithScore
from llama_index.core.storage.docstore.utils import doc_to_json, json_to_doc
from pydantic import AnyUrl, BaseModel, ConfigDict

from krites_core import Hit
from krites_core.adapter import (
    Answer,
    RunRecord,
    UncacheableError,
    always_gives_reason,
    field_of,
    finish_reasons,
    is_whole,
    pack,
    relabel,
    unpack,
    usage_in,
    used_provider,
)

Model = TypeVar("Model", bound=BaseModel)

_NO_ANSWER = ("", "Empty Response")
# True of the call that made a reply, and not of a hit.
_ACCOUNTING = frozenset(
    {"usage", "prompt_tokens", "completion_tokens", "total_tokens", "thoughts_tokens"}
    | {"cache_creation_input_tokens", "cache_read_input_tokens"}
    | {"stop_reason", "thinking_delta", "krites"}
)
Reply = ChatResponse | CompletionResponse


# Providers subclass the responses to add fields, such as `citations`. These carry them back.
class _ChatHit(ChatResponse):
    model_config = ConfigDict(extra="allow")


class _CompletionHit(CompletionResponse):
    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True, slots=True)
class Chats:
    """Chat replies. `opening` goes before a curated answer. Agents pass on only `raw`."""

    streaming: bool
    opening: str = ""
    in_agent: bool = False
    needs_call: bool = False

    def save(self, result: ChatResponse, streamed: str) -> Answer | None:
        message = plain_message(result.message)
        text = "".join(b["text"] for b in message["blocks"] if b["block_type"] == "text")
        if len(streamed) > len(text):
            # This provider's chunks hold only their own piece of the text.
            others = [block for block in message["blocks"] if block["block_type"] != "text"]
            text, message["blocks"] = streamed, [{"block_type": "text", "text": streamed}, *others]
        acts = calls_tools(result.message)
        if not acts and (self.needs_call or not text.strip()):
            return None
        return Answer(text, {"chat": packed(_fields(result) | {"message": message})}, exact=acts)

    def load(self, hit: Hit) -> Reply:
        if hit.origin == "generated":
            fields = unpacked(hit.data["chat"])
            [fields["message"]] = relabel([fields["message"]], fresh=True)
        else:
            fields = {"message": ChatMessage(self.opening + hit.answer, role="assistant")}
        reply = _ChatHit.model_validate(fields)
        reply.raw = {"krites": hit.provenance} if self.in_agent else None
        text = hit.answer if hit.origin == "generated" else self.opening + hit.answer
        return _marked(reply, hit, text if self.streaming else None)


@dataclass(frozen=True, slots=True)
class Completions:
    streaming: bool

    def save(self, result: CompletionResponse, streamed: str) -> Answer | None:
        text = streamed or result.text
        return Answer(text, {"completion": packed(_fields(result))}) if text.strip() else None

    def load(self, hit: Hit) -> Reply:
        fields = unpacked(hit.data["completion"]) if hit.origin == "generated" else {}
        reply = _CompletionHit.model_validate(fields | {"text": hit.answer})
        return _marked(reply, hit, hit.answer if self.streaming else None)


@dataclass(frozen=True, slots=True)
class Objects(Generic[Model]):
    """Structured output. The class always comes from the caller, never from the store."""

    output_cls: type[Model]

    def save(self, result: Any, streamed: str = "") -> Answer:
        # A stream's last item is of a looser class with the same fields.
        text = result.model_dump_json(by_alias=True)
        if self.output_cls.model_validate_json(text).model_dump() != result.model_dump():
            raise UncacheableError("its answer cannot be stored as plain data")
        return Answer(text, {"object": True}, exact=True)

    def load(self, hit: Hit) -> Model:
        return self.output_cls.model_validate_json(hit.answer)


@dataclass(frozen=True, slots=True)
class Responses:
    """Hits take the type that this caller expects, whatever type the stored answer came in."""

    streaming: bool
    asynchronous: bool
    output_cls: type[BaseModel] | None

    def save(self, result: RESPONSE_TYPE, streamed: str) -> Answer | None:
        if not isinstance(result, Response | PydanticResponse):
            return None
        metadata = dict(result.metadata or {})
        if isinstance(choice := metadata.get("selector_result"), SelectorResult):
            metadata["selector_result"] = choice.model_dump()
        nodes = [[doc_to_json(found.node), found.score] for found in result.source_nodes]
        data = {"nodes": nodes, "metadata": metadata}
        if isinstance(result, PydanticResponse):
            if result.response is None:
                return None
            stored = Objects(type(result.response)).save(result.response)
            return stored._replace(data=packed(data | stored.data))
        text = streamed or result.response or ""
        # Where an object was asked for, text means that the model failed to make one.
        if text.strip() in _NO_ANSWER or self.output_cls:
            return None
        return Answer(text, packed(data))

    def load(self, hit: Hit) -> RESPONSE_TYPE:
        data: dict[str, Any] = {"nodes": [], "metadata": {}}
        if hit.origin == "generated":
            data = unpacked(hit.data)
        nodes = [NodeWithScore(node=json_to_doc(node), score=n) for node, n in data["nodes"]]
        metadata = data["metadata"] | {"krites": hit.provenance}
        if isinstance(choice := metadata.get("selector_result"), dict):
            metadata["selector_result"] = SelectorResult.model_validate(choice)
        if self.output_cls:
            return PydanticResponse(Objects(self.output_cls).load(hit), nodes, metadata)
        if "object" in data:
            raise TypeError("the object's class is not known yet")
        if not self.streaming:
            return Response(hit.answer, nodes, metadata)
        if self.asynchronous:
            return AsyncStreamingResponse(_aonce(hit.answer), nodes, metadata)
        return StreamingResponse(_once(hit.answer), nodes, metadata)


Codec = Chats | Completions | Objects[Any] | Responses


def calls_tools(message: ChatMessage) -> bool:
    in_blocks = any(block.block_type == "tool_call" for block in message.blocks)
    return in_blocks or bool(message.additional_kwargs.get("tool_calls"))


def plain_message(message: ChatMessage) -> dict[str, Any]:
    """A message without what only the call that made it could have."""
    blocks = [block.model_dump() for block in message.blocks]
    extras = _without_accounting(message.additional_kwargs)
    # With blocks these are the same calls again, in the SDK's own classes.
    calls = extras.pop("tool_calls", None)
    if calls and not any(block["block_type"] == "tool_call" for block in blocks):
        extras["tool_calls"] = list(calls)
    return {"role": message.role.value, "blocks": blocks, "additional_kwargs": extras}


def packed(value: object) -> Any:
    def as_text(odd: Any) -> tuple[str, Any] | None:
        is_text = isinstance(odd, PurePath | AnyUrl) or (
            isinstance(odd, str) and isinstance(odd, Enum)
        )
        return ("text", str(getattr(odd, "value", odd))) if is_text else None

    return pack(value, as_text)


def unpacked(data: object) -> Any:
    return unpack(data, {"text": str})


def _without_accounting(extras: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in extras.items() if key not in _ACCOUNTING}


def _fields(reply: Reply) -> dict[str, Any]:
    fields = reply.model_dump(exclude={"message", "text", "raw", "delta", "additional_kwargs"})
    return fields | {"additional_kwargs": _without_accounting(reply.additional_kwargs)}


def _marked(reply: Reply, hit: Hit, delta: str | None) -> Reply:
    # Not on the message, whose `additional_kwargs` some providers send back to their API.
    reply.additional_kwargs["krites"] = hit.provenance
    reply.delta = delta
    return reply


def _once(text: str) -> Generator[str, None, None]:
    yield text


async def _aonce(text: str) -> AsyncGenerator[str, None]:
    yield text


class ModelCalls(RunRecord):
    """Gathers the model calls behind one answer."""

    def __init__(self) -> None:
        super().__init__()
        self.found_nothing = False
        self._model, self._packages = "", [""]
        self._reasons: set[str] = set()
        self._raws: list[object] = []

    def start(self, llm: LLM) -> None:
        # A class built on another's, as Groq's is on OpenAI's, speaks that one's protocol.
        self._packages = re.findall(r"llama_index\.llms\.(\w+)", str(type(llm).__mro__)) or [""]
        self._model, self._reasons = llm.metadata.model_name, set()

    def see(self, reply: object) -> None:
        """Take in one chunk of a stream."""
        if isinstance(reply, Reply):
            self._reasons |= finish_reasons(_places(reply))
            self.spoiled = self.spoiled or _is_flawed(reply)

    def end(self, reply: object) -> None:
        """Take in a reply, or the last chunk of a stream."""
        if not isinstance(reply, Reply):
            return
        self.see(reply)
        expected = any(map(always_gives_reason, self._packages))
        self.spoiled |= not is_whole(self._reasons, expected=expected)
        usage = usage_in(_places(reply), self._model, self._packages[0])
        # One call is seen again when `complete` is built on `chat`, or the other way round.
        seen = zip(self._raws, self.costs, strict=True)
        if not any(raw is reply.raw and cost == usage for raw, cost in seen):
            self._raws.append(reply.raw)
            self.costs.append(usage)


def _choices(reply: Reply) -> list[object]:
    choices = field_of(reply.raw, "choices") or field_of(reply.raw, "candidates")
    return choices if isinstance(choices, list) else []


def _is_flawed(reply: Reply) -> bool:
    choices = _choices(reply)
    said = [
        reply.additional_kwargs,
        *(field_of(c, k) for c in choices for k in ("message", "delta")),
    ]
    return (
        any(field_of(part, "refusal") for part in said)
        or field_of(reply.raw, "type") in ("response.incomplete", "response.failed")
        # Further choices exist only in the provider's own object, which is not stored.
        or len(choices) > 1
        or used_provider(reply.raw, reply.additional_kwargs)
        # Anthropic's class leaves out the block that opens a call to a tool of the provider's.
        or (
            field_of(field_of(reply.raw, "delta"), "type") == "input_json_delta"
            and not (isinstance(reply, ChatResponse) and calls_tools(reply.message))
        )
    )


def _places(reply: Reply) -> list[object]:
    """Where a provider may have put a reply's ending and tokens, its own object first."""
    raw, places = reply.raw, _choices(reply)
    # A structured LLM's `raw` is the caller's own object, whose fields could have any name.
    if places or isinstance(raw, Mapping) or hasattr(raw, "usage") or hasattr(raw, "response"):
        places = [raw, field_of(raw, "delta"), field_of(raw, "response"), *places]
    return [
        *places,
        reply.additional_kwargs,
        field_of(field_of(reply, "message"), "additional_kwargs"),
    ]
