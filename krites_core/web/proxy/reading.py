"""A client's request as the facts that the cache needs, whichever provider's format it has."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import httpx2
from starlette.datastructures import Headers

from krites_core import Caller, ConfigError, Hit, Request
from krites_core.adapter import (
    Answer,
    Message,
    read_messages,
    read_settings,
    usage_in,
    used_provider,
)
from krites_core.conditions import known_audience
from krites_core.web.proxy.upstream import Exchange

Json = dict[str, Any]

# Any other field or header may shape the reply, so it is part of the scope.
_TRAVEL_FIELDS = ("stream", "stream_options", "user", "safety_identifier")
_TRAVEL_HEADERS = re.compile(
    rb"accept.*|b3|baggage|cache-control|cf-.*|content-.*|forwarded|origin|pragma|referer|sec-.*"
    rb"|user-agent|via|.*(correlation|idempotency|request-id|trace).*"
    rb"|x-(b3|datadog|envoy|forwarded|real|stainless)-.*"
)
# These are true of the call that made a reply, and not of a hit.
_OF_ONE_CALL = ("id", "created", "usage", "timings", "obfuscation")
# A curated answer has no token probabilities, and would skip a prompt that the server fills in.
_BEYOND_CURATED = ("logprobs", "chat_template", "preset", "prompt_id")
_OWN_HEADERS = ("x-krites-tenant", "x-krites-audience", "x-krites-cache")
_AUDIENCE = 'X-Krites-Audience is not readable; write locale=de, plan=pro or {"locale": "de"}'


class Dialect(Protocol):
    """One provider's format. A "reply" is the JSON of a call that was not streamed."""

    PROVIDER: str

    def translated(self, message: Json, text: str, attached: bool) -> Message: ...

    def relabelled(self, messages: list[Json], *, fresh: bool) -> list[Json]:
        """With other ids for the tool calls, as the kit's `relabel` gives."""

    def is_shown(self, event: Json) -> bool:
        """Whether this event is part of the answer, and not only the opening of the stream."""

    def folded(self, events: Iterable[Json]) -> Json:
        """The reply that a stream amounts to, or {} if it broke off."""

    def answer(self, reply: Json) -> Answer | None:
        """The reply's text, marked exact if it calls tools. None unless it is whole."""

    def curated(self, text: str) -> Json: ...

    def renewed(self, reply: Json) -> Json:
        """With fresh ids and no usage."""

    def unfolded(self, reply: Json, body: Json) -> Iterator[str]:
        """The reply as the events of a stream."""


@dataclass(frozen=True, slots=True)
class ChatRequest:
    dialect: Dialect
    body: Json
    request: Request
    may_race: bool

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    def shows_content(self, stream: bytearray | None) -> bool:
        try:
            return stream is None or any(map(self.dialect.is_shown, _events(bytes(stream))))
        except (ValueError, LookupError, TypeError, AttributeError, httpx2.SSEError):
            return True  # What cannot be read is passed on as it is.

    def whole_reply(self, content: bytes, *, streamed: bool) -> Json:
        reply: Json = self.dialect.folded(_events(content)) if streamed else json.loads(content)
        return reply

    def answer(self, reply: Json) -> Answer | None:
        answer = self.dialect.answer(reply) if reply and not used_provider(reply) else None
        if answer is None or not (answer.exact or answer.answer.strip()):
            return None
        model = str(reply.get("model") or self.body.get("model"))
        data = {key: value for key, value in reply.items() if key not in _OF_ONE_CALL}
        return answer._replace(data=data, usage=usage_in([reply], model, self.dialect.PROVIDER))

    def replay(self, hit: Hit) -> str:
        stored = hit.data if hit.origin == "generated" else self.dialect.curated(hit.answer)
        reply = self.dialect.renewed({"model": self.body.get("model", ""), **stored})
        return (
            "".join(self.dialect.unfolded(reply, self.body)) if self.streams else json.dumps(reply)
        )


def caller_of(headers: Headers) -> Caller:
    """What the X-Krites headers say. Raises `ConfigError` for a value that cannot be read."""
    # A misspelt tenant would share one customer's answers with the rest.
    if any(name.startswith("x-krites-") and name not in _OWN_HEADERS for name in headers):
        raise ConfigError("the headers are X-Krites-Tenant, X-Krites-Audience and X-Krites-Cache")
    tenant, audience, cache = (_header(headers, name) for name in _OWN_HEADERS)
    if cache.lower() not in ("", "on", "off"):
        raise ConfigError("X-Krites-Cache is either on or off")
    known = known_audience(_audience(audience)) or None
    return Caller(tenant, cache.lower() != "off", audience=known)


def read_request(dialect: Dialect, exchange: Exchange, caller: Caller) -> ChatRequest | None:
    """None for a body that is no chat request. It is for the upstream to say what is wrong."""
    try:
        body = json.loads(exchange.body)
        rest = {key: value for key, value in body.items() if key not in _TRAVEL_FIELDS}
        metadata = dict(rest.pop("metadata", None) or {})
        named = body.get("user"), body.get("safety_identifier"), metadata.pop("user_id", None)
        names = [name for name in named if name not in ("", None)]
        tenant, *others = [caller.tenant] if caller.tenant or not names else names
        # `user` may name the app, and only the other field its customer.
        metadata["user_id"] = [name for name in others if name != tenant]
        turns, system = rest.pop("messages"), rest.pop("system", None)
        said = [dialect.translated(turn, *_content(turn.get("content"))) for turn in turns]
        opening = [Message("system", *_content(system))] if system else []
        turns = dialect.relabelled(turns, fresh=False)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    if not (said and isinstance(body.get("stream"), bool | None) and isinstance(tenant, str | int)):
        return None
    caller = replace(caller, tenant=str(tenant))

    conversation = read_messages([*opening, *said])
    if conversation.asked is not None:
        at = conversation.asked - len(opening)
        turns = [*turns[:at], turns[at] | {"content": _unsaid(turns[at])}, *turns[at + 1 :]]
    headers = sorted(pair for pair in exchange.headers if not _TRAVEL_HEADERS.fullmatch(pair[0]))
    address = (
        exchange.upstream.url,
        exchange.request.scope["path"],
        exchange.request.scope["query_string"],
    )
    scope = Request.fingerprint("proxy", address, headers, rest, metadata, system, turns)
    settings = read_settings(rest)
    settings = settings._replace(unknown=settings.unknown or any(map(rest.get, _BEYOND_CURATED)))
    request = conversation.request(scope, settings, caller, exchange.upstream.curated_for)
    return ChatRequest(dialect, body, request, settings.may_race)


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    return _content(content)[0]


def _content(content: Any) -> tuple[str, bool]:
    """Its text, and whether it has attachments."""
    if isinstance(content, str | None):
        return content or "", False
    own = "text", "thinking", "redacted_thinking", "tool_use", "tool_result", "refusal"
    text = "\n".join(part["text"] for part in content if part["type"] == "text")
    return text, any(part["type"] not in own for part in content)


def _unsaid(turn: Json) -> list[Json]:
    """The content of the message that holds the question, without the question."""
    parts = turn["content"] if isinstance(turn.get("content"), list) else []
    emptied = (part | {"text": ""} if part["type"] == "text" else part for part in parts)
    return [part for part in emptied if part != {"type": "text", "text": ""}]


def _events(stream: bytes) -> Iterator[Json]:
    kind, request = {"content-type": "text/event-stream"}, httpx2.Request("POST", "/")
    reply = httpx2.Response(200, headers=kind, content=stream, request=request)
    events = httpx2.EventSource(reply, max_event_size=None)
    return (json.loads(event.data) for event in events if event.data not in ("", "[DONE]"))


def _header(headers: Headers, name: str) -> str:
    """Some clients send UTF-8 and others Latin-1, and a tenant must be the same in both."""
    value = ", ".join(headers.getlist(name))
    try:
        return value.encode("latin-1").decode()
    except UnicodeDecodeError:
        return value


def _audience(header: str) -> object:
    audience: dict[str, list[str]] = {}
    try:
        if header.startswith("{"):
            return json.loads(header)
        for pair in filter(str.strip, re.split("[,;]", header)):
            key, value = pair.split("=")
            audience.setdefault(key.strip(), []).append(value.strip())
    except (ValueError, RecursionError):
        raise ConfigError(_AUDIENCE) from None
    return audience
