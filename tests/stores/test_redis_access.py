"""Reaching a Redis store: addresses, passwords, TLS, prefixes and servers that will not do."""

import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from krites_core import ConfigError, Krites
from krites_core.errors import UnavailableError
from tests.redis_server import free_port
from tests.stores.records import NOW, curate, entry, faq, keys, put

SECRET = "CANARY-4417"
DEPLOYMENT = Path(__file__).parents[2] / "docs" / "deployment.md"


def refusal(open_store, url, kind=ConfigError):
    with pytest.raises(kind) as caught:
        open_store(url)
    assert "CANARY" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("redis://", "host"),
        ("redis+sentinel://127.0.0.1:1", "rediss://"),
        (f"redis://:{SECRET}/x@127.0.0.1:1", "percent-encode"),
        (f"redis://127.0.0.1:1#{SECRET}@127.0.0.1:1", "percent-encode"),
        (f"redis://127.0.0.1:1?{SECRET}@127.0.0.1:1", "percent-encode"),
        ("redis://127.0.0.1:1/first", "database"),
        (f"redis://127.0.0.1:1?password={SECRET}", "unknown option"),
        ("redis://127.0.0.1:1?ssl_ca_certs=ca.pem", "with rediss://"),
        ("rediss://127.0.0.1:1?ssl_ca_certs=absent.pem", "names no file"),
        ("redis://127.0.0.1:1?prefix=a}b", "letters, digits"),
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(open_store, url, fix):
    assert fix in refusal(open_store, url)


@pytest.mark.parametrize(
    "address",
    [
        f"redis:/:{SECRET}@127.0.0.1:1",
        f"rediss:app:{SECRET}@127.0.0.1",
        f"redis//:{SECRET}@127.0.0.1:1",
        f"app:{SECRET}@127.0.0.1:1/0",
        f":{SECRET}@127.0.0.1",
        f":{SECRET}://x@127.0.0.1",
        Path(f"redis://:{SECRET}@127.0.0.1:1"),
        "127.0.0.1:1/0",
    ],
    ids=range(8),
)
def test_a_mistyped_address_is_neither_shown_nor_made_a_folder(
    open_store, address, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert "redis://" in refusal(open_store, address)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["redis", "redis-copy", "me@home", "./db:1", "at/12:30"])
def test_a_folder_may_have_a_name_like_an_address(open_store, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    open_store(name)
    assert (tmp_path / name).is_dir()


def test_a_missing_client_names_its_extra(open_store, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    assert "krites-cache[redis]" in refusal(open_store, "redis://127.0.0.1:1", ImportError)


def test_a_server_that_is_down_is_unavailable_rather_than_misconfigured(open_store, start_redis):
    server = start_redis()
    server.kill()
    url = f"redis://:{SECRET}@127.0.0.1:{server.port}"
    assert str(server.port) in refusal(open_store, url, UnavailableError)


def test_a_password_is_needed_and_never_shown(open_store, start_redis, make, caplog):
    server = start_redis("--requirepass", f"{SECRET}/@#")
    place = f"127.0.0.1:{server.port}"
    for url in (server.url, f"redis://:{SECRET}@{place}"):
        assert "password" in refusal(open_store, url)
    events = []
    krites = make(f"redis://:{SECRET}%2F%40%23@{place}/3", on_event=events.append)
    krites.update("Open?", "Yes.")
    assert krites.lookup("Open?").answer == "Yes."
    server.kill()
    assert krites.lookup("Open?") is None
    assert place in caplog.text
    assert "CANARY" not in f"{caplog.text} {events} {krites!r} {krites.stats()}"


def test_a_user_needs_only_the_store_s_keys_and_no_dangerous_command(
    open_store, start_redis, caplog
):
    server = start_redis("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
    [documented] = re.findall(r"ACL user needs `(.+?)`", DEPLOYMENT.read_text())
    rules = ("on", f">{SECRET}", *documented.replace("prefix", "shop").split())
    server.admin.execute_command("ACL", "SETUSER", "app", *rules)
    url = f"redis://app:{SECRET}@127.0.0.1:{server.port}"
    store = open_store(f"{url}?prefix=shop")
    curate(store, faq("a"))
    put(store, entry("k"))
    store.maintain(NOW)
    store.clear()
    assert "may evict" in caplog.text
    assert "denies this user" in refusal(open_store, url)
    server.admin.execute_command("ACL", "SETUSER", "app", "-info")
    open_store(f"{url}?prefix=shop")
    assert "add +info" in caplog.text


def test_tls_checks_the_server_and_can_present_a_certificate(open_store, start_redis, tmp_path):
    cert, key, port = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem"), free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 2"
    names = ("-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key)
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    files = ("--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
    start_redis("--tls-port", str(port), *files)
    mine = f"{port}?ssl_certfile={cert}&ssl_keyfile={key}"
    assert "ssl_ca_certs" in refusal(open_store, f"rediss://127.0.0.1:{mine}")
    assert "not trusted" in refusal(open_store, f"rediss://localhost:{mine}&ssl_ca_certs={cert}")
    store = open_store(f"rediss://127.0.0.1:{mine}&ssl_ca_certs={cert}")
    put(store, entry("k"))
    assert keys(store.all_entries(NOW)) == ["k"]


def test_a_server_that_lacks_a_command_is_refused_as_too_old(open_store, start_redis):
    server = start_redis("--rename-command", "HELLO", "")
    assert "Redis 8" in refusal(open_store, server.url)
    assert server.admin.dbsize() == 0


def test_a_database_that_is_not_there_is_refused(open_store, redis_server, redis_cluster):
    for server in (redis_server, redis_cluster[0]):
        assert "no database 99" in refusal(open_store, f"{server.url}/99")


def test_a_newer_format_or_a_stranger_s_key_is_left_alone(open_store, start_redis):
    server = start_redis()
    server.admin.hset("{krites}:meta", mapping={"id": "x", "format": 99})
    server.admin.hset("{hash}:meta", "owner", "someone")
    server.admin.set("{text}:meta", "someone's")
    assert "upgrade" in refusal(open_store, server.url)
    for prefix in ("hash", "text"):
        assert "?prefix=" in refusal(open_store, f"{server.url}?prefix={prefix}")
    assert (server.admin.dbsize(), server.admin.hlen("{hash}:meta")) == (3, 1)


def test_a_tool_creates_nothing_at_a_mistyped_prefix(redis_server, redis_url):
    before = redis_server.admin.dbsize()
    with pytest.raises(ConfigError, match="no Krites store"):
        Krites.attach(redis_url)
    assert redis_server.admin.dbsize() == before


def test_clear_touches_only_its_own_keys_and_leaves_none_behind(open_store, start_redis):
    server = start_redis()
    server.admin.set("shop:entries", "someone's")
    mine, other = (open_store(f"{server.url}?prefix={name}") for name in ("shop", "shop:entries"))
    put(other, entry("k"))
    before = set(server.admin.keys())
    put(mine, entry("k", expires_at=NOW + 1), entry("j", partition="q", curated_id="a"))
    mine.clear()
    assert set(server.admin.keys()) == before
    assert keys(other.all_entries(NOW)) == ["k"]


def test_a_warning_names_an_eviction_policy_that_loses_records(open_store, start_redis, caplog):
    open_store(start_redis("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru").url)
    assert "noeviction" in caplog.text


def test_any_node_of_a_cluster_leads_to_the_same_store(open_store, redis_cluster):
    stores = [open_store(f"{node.url}?prefix=everywhere") for node in redis_cluster]
    put(stores[0], entry("k"))
    assert [keys(store.all_entries(NOW)) for store in stores] == [["k"]] * 3
    assert sum(bool(node.admin.keys("{everywhere}*")) for node in redis_cluster) == 1
