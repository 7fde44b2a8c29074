"""OpenAI's chat completions, as a `Dialect`."""

import json
import time
from collections.abc import Iterable, Iterator
from secrets import token_hex
from typing import Any

from krites_core.adapter import Answer, Message, finish_reasons, is_whole, relabel
from krites_core.web.proxy.reading import Json, text_of

PROVIDER = "openai"

_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
# Some servers repeat these in every chunk. Any other text comes piece by piece.
_REPEATED = ("id", "role", "type", "format", "finish_reason", "native_finish_reason")


def translated(message: Json, text: str, attached: bool) -> Message:
    role = message["role"]
    if role in ("system", "developer"):
        return Message("system", text, attached)
    spoken = role in ("user", "assistant") and not _calls(message)
    return Message(role if spoken else "tool", text, attached)


def relabelled(messages: list[Json], *, fresh: bool) -> list[Json]:
    return relabel(messages, fresh=fresh)


def is_shown(event: Json) -> bool:
    deltas = (choice.get("delta") or {} for choice in event.get("choices") or ())
    return "error" in event or any(d[key] for d in deltas for key in d if key != "role")


def folded(events: Iterable[Json]) -> Json:
    reply: Json = {}
    choices: list[Json] = []
    for event in events:
        if event.get("error"):
            return {}
        choices = _joined(choices, event.pop("choices", None) or [])
        reply |= {key: value for key, value in event.items() if value}
    for choice in choices:
        choice["message"] = {"role": "assistant", "content": None} | choice.pop("delta", {})
        for call in choice["message"].get("tool_calls") or ():
            call.pop("index", None)
    return reply | {"choices": sorted(choices, key=lambda choice: choice.get("index", 0))}


def answer(reply: Json) -> Answer | None:
    choices = reply.get("choices") or []
    whole = choices and all(is_whole(finish_reasons([each]), expected=True) for each in choices)
    said = [choice["message"] for choice in choices]
    # Audio comes with an id that only its first listener may use.
    if not whole or any(message.get("refusal") or message.get("audio") for message in said):
        return None
    calls = [call for message in said for call in _calls(message)]
    try:
        for call in calls:
            json.loads(call.get("function", call).get("arguments") or "{}")
    except ValueError:
        return None
    return Answer(text_of(said[0].get("content")), exact=bool(calls))


def curated(text: str) -> Json:
    message = {"role": "assistant", "content": text, "refusal": None}
    return {
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}]
    }


def renewed(reply: Json) -> Json:
    said = relabel([choice["message"] for choice in reply["choices"]], fresh=True)
    choices = [each | {"message": m} for each, m in zip(reply["choices"], said, strict=True)]
    head = {"id": f"chatcmpl-{token_hex(15)}", "created": int(time.time())}
    return reply | head | {"object": "chat.completion", "choices": choices, "usage": _NO_USAGE}


def unfolded(reply: Json, body: Json) -> Iterator[str]:
    def chunk(*choices: Json, usage: Json | None = None) -> str:
        fields = {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return f"data: {json.dumps(reply | fields)}\n\n"

    for index, choice in enumerate(reply["choices"]):
        rest = {key: value for key, value in choice.items() if key != "message"} | {"index": index}
        delta = {key: value for key, value in choice["message"].items() if value is not None}
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
        # Alone, as OpenAI sends it. Its SDKs would count log probabilities in a first chunk twice.
        yield chunk({"index": index, "delta": {"role": delta.pop("role", "assistant")}})
        yield chunk(rest | {"delta": delta, "finish_reason": None})
        yield chunk({"index": index, "delta": {}, "finish_reason": choice["finish_reason"]})
    if (body.get("stream_options") or {}).get("include_usage"):
        yield chunk(usage=_NO_USAGE)
    yield "data: [DONE]\n\n"


def _calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or list(filter(None, [message.get("function_call")]))


def _joined(whole: Any, piece: Any, key: str = "") -> Any:
    """`whole` with the next piece. Items of a list are matched by "index", or else appended."""
    if isinstance(whole, dict) and isinstance(piece, dict):
        whole.update({name: _joined(whole.get(name), piece[name], name) for name in piece})
    elif isinstance(whole, list) and isinstance(piece, list):
        for item in piece:
            earlier = reversed(whole) if isinstance(item, dict) and "index" in item else ()
            if same := next((each for each in earlier if _continues(each, item)), None):
                _joined(same, item)
            else:
                whole.append(item)
    elif isinstance(whole, str) and isinstance(piece, str):
        return (piece or whole) if key in _REPEATED else whole + piece
    elif piece is not None:
        return piece
    return whole


def _continues(earlier: Json, item: Json) -> bool:
    """Some servers give every tool call the index 0, so a new id starts a new one."""
    ids = {earlier.get("id"), item.get("id")} - {None, ""}
    return earlier.get("index") == item["index"] and len(ids) < 2
