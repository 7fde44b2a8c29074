"""A scripted Anthropic Messages API on 127.0.0.1, for tests that use the real SDK.

    with Loopback() as api:
        api.script("Hello.", reply(thinking("Hm."), tool_use("stock", {"sku": "K7"})), error(529))
        model = ChatAnthropic(model="claude-haiku-5-5", base_url=api.url, api_key="test")
        ...
        assert len(api.requests) == 3

Each request takes the next step of the script, then `default` once that runs out. A step is a
string, a `reply`, `error`, `Raw` or `Hang`, or a function from the request's body to any of those.
A reply is streamed when the request asks for that.
"""

import contextlib
import itertools
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BROKEN = "broken"

_ids = itertools.count(1)


def text(content):
    return {"type": "text", "text": content}


def thinking(content):
    return {"type": "thinking", "thinking": content, "signature": "signed"}


def tool_use(name, arguments, id=None):
    return {"type": "tool_use", "id": id or f"toolu_{next(_ids)}", "name": name, "input": arguments}


def reply(*blocks, stop_reason=None, input_tokens=50, output_tokens=20):
    """A message. Strings become text blocks; the stop reason defaults to what the blocks imply.

    With `stop_reason=BROKEN`, a stream ends after its content and never says why.
    """
    content = [text(block) if isinstance(block, str) else block for block in blocks]
    calls_tool = any(block["type"] == "tool_use" for block in content)
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stop_reason or ("tool_use" if calls_tool else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }


@dataclass
class Raw:
    body: str | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    hold: "tuple[bytes, Hang] | None" = None


def error(status, message="scripted failure", headers=None):
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    return Raw(json.dumps(body), status, headers or {})


class Hang:
    """Sets `reached`, holds the request until `release()` or the server's end, then does `then`."""

    def __init__(self, then="Released."):
        self.then = then
        self.reached = threading.Event()
        self.released = threading.Event()

    def release(self):
        self.released.set()


class Loopback:
    """Keeps each request's JSON body in `requests`, and its `paths`, `headers` and `ports`."""

    def __init__(self, *steps, default="A scripted answer."):
        self.default = default
        self.requests, self.paths, self.headers, self.ports = [], [], [], []
        self._steps = deque(steps)
        self._hangs = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *steps):
        self._steps.extend(steps)

    def close(self):
        self._server.shutdown()
        for hang in self._hangs:
            hang.release()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def answer(self, body, headers, port, path):
        with self._lock:
            self.requests.append(body)
            self.paths.append(path)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.ports.append(port)
            step = self._steps.popleft() if self._steps else self.default
        if isinstance(step, HeldAt):
            self._hangs.append(step.hang)
            whole = self._raw(step.hang.then, body, path)
            return replace(whole, hold=(step.text, step.hang))
        return self._raw(step, body, path)

    def _raw(self, step, body, path):
        while callable(step) or isinstance(step, Hang):
            step = step(body) if callable(step) else self._hold(step)
        if isinstance(step, Raw):
            return step
        message = reply(step) if isinstance(step, str) else step
        message = {"id": f"msg_{next(_ids)}", "model": body.get("model"), **message}
        return self.render(message, body, path)

    def render(self, message, body, path):
        if not body.get("stream"):
            return Raw(json.dumps(message))
        events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message))
        return Raw("".join(events), content_type="text/event-stream")

    def _hold(self, hang):
        self._hangs.append(hang)
        hang.reached.set()
        hang.released.wait()
        return hang.then


class HeldAt:
    """Sends `step`'s reply up to the line that has `text`, and the rest after `release()`."""

    def __init__(self, text, step):
        self.text, self.hang = text.encode(), Hang(step)
        self.release = self.hang.release


def words(whole):
    """A text in the pieces that a stream sends."""
    return re.findall(r"\s*\S+|\s+", whole)


def _events(message):
    usage = message["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        empty, deltas = _pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if message["stop_reason"] == BROKEN:
        return
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _pieces(block):
    """A block's fields as they are when it opens, and the deltas that fill them, word by word."""

    def deltas(kind, name, whole):
        return [{"type": kind, name: word} for word in words(whole)]

    if block["type"] == "tool_use":
        return {"input": {}}, deltas("input_json_delta", "partial_json", json.dumps(block["input"]))
    if block["type"] == "thinking":
        signature = deltas("signature_delta", "signature", block["signature"])
        thoughts = deltas("thinking_delta", "thinking", block["thinking"])
        return {"thinking": "", "signature": ""}, thoughts + signature
    return {"text": ""}, deltas("text_delta", "text", block["text"])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # A client that timed out or left a stream has already gone.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.server.api.answer(body, self.headers, self.client_address[1], self.path)
        payload = answer.body if isinstance(answer.body, bytes) else answer.body.encode()
        self.send_response(answer.status)
        headers = {"content-type": answer.content_type, "content-length": len(payload)}
        if self.close_connection:
            headers["connection"] = "close"
        for name, value in (headers | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if answer.hold:
            text, hang = answer.hold
            sent = payload.rindex(b"\n", 0, payload.index(text)) + 1
            self.wfile.write(payload[:sent])
            hang.released.wait()
            payload = payload[sent:]
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
