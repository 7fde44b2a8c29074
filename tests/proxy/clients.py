"""The providers' own SDKs behind one face, and an upstream that a test feeds byte by byte."""

import socket
from contextlib import contextmanager
from typing import NamedTuple

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.web.sample import API

KEY = "upstream-key-CANARY-4417"
RIVER = "Name a river"
SCHEMA = {"type": "object", "properties": {"sku": {"type": "string"}}}


class Said(NamedTuple):
    """`reply` is the SDK's own object. For a stream, the SDK has put it together."""

    text: str
    origin: str | None
    reply: object
    headers: dict


def turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


class OpenAIClient:
    path, errors = "/v1/chat/completions", openai
    tools = ({"type": "function", "function": {"name": "stock", "parameters": SCHEMA}},)
    forced, user = "required", staticmethod(lambda name: {"user": name})
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}  # noqa: RUF012

    def __init__(self, address, token=API):
        self.sdk = openai.OpenAI(base_url=f"{address}/v1", api_key=token, max_retries=0)

    def ask(self, *texts, stream=False, system=None, more=(), **options):
        messages = [{"role": "system", "content": system}] * bool(system) + turns(*texts)
        if stream:
            options |= {"stream": True, "stream_options": {"include_usage": True}}
        raw = self.sdk.chat.completions.with_raw_response.create(
            **{"model": "gpt-4o-mini", "messages": [*messages, *more]} | options
        )
        reply = raw.parse()
        if stream:
            state = ChatCompletionStreamState()
            for chunk in reply:
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        text = reply.choices[0].message.content or ""
        return Said(text, raw.headers.get("x-krites-origin"), reply, raw.headers)

    def tool_turns(self, said, result):
        """A reply's tool call with its result, as messages, and the call's id."""
        [call] = said.reply.choices[0].message.tool_calls
        function = {"name": call.function.name, "arguments": call.function.arguments}
        made = {"id": call.id, "type": "function", "function": function}
        answered = {"role": "tool", "tool_call_id": call.id, "content": result}
        return [{"role": "assistant", "tool_calls": [made]}, answered], call.id

    def tokens(self, said):
        return said.reply.usage.prompt_tokens, said.reply.usage.completion_tokens


class AnthropicClient:
    path, errors = "/v1/messages", anthropic
    tools = ({"name": "stock", "input_schema": SCHEMA},)
    forced = {"type": "any"}  # noqa: RUF012
    user = staticmethod(lambda name: {"metadata": {"user_id": name}})
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}  # noqa: RUF012

    def __init__(self, address, token=API):
        self.sdk = anthropic.Anthropic(base_url=address, api_key=token, max_retries=0)

    def ask(self, *texts, stream=False, system=None, more=(), **options):
        messages = [*turns(*texts), *more]
        options = {"model": "claude-haiku-5-5", "max_tokens": 99, "messages": messages} | options
        options |= {"system": [{"type": "text", "text": system}]} if system else {}
        if stream:
            with self.sdk.messages.stream(**options) as events:
                reply, headers = events.get_final_message(), events.response.headers
        else:
            raw = self.sdk.messages.with_raw_response.create(**options)
            reply, headers = raw.parse(), raw.headers
        text = "".join(block.text for block in reply.content if block.type == "text")
        return Said(text, headers.get("x-krites-origin"), reply, headers)

    def tool_turns(self, said, result):
        call = said.reply.content[-1]
        made = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}
        answered = {"type": "tool_result", "tool_use_id": call.id, "content": result}
        return [{"role": "assistant", "content": [made]}, *turns([answered])], call.id

    def tokens(self, said):
        return said.reply.usage.input_tokens, said.reply.usage.output_tokens


CLIENTS = {"openai": OpenAIClient, "anthropic": AnthropicClient}


class Tap:
    """An upstream that does only what the test tells it to."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(60)
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"

    @contextmanager
    def request(self):
        """The connection of the next request, once its JSON body has come."""
        connection, _ = self.listener.accept()
        with connection:
            connection.settimeout(60)
            while not connection.recv(65_536).endswith(b"}"):
                pass
            yield connection


STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)


def chunked(data):
    return b"%x\r\n%s\r\n" % (len(data), data)
