"""Named users: invitations, passwords, sessions, roles and single sign-on."""

import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from krites_core import ConfigError, cli
from krites_core.web import console
from krites_core.web.access import SignOn, Tokens
from krites_core.web.sessions import Sessions
from krites_core.web.users import TooManyGuessesError
from tests.web.sample import ADMIN, PASSWORD, RESET, form_of, key, miss, notice, press

FOR_REVIEWERS = {
    *("GET /", "GET /review", "GET /review/verdicts", "GET /try", "POST /try", "GET /gaps"),
    *("GET /gaps/group", "GET /checks", "GET /checks/download", "GET /answers"),
    *("GET /answers/edit", "GET /answers/versions", "GET /answers/questions"),
    *("GET /answers/download", "POST /review/decide", "POST /review/reject", "POST /review/undo"),
}


def join(client, users, name, role):
    client.post("/welcome", data={"token": users.add(name, role), "password": PASSWORD})
    return form_of(client.get("/"))


def test_an_admin_adds_an_editor_whose_versions_bear_their_name(page, visit, address):
    page.goto("/admin")
    page.get_by_label("Name", exact=True).fill("Editor One")
    page.get_by_label("Role", exact=True).select_option("Editor")
    press(page, "Add")
    link = page.get_by_label("Send this link").input_value()
    editor = visit(address, link)
    editor.get_by_label("Choose a password").fill(PASSWORD)
    key(editor, "Enter")
    press(editor, "Sign out")
    editor.goto(link)
    expect(editor.get_by_role("heading")).to_have_text("This link no longer works")
    editor.goto("/answers/edit?id=reset")
    editor.get_by_label("Name").fill("editor one")
    editor.get_by_label("Password").fill(PASSWORD)
    key(editor, "Enter")
    editor.get_by_label("Answer", exact=True).fill("Call us.")
    press(editor, "Save")
    press(editor, "Versions")
    expect(editor.get_by_role("listitem").first).to_contain_text("by Editor One")
    page.reload()
    press(page, "Remove")
    press(page, "Go ahead")
    editor.reload()
    expect(editor.get_by_role("heading")).to_have_text("Sign in")


def test_an_admin_erases_a_customer_whose_name_matches(page, krites):
    miss(krites, "What did I order?", tenant="north")
    page.goto("/admin")
    page.get_by_label("Customer").fill("North")
    press(page, "Erase")
    expect(page.get_by_role("alert")).to_contain_text("Nothing is stored under that name")
    page.get_by_label("Customer").fill("north")
    press(page, "Erase")
    assert list(krites.traffic())
    press(page, "Go ahead")
    expect(notice(page)).to_contain_text("Erased")
    assert not list(krites.traffic())


@pytest.mark.parametrize("role", ["reviewer", "editor"])
def test_the_server_checks_the_role_on_every_route(anyone, users, role):
    form = join(anyone, users, "someone", role)
    routes = [route for screen in console.SCREENS for route in screen.router.routes]
    assert len(routes) > 35
    for route in routes:
        [method] = route.methods
        refused = anyone.request(method, route.path, data=form).status_code == 403
        allowed = f"{method} {route.path}" in FOR_REVIEWERS or (
            role == "editor" and not route.path.startswith("/admin")
        )
        assert refused != allowed, (method, route.path)
    assert anyone.get("/v1/curated").status_code == 401


def test_a_new_role_holds_at_once_and_a_new_link_ends_the_session(anyone, users):
    join(anyone, users, "someone", "admin")
    users.set_role("someone", "reviewer")
    assert anyone.get("/admin").status_code == 403
    users.reset("someone")
    assert anyone.get("/").status_code == 303
    assert users.verify("someone", PASSWORD) is None


def test_a_session_ends_after_a_week_or_with_the_admin_token(anyone, krites):
    anyone.post("/sign-in", data={"token": ADMIN})
    [token] = anyone.cookies.values()
    assert Sessions(krites.records, Tokens(ADMIN)).visitor(token)
    assert Sessions(krites.records, Tokens("another")).visitor(token) is None
    assert Sessions(krites.records, Tokens(ADMIN), lambda: 1e12).visitor(token) is None


def test_a_link_expires_and_needs_a_long_password(users, clock):
    token = users.add("someone", "editor")
    with pytest.raises(ConfigError, match="at least 10"):
        users.accept(token, "short")
    assert users.invited(token + "x") is None
    clock.advance(7 * 86_400)
    with pytest.raises(ConfigError, match="expired"):
        users.accept(token, PASSWORD)


def test_guesses_are_slowed_down_whether_or_not_the_name_exists(users, clock):
    users.accept(users.add("someone", "editor"), PASSWORD)
    for name in ("someone", "nobody"):
        assert not any(users.verify(name, "a wrong guess") for _ in range(5))
        with pytest.raises(TooManyGuessesError):
            users.verify(name, PASSWORD)
    clock.advance(15)
    assert users.verify("someone", PASSWORD).name == "someone"


def test_the_store_holds_no_password_link_or_cookie(anyone, users, store):
    token = users.add("someone", "editor")
    anyone.post("/welcome", data={"token": token, "password": PASSWORD})
    stored = b"".join(file.read_bytes() for file in store.iterdir())
    assert b"$argon2id$" in stored
    for secret in (PASSWORD, token, *anyone.cookies.values()):
        assert secret.encode() not in stored


@pytest.mark.parametrize(("proxy", "status"), [("127.0.0.0/8", 200), ("192.0.2.1", 303)])
def test_a_proxy_names_the_user_only_from_its_address(serve, krites, users, proxy, status):
    users.add("one@example.com", "editor")
    address = serve(krites, SignOn("X-User", (proxy,)))
    headers = {"X-User": "One@example.com", "X-Forwarded-For": "192.0.2.1"}
    with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as client:
        reply = client.get("/answers/edit?id=reset")
        assert reply.status_code == status
        assert client.get("/v1/curated").status_code == 401
        if status == 200:
            assert client.get("/", headers={"X-User": "other@example.com"}).status_code == 403
            assert client.post("/answers/retire?id=reset&base=1").status_code == 403
            client.post("/answers/retire?id=reset&base=1", data=form_of(reply))
            assert krites.versions(RESET.id)[0].author == "one@example.com"


@pytest.mark.parametrize("proxies", [(), ("0.0.0.0/0",), ("proxy.example",)])
def test_a_user_header_needs_the_proxys_own_address(proxies):
    with pytest.raises(ConfigError):
        SignOn("X-User", proxies)


def test_the_command_adds_lists_and_removes(users, store, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            cli.main(["users", *arguments, "--store", str(store)])
        return ended.value.code, "".join(capsys.readouterr())

    _, printed = run("add", "someone", "--role", "editor", "--url", "https://faq.example/")
    assert re.search(r"https://faq\.example/welcome\?token=\S+", printed)
    assert run("add", "SOMEONE") == (1, "krites: there is already a user called 'someone'\n")
    listed = json.loads(run("list", "--json")[1])
    assert listed == [{"name": "someone", "role": "editor", "password": False}]
    assert [run("remove", "someone")[0] for _ in range(2)] == [0, 1]
