"""Objects that could answer differently must be described differently."""

import functools
import io
import re
import sqlite3
import string
import sys
import zlib
from decimal import Decimal
from operator import methodcaller
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from anthropic import Anthropic
from langchain_core.language_models import LLM
from pydantic import PrivateAttr, SecretStr, create_model

from krites_core import Request
from krites_core.adapter import UncacheableError, describe, exactly, is_framework, model_state
from tests.adapter.holders import Bot, Language, Slotted, private


def digest(value):
    return Request.fingerprint(describe(value))


def upper(q):
    return q.upper()


def lower(q):
    return q.lower()


BUILDS = {
    "function": lambda s: {"fr": upper, "de": lower}[s],
    "lambda": lambda s: {"fr": lambda n: n > 1, "de": lambda n: n < 1}[s],
    "closure": lambda s: lambda q: q + s,
    "default": lambda s: lambda q, *, s=s: q,
    "partial": lambda s: functools.partial(print, end=s),
    "method": lambda s: Bot(s).run,
    "built-in method": lambda s: (s + "{}").format,
    "operator": lambda s: methodcaller("split", s),
    "enum": lambda s: Bot(Language[s]),
    "set": lambda s: {s, "en"},
    "key": lambda s: {(s, 1): 0},
    "slots": Slotted,
    "namespace": lambda s: SimpleNamespace(setting=s),
    "template": string.Template,
    "private attribute": private,
    "decimal": lambda s: Decimal(ord(s[0])),
    "pattern": re.compile,
    "bytes": str.encode,
    "buffer": io.StringIO,
    "array": lambda s: np.pad(np.full(16_000, ord(s[0])), 100),
    "a user's token": lambda s: Bot(SecretStr(s)),
    "nested schema": lambda s: create_model("A", b=(create_model("B", **{s: (int, 0)}), ...)),
    "endpoint": lambda s: Anthropic(api_key="dummy", base_url=f"http://127.0.0.1/{s}"),
    "AWS host": lambda s: Anthropic(
        api_key="dummy", base_url=f"https://{s}.execute-api.eu-west-1.amazonaws.com"
    ),
    "Google host": lambda s: Anthropic(api_key="dummy", base_url=f"https://{s}.googleapis.com"),
}


@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_only_objects_set_up_alike_are_described_alike(build):
    french, german, again = (digest(build(setting)) for setting in ("fr", "de", "fr"))
    assert french == again != german


def deep():
    nested = []
    for _ in range(5_000):
        nested = [nested]
    return nested


@pytest.mark.parametrize(
    "build",
    [object, deep, lambda: [0] * 100_000, lambda: np.array([object()]), zlib.compressobj],
)
def test_what_cannot_be_read_is_refused(build):
    with pytest.raises(UncacheableError):
        describe(Bot(build()))


def test_cached_function_is_not_taken_by_its_name():
    with pytest.raises(UncacheableError):
        describe(functools.cache(upper))


def test_an_input_may_hold_no_machinery():
    assert exactly(Slotted("1")) != exactly(Slotted(1))
    with pytest.raises(UncacheableError, match="Connection"):
        exactly({"db": sqlite3.connect(":memory:")})


class Custom(LLM):
    api_key: str = "first"
    timeout: int = 1
    calls: int = 0
    tokens: int = 0
    turn: int = 0
    log: list = []  # noqa: RUF012 (pydantic copies it)
    last_prompt: str = ""
    _persona: str = PrivateAttr("plain")

    @property
    def _llm_type(self):
        return "custom"

    def become(self, persona):
        self._persona = persona

    def _call(self, prompt, stop=None, **kwargs):
        self.calls += 1
        self.turn = self.turn + 1
        self.tokens += len(prompt)
        self.last_prompt = prompt
        self.log.append(prompt)
        return f"{self.calls} of {len(self.log)}"


class Remembering(Custom):
    def _call(self, prompt, stop=None, **kwargs):
        return super()._call(prompt) + self._recall()

    def _recall(self):
        return self.log[0]


def test_tallies_transport_and_credentials_are_not_state():
    model, before = Custom(api_key="second", timeout=2), digest(model_state(Custom()))
    model.invoke("My name is Ann.")
    assert digest(model_state(model)) == before
    model.become("pirate")
    assert digest(model_state(model)) != before


def test_log_that_replies_are_made_from_is_state():
    models = Remembering(), Remembering()
    for model, name in zip(models, ("Ann", "Bob"), strict=True):
        model.invoke(f"My name is {name}.")
    assert digest(model_state(models[0])) != digest(model_state(models[1]))


def test_subclass_with_the_same_attributes_is_another_model():
    class Shouting(Custom):
        def _call(self, prompt, stop=None, **kwargs):
            return super()._call(prompt).upper()

    assert digest(model_state(Shouting())) != digest(model_state(Custom()))


def test_closure_that_only_keeps_a_log_stays_the_same():
    log = []

    def step(question):
        log.append(question)
        return len(log)

    before = digest(step)
    step("Hello")
    assert digest(step) == before


def test_framework_is_known_by_its_package_wherever_that_is_installed(monkeypatch):
    monkeypatch.setattr(sys.modules[LLM.__module__], "__file__", "/var/task/llms.py")
    monkeypatch.setitem(sys.modules, "langchain_bot", ModuleType("langchain_bot"))
    assert is_framework(LLM)
    assert not is_framework(type("Bot", (), {"__module__": "langchain_bot"}))
