"""Reaching a server: addresses, passwords, TLS, prefixes, schemas and servers that will not do."""

import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from krites_core.errors import ConfigError, UnavailableError
from krites_core.storage.contract import Record, RecordKey
from tests.redis_server import free_port

NOTE = Record(RecordKey("note", "a"), "1")
SECRET = "CANARY-4417"
DEPLOYMENT = Path(__file__).parents[2] / "docs" / "deployment.md"


def refusal(connect, url, kind=ConfigError):
    with pytest.raises(kind) as caught:
        connect(url)
    assert "CANARY" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("redis://", "host"),
        ("redis+sentinel://127.0.0.1:1", "Sentinel"),
        (f"postgresql://app:{SECRET}/x@127.0.0.1:1/db", "percent-encode"),
        (f"postgresql://app:x@{SECRET}@127.0.0.1:1/db", "percent-encode"),
        (f"postgresql://app:{SECRET}%zz@127.0.0.1:1/db", "percent-encode"),
        (f"postgresql://127.0.0.1:1/db?{SECRET}=1", "libpq"),
        ('postgresql://127.0.0.1:1/db?schema=a"b', "letters, digits"),
        ("postgresql://127.0.0.1:1/db?schema=pg_cache", "not start with pg_"),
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
def test_a_bad_address_is_refused_without_being_quoted(connect, url, fix):
    assert fix in refusal(connect, url)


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
        f"postgresql:/app:{SECRET}@127.0.0.1/db",
        f"host=127.0.0.1 password={SECRET}",
    ],
    ids=range(10),
)
def test_a_mistyped_address_is_neither_shown_nor_made_a_folder(
    connect, address, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert "redis://" in refusal(connect, address)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["redis", "redis-copy", "me@home", "./db:1", "at/12:30"])
def test_a_folder_may_have_a_name_like_an_address(connect, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    connect(name)
    assert (tmp_path / name).is_dir()


def test_a_missing_client_names_its_extra(connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    assert "krites-cache[redis]" in refusal(connect, "redis://127.0.0.1:1", ImportError)


def test_a_server_that_is_down_is_unavailable_rather_than_misconfigured(connect, start_redis):
    server = start_redis()
    server.kill()
    url = f"redis://:{SECRET}@127.0.0.1:{server.port}"
    assert str(server.port) in refusal(connect, url, UnavailableError)


def test_a_password_is_needed_and_never_shown(connect, start_redis, make, caplog):
    server = start_redis("--requirepass", f"{SECRET}/@#")
    place = f"127.0.0.1:{server.port}"
    for url in (server.url, f"redis://:{SECRET}@{place}"):
        assert "password" in refusal(connect, url)
    events = []
    krites = make(f"redis://:{SECRET}%2F%40%23@{place}/3", on_event=events.append)
    krites.update("Open?", "Yes.")
    assert krites.lookup("Open?").answer == "Yes."
    server.kill()
    assert krites.lookup("Open?") is None
    assert place in caplog.text
    assert "CANARY" not in f"{caplog.text} {events} {krites!r} {krites.stats()}"


def test_a_user_needs_only_the_store_s_keys_and_no_dangerous_command(connect, start_redis, caplog):
    server = start_redis("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
    [documented] = re.findall(r"ACL user needs `(.+?)`", DEPLOYMENT.read_text())
    rules = ("on", f">{SECRET}", *documented.replace("prefix", "shop").split())
    server.admin.execute_command("ACL", "SETUSER", "app", *rules)
    url = f"redis://app:{SECRET}@127.0.0.1:{server.port}"
    store = connect(f"{url}?prefix=shop")
    store.commit([NOTE])
    store.skip(9)
    store.trim(1)
    assert "may evict" in caplog.text
    assert "denies this user" in refusal(connect, url)
    server.admin.execute_command("ACL", "SETUSER", "app", "-info")
    connect(f"{url}?prefix=shop")
    assert "add +info" in caplog.text


def test_tls_checks_the_server_and_can_present_a_certificate(connect, start_redis, tmp_path):
    cert, key, port = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem"), free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 2"
    names = ("-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key)
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    files = ("--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
    start_redis("--tls-port", str(port), *files)
    mine = f"{port}?ssl_certfile={cert}&ssl_keyfile={key}"
    assert "ssl_ca_certs" in refusal(connect, f"rediss://127.0.0.1:{mine}")
    assert "not trusted" in refusal(connect, f"rediss://localhost:{mine}&ssl_ca_certs={cert}")
    store = connect(f"rediss://127.0.0.1:{mine}&ssl_ca_certs={cert}")
    assert store.commit([NOTE])


def test_a_server_that_lacks_a_command_is_refused_as_too_old(connect, start_redis):
    server = start_redis("--rename-command", "HELLO", "")
    assert "Redis 7" in refusal(connect, server.url)
    assert server.admin.dbsize() == 0


def test_a_database_that_is_not_there_is_refused(connect, redis_server, redis_cluster):
    for server in (redis_server, redis_cluster[0]):
        assert "no database 99" in refusal(connect, f"{server.url}/99")


def test_a_newer_format_or_a_stranger_s_key_is_left_alone(connect, start_redis):
    server = start_redis()
    server.admin.hset("{krites}:meta", mapping={"id": "x", "format": 99})
    server.admin.hset("{hash}:meta", "owner", "someone")
    server.admin.set("{text}:meta", "someone's")
    assert "upgrade" in refusal(connect, server.url)
    for prefix in ("hash", "text"):
        assert "?prefix=" in refusal(connect, f"{server.url}?prefix={prefix}")
    assert (server.admin.dbsize(), server.admin.hlen("{hash}:meta")) == (3, 1)


def test_any_node_of_a_cluster_leads_to_the_same_store(connect, redis_cluster):
    stores = [connect(f"{node.url}?prefix=everywhere") for node in redis_cluster]
    stores[0].commit([NOTE])
    assert [store.count("note") for store in stores] == [1] * 3
    assert sum(bool(node.admin.keys("{everywhere}*")) for node in redis_cluster) == 1


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_a_server_that_a_kill_would_empty_gets_a_warning(connect, start_redis, caplog, appendonly):
    connect(start_redis("--appendonly", appendonly).url)
    assert ("appendonly yes" in caplog.text) == (appendonly == "no")


def test_a_sentinel_is_named(connect, redis_installed, tmp_path):
    port = free_port()
    (tmp_path / "sentinel.conf").write_text(f"bind 127.0.0.1\nport {port}\n")
    command = ["redis-server", "sentinel.conf", "--sentinel"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as sentinel:
        try:
            assert any("Sentinel ID" in line for line in sentinel.stdout)
            assert "Sentinel" in refusal(connect, f"redis://127.0.0.1:{port}")
        finally:
            sentinel.kill()


def test_the_script_touches_only_the_keys_that_it_declares(connect, start_redis):
    server = start_redis()
    declared = [
        f"~{{krites}}:{name}" for name in ("meta", "records", "index", "commits", "counters")
    ]
    server.admin.execute_command("ACL", "SETUSER", "app", "on", ">x", "+@all", *declared)
    store = connect(f"redis://app:x@127.0.0.1:{server.port}")
    store.commit([NOTE._replace(tags=("t",), expires_at=1)])
    store.add({"n": 1}, {NOTE.key: 1})
    assert store.scan("note", tag="t")[0].uses == server.admin.dbsize() - 4 == 1


def test_postgres_needs_only_a_schema_of_its_own_and_never_shows_the_password(
    connect, start_postgres
):
    server = start_postgres()
    server.sql(f"CREATE USER app PASSWORD '{SECRET}/@'; CREATE SCHEMA given AUTHORIZATION app")
    server.sql("CREATE SCHEMA theirs; CREATE TABLE theirs.head (hat TEXT)")
    server.sql("CREATE TABLE theirs.commits (sha TEXT); CREATE TABLE theirs.authors (name TEXT)")
    server.sql("ALTER USER app SET default_transaction_isolation = serializable")
    rules = server.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host all app 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    server.kill()
    server.start()
    url = server.url.replace("admin", f"app:{SECRET}%2F%40")
    assert "password" in refusal(connect, url.replace("%40", ""))
    assert "does not exist" in refusal(connect, f"{url}2")
    assert "denies this user" in refusal(connect, url)
    assert "?schema=" in refusal(connect, f"{server.url}?schema=theirs")
    assert connect(f"{url.replace('://', '+asyncpg://')}?sslmode=disable&schema=given").commit()
    server.sql("UPDATE given.head SET format = 99")
    assert "upgrade" in refusal(connect, f"{url}?schema=given")
    server.kill()
    assert str(server.port) in refusal(connect, url, UnavailableError)


def test_postgres_works_in_a_database_with_no_encoding(connect, postgres_server):
    postgres_server.sql("CREATE DATABASE raw ENCODING 'SQL_ASCII' TEMPLATE template0")
    backend = connect(postgres_server.url.removesuffix("postgres") + "raw")
    backend.commit([NOTE])
    assert backend.read([NOTE.key]).records[NOTE.key].body == NOTE.body


def test_postgres_is_left_alone_while_a_dump_is_restored(connect, postgres_server, postgres_url):
    backend, table = connect(postgres_url), f"{postgres_url.partition('=')[2]}.records"
    postgres_server.sql(f"ALTER TABLE {table} DROP CONSTRAINT records_pkey")
    for call in (backend.read, lambda: backend.commit([NOTE]), backend.open):
        with pytest.raises(UnavailableError):
            call()
    postgres_server.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
    assert backend.open()
    assert backend.count("note") == 0
