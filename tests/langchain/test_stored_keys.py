"""Scopes as commit bfc9880 made them, so that what it stored is still found."""

import pytest
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from krites_core import Hit
from krites_langchain import KritesCache

CONVERSATION = [
    SystemMessage("s"),
    HumanMessage("a"),
    AIMessage("", tool_calls=[{"name": "x", "args": {}, "id": "9"}]),
    ToolMessage("r", tool_call_id="9"),
    AIMessage("b"),
    HumanMessage("q"),
]


@pytest.mark.parametrize(
    ("kind", "asked", "scope"),
    [
        (FakeListChatModel, "q", "b28d4a2c454120592c124d1b9d289f9b"),
        (FakeListChatModel, CONVERSATION, "ffb37a941f8eda8903d4846a25cfbc0a"),
        (FakeListLLM, "q", "bf906025bd81492416ee9cc9fc59c81c"),
    ],
)
def test_model_that_declares_its_settings_keeps_its_scope(krites, monkeypatch, kind, asked, scope):
    monkeypatch.setattr(krites, "begin", lambda request, **_: Hit(request.scope, "curated", 1.0))
    reply = kind(responses=["a"], cache=KritesCache(krites)).invoke(asked)
    assert getattr(reply, "text", reply) == scope
