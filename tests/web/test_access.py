import logging
import socket

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from krites_core import ConfigError
from krites_core.web.access import Hosts, Tokens
from tests.redis_server import wait_until
from tests.web.sample import ADMIN, API, RESET, bearer, form_of

RETIRE = "/answers/retire?id=reset&base=1"


def sign_in(client):
    client.post("/sign-in", data={"token": ADMIN})
    return form_of(client.get("/"))


def test_each_route_of_the_api_needs_its_token(anyone, app, admin):
    paths = admin.get("/openapi.json").json()["paths"]
    assert len(paths) > 15
    for path, methods in paths.items():
        for method in methods if path != "/healthz" else ():
            assert anyone.request(method, path).status_code == 401, path
            assert anyone.request(method, path, headers=bearer("wrong")).status_code == 401, path
            open_to_apps = path in ("/v1/lookup", "/v1/update", "/v1/feedback")
            assert app.request(method, path).status_code == (422 if open_to_apps else 403), path
    assert anyone.get("/openapi.json").status_code == 401
    assert anyone.get("/healthz").json() == {"ok": True}


@pytest.mark.parametrize("path", ["/", "/review", "/answers/download", "/gaps", "/try", "/other"])
def test_the_console_needs_the_admin_token(anyone, app, path):
    assert anyone.get(path).headers["location"].startswith("/sign-in")
    assert anyone.post(path).status_code == 401
    assert app.get(path).status_code == 403


@pytest.mark.parametrize("token", ["", "wrong", API, "ünïcode"])
def test_only_the_admin_token_signs_in(anyone, token):
    assert anyone.post("/sign-in", data={"token": token}).status_code == 401
    assert anyone.get("/").status_code == 303


def test_the_cookie_hides_the_token_opens_no_api_and_ends_at_sign_out(anyone):
    cookie = anyone.post("/sign-in", data={"token": ADMIN}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert ADMIN not in cookie
    assert anyone.get("/v1/curated").status_code == 401
    form, copied = sign_in(anyone), dict(anyone.cookies)
    anyone.post("/sign-out", data=form)
    anyone.cookies.update(copied)
    assert anyone.get("/").status_code == 303


def test_the_cookie_is_secure_behind_an_https_proxy(anyone):
    reply = anyone.post("/sign-in", data={"token": ADMIN}, headers={"X-Forwarded-Proto": "https"})
    assert reply.headers["set-cookie"].endswith("; Secure")


@pytest.mark.parametrize(
    ("asked", "given"),
    [("/answers?q=a", "/answers?q=a"), ("//a.example", "/"), ("/\\a.example", "/"), ("/\t/a", "/")],
)
def test_sign_in_leads_only_to_this_server(anyone, asked, given):
    assert (
        anyone.post("/sign-in", data={"token": ADMIN, "next": asked}).headers["location"] == given
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://a.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_site_cannot_change_anything(anyone, krites, headers):
    assert anyone.post(RETIRE, data=sign_in(anyone), headers=headers).status_code == 403
    assert krites.lookup(RESET.question)


def test_a_change_needs_the_sessions_form_token(anyone, krites):
    form = sign_in(anyone)
    assert anyone.post(RETIRE).status_code == 403
    assert anyone.post(RETIRE, data={"form_token": "other"}).status_code == 403
    assert krites.lookup(RESET.question)
    assert anyone.post(RETIRE, data=form).status_code == 303
    assert krites.lookup(RESET.question) is None


def test_a_foreign_host_is_refused_even_with_a_token(admin):
    reply = admin.get("/v1/curated", headers={"Host": "a.example"})
    assert reply.status_code == 400
    assert "--allow-host" in reply.json()["error"]


@pytest.mark.parametrize(
    ("hosts", "accepted", "refused"),
    [
        (Hosts(), ["localhost:80", "127.0.0.1", "[::1]:80"], ["192.0.2.1", "localhost.a.example"]),
        (Hosts(), ["LOCALHOST"], ["", "[", "a.example@localhost"]),
        (Hosts("0.0.0.0", ("FAQ.example:443",)), ["192.0.2.1:80", "faq.example"], ["a.example"]),
    ],
)
def test_which_hosts_are_answered(hosts, accepted, refused):
    assert [host for host in accepted + refused if hosts.accepts(host)] == accepted


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(ConfigError, match="the same"):
        Tokens("one", "one")
    with pytest.raises(ConfigError, match="ASCII"):
        Tokens("clé")
    with pytest.raises(ConfigError, match="not a host name"):
        Hosts(names=("https://faq.example",))


@pytest.mark.parametrize("path", ["/", "/sign-in", "/v1/stats", "/missing", "/static/console.js"])
def test_every_reply_has_the_policy(admin, anyone, path):
    for client in (admin, anyone):
        policy = client.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("path", "size"), [("/sign-in", 10_001), ("/v1/lookup", 4_000_001), ("/answers/upload", 10**9)]
)
def test_an_oversized_body_is_refused_before_it_is_sent(address, path, size):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN}\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(address).port), 30) as connection:
        connection.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_body_of_unstated_length_is_cut_off(app):
    chunks = (b" " * 1_000_000 for _ in range(5))
    assert app.post("/v1/lookup", content=chunks).status_code == 413


def test_the_log_holds_no_token_and_no_question(anyone, admin, krites, caplog, monkeypatch):
    def fail(question, **_):
        raise RuntimeError(question)

    monkeypatch.setattr(krites, "explain", fail)
    with caplog.at_level(logging.INFO, "krites.web"):
        anyone.get(f"/sign-in?token={ADMIN}")
        assert admin.post("/v1/explain", json={"question": "My secret?"}).status_code == 500
    assert "GET /sign-in 303" in caplog.text
    assert "/explain failed: RuntimeError" in caplog.text
    assert ADMIN not in caplog.text
    assert "secret" not in caplog.text


def test_no_span_holds_the_token_or_a_search(anyone, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    anyone.get(f"/sign-in?token={ADMIN}")
    anyone.get("/answers?q=secret")
    anyone.get("/healthz")

    def spans():
        return "".join(span.to_json() for span in exporter.get_finished_spans())

    wait_until(lambda: "/healthz" in spans(), "the span")
    assert ADMIN not in spans()
    assert "secret" not in spans()
