"""An LLM's replies to plain data and back. `load` raises on data that it does not know."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    MessageRole,
    TextBlock,
)
from pydantic import BaseModel, ConfigDict

from krites_core import Hit

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)
Reply = TypeVar("Reply", bound=ChatResponse | CompletionResponse)

# True of the call that made a reply, and not of a hit.
ACCOUNTING = frozenset(
    {"usage", "prompt_tokens", "completion_tokens", "total_tokens", "thoughts_tokens"}
    | {"stop_reason", "thinking_delta", "krites"}
)


@dataclass(frozen=True, slots=True)
class Stored:
    answer: str
    data: dict[str, Any]
    exact: bool = False


class Codec(Protocol[T]):
    def save(self, result: T, streamed: str) -> Stored | None:
        """`result` may be a stream's last chunk, and `streamed` is then all its deltas."""

    def load(self, hit: Hit) -> T: ...


# Providers subclass the responses to add fields, such as `citations`. These carry them back.
class _ChatHit(ChatResponse):
    model_config = ConfigDict(extra="allow")


class _CompletionHit(CompletionResponse):
    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True, slots=True)
class Chats:
    streaming: bool = False

    def save(self, result: ChatResponse, streamed: str) -> Stored | None:
        blocks = list(result.message.blocks)
        if len(streamed) > len(result.message.content or ""):
            # This provider's chunks hold only their own piece of the text.
            blocks = [TextBlock(text=streamed), *(b for b in blocks if b.block_type != "text")]
        extras = _without_accounting(result.message.additional_kwargs)
        has_call_blocks = any(block.block_type == "tool_call" for block in blocks)
        if has_call_blocks:
            # The same calls again, in the SDK's own classes.
            extras.pop("tool_calls", None)
        calls_tools = has_call_blocks or bool(extras.get("tool_calls"))
        text = "".join(block.text for block in blocks if isinstance(block, TextBlock))
        if not (calls_tools or text.strip()):
            return None
        message = {
            "role": result.message.role.value,
            "blocks": [block.model_dump(mode="json") for block in blocks],
            "additional_kwargs": extras,
        }
        return Stored(text, {"chat": _fields(result) | {"message": message}}, exact=calls_tools)

    def load(self, hit: Hit) -> ChatResponse:
        if hit.origin == "generated":
            fields = hit.data["chat"]
            renumber_tool_calls([fields["message"]], _fresh_id)
        else:
            fields = {"message": ChatMessage(role=MessageRole.ASSISTANT, content=hit.answer)}
        return _marked(_ChatHit.model_validate(fields), hit, self.streaming)


@dataclass(frozen=True, slots=True)
class Completions:
    streaming: bool = False

    def save(self, result: CompletionResponse, streamed: str) -> Stored | None:
        text = streamed or result.text
        return Stored(text, {"completion": _fields(result)}) if text.strip() else None

    def load(self, hit: Hit) -> CompletionResponse:
        fields = hit.data["completion"] if hit.origin == "generated" else {}
        reply = _CompletionHit.model_validate(fields | {"text": hit.answer})
        return _marked(reply, hit, self.streaming)


@dataclass(frozen=True, slots=True)
class Objects(Generic[Model]):
    """Structured output. The class always comes from the caller, never from the store."""

    output_cls: type[Model]

    def save(self, result: Any, streamed: str = "") -> Stored:
        # A stream's last item is of a looser class with the same fields.
        text = result.model_dump_json(by_alias=True)
        if self.output_cls.model_validate_json(text).model_dump() != result.model_dump():
            raise TypeError("the object changes on its way through JSON")
        return Stored(text, {"object": True}, exact=True)

    def load(self, hit: Hit) -> Model:
        if not hit.data["object"]:
            raise TypeError("not an object")
        return self.output_cls.model_validate_json(hit.answer)


def renumber_tool_calls(messages: list[Any], new_id: Callable[[int, str], str]) -> None:
    """Replace each tool call's id in plain messages, wherever it is mentioned."""
    ids: dict[str, str] = {}
    for message in messages:
        extras = message["additional_kwargs"]
        mentions = [(holder, "tool_call_id") for holder in [*message["blocks"], extras]]
        mentions += [(call, "id") for call in extras.get("tool_calls") or ()]
        for holder, key in mentions:
            if old := holder.get(key):
                holder[key] = ids.setdefault(old, new_id(len(ids), old))


def _fresh_id(_: int, old: str) -> str:
    """Providers check the form of an id, so its prefix and length are kept where they can be."""
    prefix, separator, tail = old.rpartition("_")
    return prefix + separator + uuid.uuid4().hex[: max(len(tail), 9)]


def _without_accounting(extras: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in extras.items() if key not in ACCOUNTING}


def _fields(reply: ChatResponse | CompletionResponse) -> dict[str, Any]:
    fields = reply.model_dump(exclude={"message", "text", "raw", "delta", "additional_kwargs"})
    return fields | {"additional_kwargs": _without_accounting(reply.additional_kwargs)}


def _marked(reply: Reply, hit: Hit, streaming: bool) -> Reply:
    # Not on the message, whose `additional_kwargs` some providers send back to their API.
    reply.additional_kwargs["krites"] = hit.provenance
    reply.delta = hit.answer if streaming else None
    return reply
