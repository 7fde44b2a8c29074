"""Canaries for the private names in `_compat`, and what happens when one of them goes."""

import ast
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

import krites_langchain
from krites_langchain import KritesCache, KritesRunnable, _compat
from krites_langchain._cache import cache
from tests.langchain.support import RIVER, Completer, Echo, Order, claude, origin, tenant


class Spy(InMemoryCache):
    def lookup(self, prompt, llm_string):
        self.call = _compat.model_call()

    async def alookup(self, prompt, llm_string):
        self.lookup(prompt, llm_string)


@pytest.mark.parametrize("kind", [Echo, Completer])
def test_model_call_is_found_from_a_cache(run, kind):
    spy, handlers = Spy(), [BaseCallbackHandler()]
    model = kind(cache=spy)
    run.invoke(model, RIVER, {**tenant("north"), "callbacks": handlers}, seed=1)
    (manager,) = spy.call.managers
    assert (spy.call.model, spy.call.kwargs) == (model, {"seed": 1})
    assert (manager.metadata["krites_tenant"], RIVER in spy.call.prompts[0]) == ("north", True)
    assert manager.handlers is not handlers


@pytest.mark.parametrize("streaming", [False, True])
def test_whether_a_model_sends_tokens(api, streaming):
    spy = Spy()
    claude(api, cache=spy, streaming=streaming).invoke(RIVER)
    assert _compat.would_send_tokens(spy.call, asynchronous=False) == streaming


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


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_chain_behind_a_history_is_found():
    model = Echo()
    keeper = RunnableWithMessageHistory(model, lambda session_id: InMemoryChatMessageHistory())
    assert _compat.chain_behind_history(keeper).bound is model


def test_wrapper_is_one_traced_step(run, krites):
    app = KritesRunnable(RunnableLambda(str.upper), krites, version=1)
    assert (run.invoke(app, "a"), run.stream(app, "b")) == ("A", ["B"])


def renamed():
    raise KeyError("run_manager")


@pytest.mark.parametrize("model_call", [lambda: None, renamed])
def test_model_that_can_no_longer_be_found_is_a_miss(run, krites, monkeypatch, model_call):
    chat, llm = Echo(cache=KritesCache(krites)), Completer(cache=KritesCache(krites))
    monkeypatch.setattr(cache, "model_call", model_call)
    assert [origin(run.invoke(chat, RIVER)) for _ in range(2)] == [None, None]
    assert [run.invoke(llm, RIVER) for _ in range(2)] == ["Completion 1.", "Completion 2."]


def test_no_other_module_uses_a_private_name():
    namedtuple_api = {"_replace", "_asdict"}
    found = []
    for path in Path(krites_langchain.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                private = node.attr.startswith("_") and not node.attr.endswith("__")
                if private and node.attr not in namedtuple_api and path.name != "_compat.py":
                    found.append(f"{path.name}: {node.attr}")
    assert found == []
