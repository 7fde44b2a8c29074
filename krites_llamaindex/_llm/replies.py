"""An LLM's replies to plain data and back."""

from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any, Generic, TypeVar

from llama_index.core.llms import ChatMessage, ChatResponse, CompletionResponse
from pydantic import AnyUrl, BaseModel, ConfigDict

from krites_core import Hit
from krites_core.adapter import Answer, UncacheableError, pack, relabel, unpack

Model = TypeVar("Model", bound=BaseModel)
Reply = TypeVar("Reply", bound=ChatResponse | CompletionResponse)

# True of the call that made a reply, and not of a hit.
_ACCOUNTING = frozenset(
    {"usage", "prompt_tokens", "completion_tokens", "total_tokens", "thoughts_tokens"}
    | {"cache_creation_input_tokens", "cache_read_input_tokens"}
    | {"stop_reason", "thinking_delta", "krites"}
)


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

    def save(self, result: ChatResponse, streamed: str) -> Answer | None:
        message = plain_message(result.message)
        text = "".join(b["text"] for b in message["blocks"] if b["block_type"] == "text")
        if len(streamed) > len(text):
            # This provider's chunks hold only their own piece of the text.
            others = [block for block in message["blocks"] if block["block_type"] != "text"]
            text, message["blocks"] = streamed, [{"block_type": "text", "text": streamed}, *others]
        acts = calls_tools(result.message)
        if not (acts or text.strip()):
            return None
        return Answer(text, {"chat": packed(_fields(result) | {"message": message})}, exact=acts)

    def load(self, hit: Hit) -> ChatResponse:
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

    def load(self, hit: Hit) -> CompletionResponse:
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
        if not hit.data["object"]:
            raise TypeError("not an object")
        return self.output_cls.model_validate_json(hit.answer)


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


def _fields(reply: ChatResponse | CompletionResponse) -> dict[str, Any]:
    fields = reply.model_dump(exclude={"message", "text", "raw", "delta", "additional_kwargs"})
    return fields | {"additional_kwargs": _without_accounting(reply.additional_kwargs)}


def _marked(reply: Reply, hit: Hit, delta: str | None) -> Reply:
    # Not on the message, whose `additional_kwargs` some providers send back to their API.
    reply.additional_kwargs["krites"] = hit.provenance
    reply.delta = delta
    return reply
