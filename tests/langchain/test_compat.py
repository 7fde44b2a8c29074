"""Canaries for the private names in `_compat`, and what happens when one of them goes."""

import ast
import inspect
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

import krites_langchain
from krites_langchain import KritesCache, KritesRunnable, _compat
from tests.langchain.support import RIVER, Completer, Echo, Order


def test_hooked_methods_look_as_they_did(krites):
    KritesCache(krites)
    assert inspect.isgeneratorfunction(Echo().stream)
    assert inspect.isasyncgenfunction((Echo() | Echo()).astream)
    assert inspect.iscoroutinefunction(Completer().agenerate)
    assert "config" in inspect.signature(Echo().stream).parameters
    assert Echo().invoke(RIVER, model="other").text == RIVER


async def test_event_handler_is_known_to_relay_tokens():
    assert _compat.relays_tokens(_AstreamEventsCallbackHandler())


def test_declared_settings():
    assert _compat.declared_settings(FakeListChatModel(responses=["Hi"])) == {"responses": ["Hi"]}


def test_all_that_a_graph_adds_to_the_config_is_bookkeeping():
    keys = []
    graph = StateGraph(MessagesState)
    graph.add_node("look", lambda state, config: keys.extend(config["configurable"]))
    app = graph.add_edge(START, "look").compile(InMemorySaver())
    app.invoke({"messages": []}, {"configurable": {"thread_id": "a"}})
    assert [key for key in keys if not _compat.is_bookkeeping(key)] == ["thread_id"]


def test_agents_response_format_is_found(model):
    assert _compat.has_response_format(create_agent(model, response_format=Order))
    assert not _compat.has_response_format(create_agent(model))


def test_wrapper_is_one_traced_step(run, krites):
    app = KritesRunnable(RunnableLambda(str.upper), krites, version=1)
    assert (run.invoke(app, "a"), run.stream(app, "b")) == ("A", ["B"])


def test_no_other_module_uses_a_private_name():
    namedtuple_api = {"_replace", "_asdict"}
    found = []
    for path in Path(krites_langchain.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                private = node.attr.startswith("_") and not node.attr.endswith("__")
                if (
                    private
                    and node.attr not in namedtuple_api
                    and path.name not in ("_compat.py", "_cache.py")
                ):
                    found.append(f"{path.name}: {node.attr}")
    assert found == []
