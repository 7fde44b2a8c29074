import re

import pytest

from krites_core import Curated

ADMIN, API = "admin-token-of-the-tests", "api-token-of-the-tests"
PASSWORD = "three unrelated words"
RESET = Curated("How do I reset my password?", "Use the link.", "reset")
LOCK = Curated("How do I lock my card?", "Switch on Lock.", "cards/lock")
MARKUP = """</textarea>"><script>alert(1)</script><img src=x onerror=alert(2)> {{ 7 * 7 }}"""

on_every_store = pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"], indirect=True)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def press(page, name):
    """Press a button or follow a link, and wait for the next page."""
    control = page.get_by_role("button", name=name, exact=True)
    with page.expect_navigation():
        control.or_(page.get_by_role("link", name=name, exact=True)).first.click()


def key(page, name):
    with page.expect_navigation():
        page.keyboard.press(name)


def name_audience(page, key, value):
    page.locator(".audience details:not([open]) summary").click()
    page.get_by_label("Customers whose").fill(key)
    page.get_by_label("is", exact=True).first.fill(value)


def notice(page):
    return page.locator(".toast")


def miss(krites, question, times=1, answer="A draft.", **keys):
    for _ in range(times):
        if krites.lookup(question, **keys) is None:
            krites.update(question, answer, **keys)


def form_of(reply):
    return {"form_token": re.search(r'name="form_token" value="(.+?)"', reply.text)[1]}
