"""What a model's reply says about itself: whether it is whole, and what it cost."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, Generation

from krites_core import Krites, Request, Usage

_REASON_KEYS = (
    "normalized_finish_reason",
    "stop_reason",
    "finish_reason",
    "done_reason",
    "stopReason",
    "status",
)
# A list of the good endings, since each provider keeps adding bad ones.
_WHOLE = re.compile(
    "completed?|end_turn|eos|eos_token|finish|function_call|stop|stop_sequence|tool_calls?|tool_use"
)


class Answer(NamedTuple):
    """What there is to store."""

    text: str
    data: Any
    usage: Usage | None
    exact: bool


def settle(krites: Krites, request: Request, answer: Answer | None) -> None:
    """Store the answer, or let others know that none is coming."""
    if answer is None:
        krites.abandon(request)
    else:
        text, data, usage, exact = answer
        krites.finish(request, text, data=data, usage=usage, exact=exact)


async def asettle(krites: Krites, request: Request, answer: Answer | None) -> None:
    if answer is None:
        krites.abandon(request)
    else:
        text, data, usage, exact = answer
        await krites.afinish(request, text, data=data, usage=usage, exact=exact)


def is_whole(generation: Generation) -> bool:
    """False for a reply that is empty, refused, cut off or malformed."""
    metadata, said = generation.generation_info or {}, bool(generation.text.strip())
    if isinstance(generation, ChatGeneration):
        message = generation.message
        if getattr(message, "invalid_tool_calls", None) or message.additional_kwargs.get("refusal"):
            return False
        metadata = metadata | message.response_metadata
        said = said or calls_tools(message)
    reason = next((metadata[key] for key in _REASON_KEYS if isinstance(metadata.get(key), str)), "")
    return said and (not reason or bool(_WHOLE.fullmatch(reason.lower())))


def calls_tools(message: BaseMessage) -> bool:
    return bool(
        getattr(message, "tool_calls", None) or "function_call" in message.additional_kwargs
    )


def messages_in(generations: Iterable[Generation]) -> list[BaseMessage]:
    return [each.message for each in generations if isinstance(each, ChatGeneration)]


def usage_of(messages: Sequence[BaseMessage], model: str = "") -> Usage | None:
    """The tokens of these replies. Of several models only the last counts, as prices differ."""
    spent = [
        (m.response_metadata.get("model_name") or m.response_metadata.get("model") or model, usage)
        for m in messages
        if isinstance(m, AIMessage) and (usage := m.usage_metadata)
    ]
    if not spent:
        return None
    last = spent[-1][0]
    counts = [usage for name, usage in spent if name == last]
    return Usage(
        last, sum(c["input_tokens"] for c in counts), sum(c["output_tokens"] for c in counts)
    )
