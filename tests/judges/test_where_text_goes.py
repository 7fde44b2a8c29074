"""With default settings, users' text goes nowhere that the app was not already sending it."""

import json
import socket

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware

from krites_core import Curated
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.providers.clients import LANGCHAIN
from tests.providers.standins import StandIn

LOCK = Curated("How do I lock my card?", "Switch on Lock.", "lock")
ASKED = "How do I freeze my card? I am anna@example.com"
REDACTED = "How do I freeze my card? I am [REDACTED_EMAIL]"


@pytest.fixture
def krites(api, make, embedder, monkeypatch):
    def claude(body):
        verdict = {"match": None, "stands_alone": False, "reason": ""}
        return json.dumps(verdict) if "output_config" in body else "Ask support."

    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    api.default = claude
    for text in (ASKED, REDACTED):
        embedder.place(text, near=LOCK.question, cosine=0.8)
    return make(judge="auto", curated=[LOCK])


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_an_app_with_a_model_elsewhere_connects_to_nothing_else(krites, monkeypatch, provider):
    ports, connect = set(), socket.socket.connect

    def noting(self, address):
        ports.add(address[1])
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", noting)
    with StandIn() as own:
        LANGCHAIN[provider](own.url, cache=KritesCache(krites)).invoke(ASKED)
        assert krites.drain(30)
    assert ports == {int(own.url.rpartition(":")[2])}
    assert [case.question for case in krites.waiting()] == [ASKED]


@pytest.mark.parametrize("how", ["cache", "wrapper", "middleware first", "middleware last"])
def test_what_the_app_redacts_does_not_reach_claude_as_the_judge(api, krites, how):
    model = LANGCHAIN["anthropic"](api.url, cache=KritesCache(krites) if how == "cache" else None)
    middleware = [PIIMiddleware("email")]
    if how.startswith("middleware"):
        middleware.insert(how == "middleware last", KritesMiddleware(krites))
    agent = create_agent(model, [], middleware=middleware)
    if how == "wrapper":
        agent = KritesRunnable(agent, krites, version="1")
    agent.invoke({"messages": [{"role": "user", "content": ASKED}]})
    assert krites.drain(30)
    assert "anna@" not in str(api.requests)
    assert [REDACTED in str(each) for each in api.requests if "output_config" in each] == [True]
