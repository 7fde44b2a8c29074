"""What goes to the upstream, and what comes back from it."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from krites_core import ConfigError
from krites_core.web.limits import MAX_PROXIED_BYTES
from krites_core.web.proxy.upstream import Upstream
from tests.loopback import Loopback, Raw, error
from tests.proxy.clients import KEY, RIVER, STREAM_HEAD, OpenAIClient, Tap, chunked, turns
from tests.support import approve_nearest
from tests.web.sample import API, LOCK, bearer

CHAT = "/v1/chat/completions"
BODY = {"model": "m", "messages": turns(RIVER)}
PIECE = b'data: {"choices": [{"index": 0, "delta": {"content": "The"}}]}\n\n'
END = b'data: {"choices": [{"index": 0, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'


@pytest.fixture
def tap():
    tap = Tap()
    with tap.listener:
        yield tap


def send(address, body):
    """A request on a bare socket, so that the test decides when to read and when to hang up."""
    data = json.dumps(body)
    connection = socket.create_connection(("127.0.0.1", httpx.URL(address).port), timeout=60)
    head = f"Host: localhost\r\nAuthorization: Bearer {API}\r\nContent-Length: {len(data)}"
    connection.sendall(f"POST {CHAT} HTTP/1.1\r\n{head}\r\n\r\n{data}".encode())
    return connection


def read_until(connection, wanted):
    received = b""
    while wanted not in received and (more := connection.recv(65_536)):
        received += more
    return received


def test_miss_is_forwarded_unchanged_but_for_the_key(client, api, stream):
    headers = {"anthropic-beta": "new", "X-Krites-Tenant": "north", "Cookie": "a=b"}
    options = {"extra_body": {"new": [1]}, "extra_headers": headers, "stream": stream}
    client.ask(RIVER, **options)
    type(client)(api.url, KEY).ask(RIVER, **options)
    assert (api.requests[0], api.paths[0]) == (api.requests[1], api.paths[1])
    proxied, direct = api.headers
    if client.path == "/v1/messages":  # Newer SDKs send only a bearer token.
        direct["x-api-key"] = KEY
    dropped = {"x-krites-tenant", "cookie", "connection"}
    assert {name for name, _ in proxied.items() ^ direct.items()} == {"accept-encoding", *dropped}


def test_upstreams_error_reaches_the_client_with_its_retry_headers(client, api, stream):
    api.script(error(429, "Slow down", {"retry-after": "7", "x-request-id": "req_1"}))
    with pytest.raises(client.errors.RateLimitError, match="Slow down") as raised:
        client.ask(RIVER, stream=stream)
    headers = raised.value.response.headers
    assert (headers["retry-after"], headers["x-request-id"]) == ("7", "req_1")
    assert client.ask(RIVER, stream=stream).text == "Answer number 1."


def test_no_key_is_in_an_error_a_log_a_span_or_the_store(
    serve, make, api, connect, tmp_path, caplog, monkeypatch
):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    caplog.set_level("DEBUG", "krites")
    client = connect(serve(make(judge=None)))
    api.script(error(401, f"{KEY} is not valid", {"x-echo": KEY}))
    with pytest.raises(client.errors.AuthenticationError, match="is not valid") as raised:
        client.ask(RIVER)
    assert [client.ask(RIVER).origin for _ in range(2)] == [None, "generated"]
    stored = b"".join(p.read_bytes() for p in (tmp_path / "store").rglob("*") if p.is_file())
    assert b"Answer number" in stored
    spans = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert '"SpanKind.SERVER"' in spans
    seen = f"{raised.value} {dict(raised.value.response.headers)} {caplog.text} {stored} {spans}"
    assert (KEY in seen, API in seen) == (False, False)


def test_key_is_not_in_an_error_that_comes_with_a_200(http, api):
    api.script(error(200, f"{KEY} is not valid"))
    assert "[key] is not valid" in http.post(CHAT, json=BODY).text


def test_redirect_is_neither_followed_nor_passed_on(client, api):
    with Loopback() as elsewhere:
        api.script(Raw("", 307, {"location": elsewhere.url + client.path}))
        with pytest.raises(client.errors.InternalServerError, match="redirects"):
            client.ask(RIVER)
        assert elsewhere.requests == []


def test_upstream_that_closes_without_a_reply_is_a_502(serve, krites, tap):
    with closing(send(serve(krites, tap.url), BODY)) as client:
        with tap.request():
            pass
        assert read_until(client, b"upstream failed").startswith(b"HTTP/1.1 502")


def test_no_hit_and_no_call_without_a_valid_token(connect, address, api):
    client = connect(address, KEY)
    for question in (LOCK.question, RIVER):
        with pytest.raises(client.errors.AuthenticationError, match="valid token") as raised:
            client.ask(question)
        assert "authentication_error" in str(raised.value.body)
    assert api.requests == []


@pytest.mark.parametrize(
    "path",
    ["/v1/responses", "/v1/embeddings", "/v1/messages/count_tokens", "/v1/responses/input_tokens"],
)
def test_other_routes_pass_through_uncached(http, api, krites, path):
    api.script(Raw('{"n": 1}'), Raw('{"n": 2}'))
    assert [http.post(path, json=BODY).json()["n"] for _ in range(2)] == [1, 2]
    assert (api.paths, krites.stats().lookups) == ([path] * 2, 0)


def test_models_are_listed(serve, krites, tap):
    sdk = OpenAIClient(serve(krites, f"{tap.url}/gateway/")).sdk
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(sdk.models.retrieve, "org/small:1b")
        with tap.listener.accept()[0] as upstream:
            line = read_until(upstream, b"\r\n\r\n").split()[:2]
            head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n"
            upstream.sendall(head + b'{"id": "small"}')
        assert line == [b"GET", b"/gateway/v1/models/org%2Fsmall:1b"]
        assert asked.result().id == "small"


def test_nothing_else_is_forwarded(http, api):
    others = [
        ("POST", "/v1/files"),
        ("POST", "/v1/messages/batches"),
        ("GET", "/v1/responses/resp_1"),
        ("GET", CHAT),
        ("DELETE", "/v1/models/m"),
        ("GET", "/v1/models/%2E%2E/files"),
    ]
    assert {http.request(*other).status_code for other in others} <= {403, 404}
    assert api.requests == []


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"messages": []},
        {"messages": [7]},
        {"messages": turns([{"type": "text", "text": 7}])},
        {"messages": turns(LOCK.question), "stream": "yes"},
    ],
)
@pytest.mark.parametrize("path", [CHAT, "/v1/messages"])
def test_body_that_is_no_chat_is_left_to_the_upstream(http, api, krites, path, body):
    api.script(error(400))
    assert (http.post(path, json=body).status_code, api.requests) == (400, [body])
    assert krites.stats().faults == {}


@pytest.mark.parametrize("header", [{"X-Krites-Audience": "de"}, {"X-Krites-Cache": "of"}])
def test_header_that_cannot_be_read_is_named(http, api, header):
    reply = http.post(CHAT, json=BODY, headers=header)
    assert (reply.status_code, api.requests) == (400, [])
    assert next(iter(header)) in reply.json()["error"]["message"]


def test_misspelt_tenant_header_is_refused(http, api):
    reply = http.post(CHAT, json=BODY, headers={"X-Krites-Tenant-Id": "north"})
    assert (reply.status_code, api.requests) == (400, [])


def test_images_fit_and_a_larger_body_is_refused_unread(client, address):
    photo = json.loads(json.dumps(client.image).replace("AAAA", "A" * 6_000_000))
    asked = [photo, {"type": "text", "text": "What colour is this?"}]
    assert [client.ask(asked).origin for _ in range(2)] == [None, "generated"]
    with closing(socket.create_connection(("127.0.0.1", httpx.URL(address).port), 60)) as raw:
        head = f"Host: localhost\r\nx-api-key: {API}\r\nContent-Length: {MAX_PROXIED_BYTES + 1}"
        raw.sendall(f"POST {client.path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert read_until(raw, b"50 MB").startswith(b"HTTP/1.1 413")


def test_stream_is_relayed_as_it_arrives_and_stored_though_the_client_leaves_at_its_end(
    serve, krites, tap
):
    address = serve(krites, tap.url)
    with closing(send(address, BODY | {"stream": True})) as client, tap.request() as upstream:
        upstream.sendall(STREAM_HEAD + chunked(PIECE))
        assert PIECE in read_until(client, PIECE)
        upstream.sendall(chunked(END))
        read_until(client, END)
        client.close()
        httpx.get(f"{address}/healthz", trust_env=False)  # By then the server has seen it leave.
        upstream.sendall(chunked(b""))
    assert OpenAIClient(address).ask(RIVER, model="m").text == "The"


def test_client_that_hangs_up_cancels_the_upstream_call(serve, krites, tap, stream):
    client = send(serve(krites, tap.url), BODY | {"stream": stream})
    with tap.request() as upstream:
        if stream:
            upstream.sendall(STREAM_HEAD + chunked(PIECE))
            read_until(client, PIECE)
        client.close()
        assert upstream.recv(1) == b""
    assert krites.stats().dynamic_entries == 0


def test_stream_that_the_upstream_cuts_reaches_the_client_cut_and_is_not_stored(serve, krites, tap):
    url, body = serve(krites, tap.url) + CHAT, BODY | {"stream": True}
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(httpx.post, url, json=body, headers=bearer(API), trust_env=False)
        with tap.request() as upstream:
            upstream.sendall(STREAM_HEAD + chunked(PIECE))
        with pytest.raises(httpx.RemoteProtocolError):
            asked.result()
    assert krites.stats().dynamic_entries == 0


def test_verdict_after_a_streams_opening_wins_and_cancels_the_upstream_call(
    serve, make, tap, judge, embedder
):
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    judge.decide = approve_nearest
    judge.hold()
    address = serve(make(curated=[LOCK]), tap.url)
    body = {"model": "m", "messages": turns(question), "stream": True}
    with closing(send(address, body)) as client, tap.request() as upstream:
        upstream.sendall(STREAM_HEAD + chunked(PIECE.replace(b"The", b"")))
        httpx.get(f"{address}/healthz", trust_env=False)  # By then the server has the opening.
        judge.resume()
        assert upstream.recv(1) == b""
        assert b"x-krites-origin: promoted" in read_until(client, b"[DONE]")


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("api.example.com", "not an address"),
        ("http://host:port", "not an address"),
        ("https://api.example.com/v1/", "before /v1"),
        (f"https://me:{KEY}@api.example.com", "no password"),
        (f"https://api.example.com?key={KEY}", "no password"),
    ],
)
def test_address_that_cannot_work_names_the_fix(url, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        Upstream(url)
    assert KEY not in str(raised.value)
