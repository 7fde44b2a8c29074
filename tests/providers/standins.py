"""One loopback server that speaks for OpenAI, Anthropic, Ollama, Gemini and Bedrock.

It is scripted as `tests.loopback.Loopback` is, and puts each reply into the wire format of the
path that was asked for. `tests.providers.clients` builds the real classes that talk to it.
"""

import base64
import json
import struct
import zlib

from tests.loopback import BROKEN, Loopback, Raw, words

# Gemini's signatures are bytes, and these are not UTF-8.
SIGNATURE = b"\xff\xfesigned\x00"
# What a reply with a thinking block spends on it. It is part of the reply's `output_tokens`.
THINKING_TOKENS = 15


class StandIn(Loopback):
    def answer(self, body, headers, port, path):
        if path == "/api/show":
            return _json({"model_info": {"llama.context_length": 8_000}})
        return super().answer(body, headers, port, path)

    def render(self, message, body, path):
        said, streamed = _Said(message), bool(body.get("stream"))
        if path.endswith("/chat/completions"):
            return _openai_chat(said, streamed)
        if path.endswith("/responses"):
            return _openai_responses(said, streamed)
        if path in ("/api/chat", "/api/generate"):
            return _ollama(said, streamed, chat=path == "/api/chat")
        if "enerateContent" in path:
            return _gemini(said, ":streamGenerateContent" in path)
        if "/converse" in path:
            return _bedrock(said, path.endswith("/converse-stream"))
        return super().render(message, body, path)


class _Said:
    """A scripted reply, taken apart."""

    def __init__(self, message):
        def blocks(kind):
            return [block for block in message["content"] if block["type"] == kind]

        self.id, self.model, self.stop = message["id"], message["model"], message["stop_reason"]
        self.text = "".join(block["text"] for block in blocks("text"))
        self.thought = "".join(block["thinking"] for block in blocks("thinking"))
        self.calls = blocks("tool_use")
        self.read = message["usage"]["input_tokens"]
        self.written = message["usage"]["output_tokens"]
        self.thinking_tokens = THINKING_TOKENS if self.thought else 0
        self.broken = self.stop == BROKEN

    def reason(self, **words_for):
        """The provider's word for the scripted stop reason, or None."""
        return words_for.get(self.stop)


def _json(value):
    return Raw(json.dumps(value))


def _server_events(events):
    lines = (f"data: {json.dumps(event)}\n\n" for event in events)
    return Raw("".join(lines), content_type="text/event-stream")


def _openai_chat(said, streamed):
    reason = said.reason(
        end_turn="stop", tool_use="tool_calls", max_tokens="length", refusal="content_filter"
    )
    calls = [
        {
            "index": index,
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["input"])},
        }
        for index, call in enumerate(said.calls)
    ]
    usage = {
        "prompt_tokens": said.read,
        "completion_tokens": said.written,
        "total_tokens": said.read + said.written,
        "completion_tokens_details": {"reasoning_tokens": said.thinking_tokens},
    }
    head = {"id": said.id, "model": said.model, "created": 1}
    if not streamed:
        message = {"role": "assistant", "content": said.text or None, "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return _json(head | {"object": "chat.completion", "choices": [choice], "usage": usage})

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}

    chunks = [chunk({"role": "assistant", "content": ""})]
    chunks += [chunk({"content": word}) for word in words(said.text)]
    chunks += [chunk({"tool_calls": [call]}) for call in calls]
    if not said.broken:
        chunks += [chunk({}, reason), chunk({}) | {"choices": [], "usage": usage}]
    return _server_events(chunks)


def _openai_responses(said, streamed):
    part = {"type": "output_text", "text": said.text, "annotations": []}
    if said.stop == "refusal":
        part = {"type": "refusal", "refusal": said.text}
    output = []
    if said.thought:
        summary = [{"type": "summary_text", "text": said.thought}]
        output.append({"type": "reasoning", "id": f"rs_{said.id}", "summary": summary})
    if said.text:
        message = {"type": "message", "id": said.id, "role": "assistant", "status": "completed"}
        output.append(message | {"content": [part]})
    output += [
        {
            "type": "function_call",
            "id": f"fc_{call['id']}",
            "call_id": call["id"],
            "name": call["name"],
            "arguments": json.dumps(call["input"]),
        }
        for call in said.calls
    ]
    cut = said.stop == "max_tokens"
    response = {
        "id": f"resp_{said.id}",
        "object": "response",
        "created_at": 1,
        "model": said.model,
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": said.read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": said.written,
            "output_tokens_details": {"reasoning_tokens": said.thinking_tokens},
            "total_tokens": said.read + said.written,
        },
    }
    if not streamed:
        return _json(response)
    opening = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [("created", {"response": response | opening})]
    for index, item in enumerate(output):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        events.append(("output_item.added", place | {"item": item | empty}))
        if item["type"] == "function_call":
            call = place | {"name": item["name"], "arguments": item["arguments"]}
            events.append(("function_call_arguments.delta", place | {"delta": item["arguments"]}))
            events.append(("function_call_arguments.done", call))
        elif item["type"] == "message":
            kind = part["type"]
            deltas = [place | {"delta": word, "logprobs": []} for word in words(said.text)]
            events += [(f"{kind}.delta", delta) for delta in deltas]
            events.append((f"{kind}.done", part | place | {"logprobs": []}))
        events.append(("output_item.done", place | {"item": item}))
    if not said.broken:
        events.append((response["status"], {"response": response}))
    return _server_events(
        fields | {"type": f"response.{kind}", "sequence_number": number}
        for number, (kind, fields) in enumerate(events)
    )


def _ollama(said, streamed, *, chat):
    def line(text="", **more):
        message = {"message": {"role": "assistant", "content": text, **more}}
        return {"model": said.model, "done": False} | (message if chat else {"response": text})

    more = {"thinking": said.thought} if said.thought else {}
    if said.calls:
        functions = [{"name": call["name"], "arguments": call["input"]} for call in said.calls]
        more["tool_calls"] = [{"function": function} for function in functions]
    ending = {
        "done": True,
        "done_reason": "length" if said.stop == "max_tokens" else "stop",
        "prompt_eval_count": said.read,
        "eval_count": said.written,
    }
    if not streamed:
        return _json(line(said.text, **more) | ending)
    lines = [
        line(**more),
        *map(line, words(said.text)),
        *([] if said.broken else [line() | ending]),
    ]
    return Raw(
        "".join(f"{json.dumps(one)}\n" for one in lines), content_type="application/x-ndjson"
    )


def _gemini(said, streamed):
    def chunk(parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
        return {"candidates": [candidate], "modelVersion": "gemini", "responseId": said.id}

    parts = [{"text": piece} for piece in (words(said.text) if streamed else [said.text]) if piece]
    parts += [
        {"functionCall": {"id": call["id"], "name": call["name"], "args": call["input"]}}
        for call in said.calls
    ]
    if said.thought:
        parts[-1]["thoughtSignature"] = base64.b64encode(SIGNATURE).decode()
        parts.insert(0, {"text": said.thought, "thought": True})
    reason = said.reason(
        end_turn="STOP", tool_use="STOP", max_tokens="MAX_TOKENS", refusal="SAFETY"
    )
    # Thoughts are billed as output, but Gemini counts them apart.
    usage = {
        "promptTokenCount": said.read,
        "candidatesTokenCount": said.written - said.thinking_tokens,
        "thoughtsTokenCount": said.thinking_tokens,
        "totalTokenCount": said.read + said.written,
    }
    last = chunk(parts[-1:] if streamed else parts, finishReason=reason) | {"usageMetadata": usage}
    if not streamed:
        return _json(last)
    return _server_events([*(chunk([part]) for part in parts[:-1]), last])


def _bedrock(said, streamed):
    reason = said.reason(
        end_turn="end_turn",
        tool_use="tool_use",
        max_tokens="max_tokens",
        refusal="content_filtered",
    )
    total = said.read + said.written
    accounts = {
        "usage": {"inputTokens": said.read, "outputTokens": said.written, "totalTokens": total},
        "metrics": {"latencyMs": 1},
    }
    # Each block: as a whole reply holds it, what opens it in a stream, and its deltas.
    blocks = []
    if said.thought:
        thought = {"text": said.thought, "signature": "signed"}
        deltas = [{"reasoningContent": {key: value}} for key, value in thought.items()]
        blocks.append(({"reasoningContent": {"reasoningText": thought}}, None, deltas))
    if said.text:
        blocks.append(({"text": said.text}, None, [{"text": word} for word in words(said.text)]))
    for call in said.calls:
        use = {"toolUseId": call["id"], "name": call["name"]}
        deltas = [{"toolUse": {"input": json.dumps(call["input"])}}]
        blocks.append(({"toolUse": use | {"input": call["input"]}}, {"toolUse": use}, deltas))
    if not streamed:
        message = {"role": "assistant", "content": [whole for whole, _, _ in blocks]}
        return _json({"output": {"message": message}, "stopReason": reason} | accounts)
    events = [("messageStart", {"role": "assistant"})]
    for index, (_, start, deltas) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        events += [("contentBlockStart", place | {"start": start})] if start else []
        events += [("contentBlockDelta", place | {"delta": delta}) for delta in deltas]
        events.append(("contentBlockStop", place))
    if not said.broken:
        events += [("messageStop", {"stopReason": reason}), ("metadata", accounts)]
    frames = b"".join(_aws_frame(kind, fields) for kind, fields in events)
    return Raw(frames, content_type="application/vnd.amazon.eventstream")


def _aws_frame(kind, fields):
    """One event in AWS's binary framing: two lengths, headers, JSON, and a checksum after each."""
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(fields).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
