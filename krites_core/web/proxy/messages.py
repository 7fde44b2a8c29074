"""Anthropic's messages, as a `Dialect`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from secrets import token_hex

from krites_core.adapter import Answer, Message, finish_reasons, is_whole, relabel
from krites_core.web.proxy.reading import Json, text_of

PROVIDER = "anthropic"

_NO_USAGE = {"input_tokens": 0, "output_tokens": 0}
# The fields of a block that a stream sends piece by piece, each in deltas named after it.
_TEXTS = ("text", "thinking", "signature")
_ENDING = ("stop_reason", "stop_sequence")


def translated(message: Json, text: str, attached: bool) -> Message:
    role = message["role"]
    of_a_tool = any(block["type"] in ("tool_use", "tool_result") for block in _blocks(message))
    known = role in ("system", "user", "assistant") and not of_a_tool
    return Message(role if known else "tool", text, attached)


def relabelled(messages: list[Json], *, fresh: bool) -> list[Json]:
    # The kit looks for calls where OpenAI keeps them.
    named = [{"content": [message], "tool_calls": _calls(message)} for message in messages]
    return [each["content"][0] for each in relabel(named, fresh=fresh)]


def is_shown(event: Json) -> bool:
    if event["type"] == "content_block_start":
        return any(value not in ("", "text", None) for value in event["content_block"].values())
    return event["type"] not in ("message_start", "ping")


def folded(events: Iterable[Json]) -> Json:
    reply: Json = {}
    arguments: defaultdict[int, str] = defaultdict(str)
    for event in events:
        match event:
            case {"type": "message_start", "message": message}:
                reply = message | {"content": []}
            case {"type": "content_block_start", "content_block": block}:
                reply["content"].append(block)
            case {"type": "content_block_delta", "index": at, "delta": delta}:
                block, name = reply["content"][at], delta["type"].removesuffix("_delta")
                if name in _TEXTS:
                    block[name] = (block.get(name) or "") + delta[name]
                elif name == "citations":
                    block[name] = [*(block.get(name) or ()), delta["citation"]]
                elif name == "input_json":
                    arguments[at] += delta["partial_json"]
                else:  # A hit would lack this part.
                    return {}
            case {"type": "message_delta", "delta": delta}:
                counts = {key: n for key, n in (event.get("usage") or {}).items() if n is not None}
                reply |= delta | {"usage": (reply.get("usage") or {}) | counts}
            case {"type": "message_stop"} if is_whole(finish_reasons([reply]), expected=True):
                for at, text in arguments.items():
                    reply["content"][at]["input"] = json.loads(text or "{}")
                return reply
            case {"type": "error"}:
                return {}
    return {}


def answer(reply: Json) -> Answer | None:
    if not is_whole(finish_reasons([reply]), expected=True):
        return None
    return Answer(text_of(reply["content"]), exact=bool(_calls(reply)))


def curated(text: str) -> Json:
    content = [{"type": "text", "text": text}]
    return {"content": content, "stop_reason": "end_turn", "stop_sequence": None}


def renewed(reply: Json) -> Json:
    head = {"id": f"msg_{token_hex(12)}", "type": "message", "role": "assistant"}
    return relabelled([reply], fresh=True)[0] | head | {"usage": _NO_USAGE}


def unfolded(reply: Json, body: Json) -> Iterator[str]:
    def event(kind: str, **fields: object) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    yield event("message_start", message=reply | {"content": []} | dict.fromkeys(_ENDING))
    for at, block in enumerate(reply["content"]):
        texts = [name for name in _TEXTS if isinstance(block.get(name), str)]
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in texts]
        opening = block | dict.fromkeys(texts, "")
        if "input" in block:
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
            opening["input"] = {}
        if block.get("citations"):
            deltas += [{"type": "citations_delta", "citation": each} for each in block["citations"]]
            opening["citations"] = []
        yield event("content_block_start", index=at, content_block=opening)
        yield from (event("content_block_delta", index=at, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=at)
    yield event("message_delta", delta={key: reply.get(key) for key in _ENDING}, usage=_NO_USAGE)
    yield event("message_stop")


def _blocks(message: Json) -> list[Json]:
    return message["content"] if isinstance(message["content"], list) else []


def _calls(message: Json) -> list[Json]:
    return [block for block in _blocks(message) if block["type"] == "tool_use"]
