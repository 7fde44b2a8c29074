"""`krites serve`."""

import json
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, astuple, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from krites_core import ConfigError, Judge, Krites
from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    StoreOption,
    load_embedder,
    note,
    say,
    store_name,
)
from krites_core.cli.figures import PriceOption, parse_prices
from krites_core.cli.judges import JUDGE_NAMES, load_judge
from krites_core.errors import StoreError, UnavailableError, require
from krites_core.monitoring.prices import money
from krites_core.web.access import ADMIN_TOKEN, API_TOKEN, Hosts, SignOn, Tokens

if TYPE_CHECKING:
    from fastapi import FastAPI

    from krites_core.web.proxy.upstream import Upstream

# Workers are new processes, and inherit the command's settings through this variable.
_SETTINGS = "KRITES_SERVE_SETTINGS"
_SHORT_TOKEN_CHARS = 16
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"krites.web": {"level": "INFO"}},
}
_UVICORN: dict[str, Any] = {
    "factory": True,
    "ws": "none",
    "log_config": _LOGGING,
    # Its lines hold whole URLs, and those can hold a token or a question.
    "access_log": False,
    # The app reads those headers itself, once it has noted who sent them.
    "proxy_headers": False,
    "server_header": False,
    "timeout_graceful_shutdown": 10,
    # A worker answers no health check while it loads its libraries.
    "timeout_worker_healthcheck": 60,
}


@dataclass(frozen=True, slots=True)
class _ServeOptions:
    store: str
    judge: str | None
    embedder: str | None
    host: str
    allowed_hosts: list[str]
    price: list[str]
    sign_on: tuple[str, tuple[str, ...]]
    upstream_url: str | None
    curated_for: str | None
    shadow: bool

    def upstream(self) -> "Upstream | None":
        from krites_core.web.proxy.upstream import UPSTREAM_KEY, Upstream

        if self.upstream_url is None:
            return None
        key = os.environ.get(UPSTREAM_KEY, "").strip()
        return Upstream(self.upstream_url, key, "all" if self.curated_for else None)

    def attacher(self) -> Callable[[], Krites]:
        from krites_core.web.proxy.judge import upstream_judge

        upstream, (provider, _, model) = self.upstream(), (self.judge or "").partition(":")
        if provider == "upstream":
            judge: Judge | None = upstream_judge(upstream, model)
        else:
            judge = load_judge(self.judge) if self.judge else None
        embedder = load_embedder(self.embedder)
        attach = partial(Krites.attach, self.store, judge=judge, embedder=embedder)
        return partial(attach, create=True, serving=True, shadow=self.shadow)

    def app(self, attach: Callable[[], Krites]) -> "FastAPI":
        from krites_core.web.app import create_app

        hosts = Hosts(self.host, tuple(self.allowed_hosts))
        prices = parse_prices(self.price)
        return create_app(attach, _tokens(), hosts, prices, SignOn(*self.sign_on), self.upstream())


def serve(
    store: StoreOption = DEFAULT_STORE,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 is every network.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65_535, metavar="N", help="0 picks a free port.")
    ] = 8000,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that clients use. May be repeated."),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Server processes.")] = 1,
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"Also judge waiting cases: upstream:MODEL, {JUDGE_NAMES}."
        ),
    ] = None,
    user_header: Annotated[
        str, typer.Option(metavar="NAME", help="The header in which a proxy names the user.")
    ] = "",
    trusted_proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="That proxy's address or network. May be repeated."),
    ] = None,
    embedder: EmbedderOption = None,
    price: PriceOption = None,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Also be a proxy for this provider: its URL before /v1."),
    ] = None,
    curated_for: Annotated[
        str | None,
        typer.Option(metavar="all", help="The proxy serves curated answers under any prompt."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Serve no hits, and record those there would be.")
    ] = False,
) -> None:
    """Serve the console and the HTTP API.

    KRITES_ADMIN_TOKEN opens the console and every route. KRITES_API_TOKEN opens only lookup,
    update, feedback and the proxy. With no admin token, it makes one and prints a sign-in link.
    KRITES_UPSTREAM_KEY is the provider's key.

    Examples:
      krites serve
      krites serve --store redis://localhost:6379 --workers 4 --judge claude
      krites serve --host 0.0.0.0 --allow-host krites.example.com
      krites serve --upstream https://api.openai.com --judge upstream:gpt-4o-mini
    """
    for module in ("aiohttp", "argon2", "fastapi", "httpx2", "itsdangerous", "python_multipart"):
        require(module, extra="server")
    uvicorn = require("uvicorn", extra="server")
    if store == ":memory:" and workers > 1:
        raise ConfigError("workers cannot share a store in memory; name a folder or a server")
    if curated_for is not None and (curated_for != "all" or upstream is None):
        raise ConfigError("--curated-for takes only the value all, and needs --upstream")
    if upstream is not None and not os.environ.get(API_TOKEN, "").strip():
        note(f"note: set {API_TOKEN}. Apps give it to the proxy as their API key.")
    made_token = not os.environ.get(ADMIN_TOKEN, "").strip()
    if made_token:
        os.environ[ADMIN_TOKEN] = secrets.token_urlsafe(24)
    tokens, hosts = _tokens(), Hosts(host, tuple(allow_host or ()))
    prices, sign_on = parse_prices(price), SignOn(user_header, tuple(trusted_proxy or ()))
    port = _free_port(host, port)
    # Uvicorn raises the signal again once it has stopped, and the default action would end the
    # process before it has saved its counters.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as opened:
        names, price = allow_host or [], price or []
        proxy = upstream, curated_for, shadow
        settings = _ServeOptions(
            store, judge, embedder, host, names, price, astuple(sign_on), *proxy
        )
        attach, krites = settings.attacher(), None
        # Opened here even for several workers, so that a bad setting or price is one clear error.
        # An outage is not one: each worker logs it, and tries again.
        with suppress(UnavailableError, StoreError):
            krites = opened.enter_context(attach())
            if prices:
                money(krites.stats(), prices)
            if not krites.sizes().curated:
                name = store_name(store)
                note(f"note: {name} holds no vetted answers yet. Is it your app's store?")
        _warn(tokens, hosts)
        link = tokens.admin if made_token else None
        threading.Thread(target=_announce, args=(store, host, port, link), daemon=True).start()
        options = _UVICORN | {"host": host, "port": port, "workers": workers}
        if workers == 1:
            uvicorn.run(lambda: settings.app(lambda: krites or attach()), **options)
        else:
            from krites_core.web.workers import run_workers

            opened.close()
            os.environ[_SETTINGS] = json.dumps(asdict(settings))
            run_workers(uvicorn.Config(f"{__name__}:worker_app", **options))


def worker_app() -> "FastAPI":
    """The app of one of several workers."""
    threading.Thread(target=_stop_with_the_parent, daemon=True).start()
    settings = _ServeOptions(**json.loads(os.environ[_SETTINGS]))
    return settings.app(settings.attacher())


def _stop_with_the_parent() -> None:
    """A parent that is killed cannot stop its workers, and they would keep its port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _tokens() -> Tokens:
    return Tokens(os.environ[ADMIN_TOKEN].strip(), os.environ.get(API_TOKEN, "").strip())


def _free_port(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {host}, port {port} ({error.strerror}); try another --host or --port"
        ) from error


def _warn(tokens: Tokens, hosts: Hosts) -> None:
    if not hosts.local:
        note("note: this is plain HTTP. Beyond a private network, put an HTTPS proxy in front.")
    for name, token in ((ADMIN_TOKEN, tokens.admin), (API_TOKEN, tokens.api)):
        if 0 < len(token) < _SHORT_TOKEN_CHARS:
            note(f"note: {name} is short enough to guess. Make one with `openssl rand -hex 24`.")


def _announce(store: str, host: str, port: int, token: str | None) -> None:
    """Print the address once it accepts connections, so that the link works at the first click."""
    host = _EVERY_ADDRESS.get(host, host)
    while True:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            break
        time.sleep(0.1)
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    say(f"Serving {store_name(store)} at {address}")
    if token:
        say(f"Sign in: {address}/sign-in?token={token}")
        say(f"That token lasts until the server stops. To keep one, set {ADMIN_TOKEN}.")
