"""Agents and graphs: the middleware, and `KritesRunnable` around a compiled graph."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from krites_langchain import KritesMiddleware, KritesRunnable
from tests.langchain.support import (
    CURATED,
    FAQ,
    RIVER,
    RIVER_AGAIN,
    Order,
    Shelf,
    origin,
    stock_tool,
)
from tests.loopback import reply, tool_use

STOCK = "Is K7 in stock?"
REPLAY = {"version": 1, "reuse_generated": True, "curated_for": "all"}


def says(text):
    return {"messages": [{"role": "user", "content": text}]}


def thread(name):
    return {"configurable": {"thread_id": name}}


def texts(state):
    return [message.text for message in state["messages"]]


@dataclass
class User:
    company: str


def with_middleware(krites, model, tools=(), *, reuse=False, **agent):
    middleware = KritesMiddleware(krites, curated_for="all", reuse_generated=reuse)
    return create_agent(model, list(tools), middleware=[middleware], **agent)


def with_wrapper(krites, model, tools=(), *, reuse=False, **agent):
    graph = create_agent(model, list(tools), **agent)
    replay = {"reuse_generated": reuse, "replay_tools": reuse}
    return KritesRunnable(graph, krites, version=1, curated_for="all", **replay)


@pytest.fixture(params=[with_middleware, with_wrapper])
def agent(request, krites, model):
    return lambda *args, **options: request.param(krites, model, *args, **options)


@pytest.fixture
def checks_stock(api):
    def answer(body):
        asked = len(body["messages"]) == 1
        return reply(tool_use("stock", {"sku": "K7"})) if asked else "Four left."

    api.default = answer


def test_curated_answer_comes_before_any_tool(run, agent, api, checks_stock):
    looked_up = []
    state = run.invoke(agent([stock_tool(looked_up)], system_prompt="You run a shop."), says(FAQ))
    assert texts(state) == [FAQ, CURATED]
    assert origin(state["messages"][-1]) == "curated"
    assert (looked_up, api.requests) == ([], [])


@pytest.mark.parametrize(("reuse", "runs"), [(False, 2), (True, 1)])
def test_side_effects_are_skipped_only_when_asked(run, agent, checks_stock, reuse, runs):
    looked_up = []
    app = agent([stock_tool(looked_up)], reuse=reuse)
    assert [texts(run.invoke(app, says(STOCK)))[-1] for _ in range(2)] == ["Four left."] * 2
    assert looked_up == ["K7"] * runs


def test_wrapper_runs_tools_each_time_by_default(run, krites, model, checks_stock):
    looked_up = []
    graph = create_agent(model, [stock_tool(looked_up)])
    run.invoke(KritesRunnable(graph, krites, **REPLAY, replay_tools=True), says(STOCK))
    app = KritesRunnable(graph, krites, **REPLAY)
    assert [texts(run.invoke(app, says(STOCK)))[-1] for _ in range(3)] == ["Four left."] * 3
    assert len(looked_up) == 4


def test_run_that_used_tools_is_reused_for_exact_repeats_only(agent, checks_stock, embedder):
    looked_up = []
    app = agent([stock_tool(looked_up)], reuse=True)
    for question in (RIVER, embedder.place(RIVER_AGAIN, near=RIVER, cosine=0.999)):
        app.invoke(says(question))
    assert len(looked_up) == 2


def test_run_in_which_a_tool_failed_is_not_reused(agent, api):
    api.script(reply(tool_use("stock", {"wrong": 1})), "The stock system is down.")
    app = agent([stock_tool([])], reuse=True)
    assert [texts(app.invoke(says(STOCK)))[-1] for _ in range(2)][-1] == "Answer number 3."


def test_hit_joins_the_thread_and_later_turns_reach_the_model(run, agent, api):
    app = agent(checkpointer=InMemorySaver(), reuse=True)
    assert texts(run.invoke(app, says(FAQ), thread("a"))) == [FAQ, CURATED]
    assert texts(run.invoke(app, says(FAQ), thread("a"))) == [FAQ, CURATED, FAQ, "Answer number 1."]
    assert len(api.requests[0]["messages"]) == 3
    for name in "bc":
        assert texts(run.invoke(app, says(RIVER), thread(name))) == [RIVER, "Answer number 2."]
    assert texts(run.invoke(app, says(RIVER), thread("a")))[-1] == "Answer number 3."


def test_agent_with_a_response_format_gets_no_prose(agent, api):
    api.default = lambda _: reply(tool_use("Order", {"item": "tea", "qty": 2}))
    app = agent(response_format=ToolStrategy(Order), reuse=True)
    for _ in range(2):
        assert app.invoke(says(FAQ))["structured_response"] == Order(item="tea", qty=2)


@pytest.mark.parametrize("question", [FAQ, RIVER])
def test_hit_shows_in_every_stream_mode(run, agent, api, question):
    app = agent(reuse=True)
    tokens = run.stream(app, says(question), stream_mode="messages")
    answer = "".join(message.text for message, _ in tokens)
    ((message, metadata),) = run.stream(app, says(question), stream_mode="messages")
    assert (message.text, metadata["langgraph_node"]) == (answer, "model")
    assert [texts(update["model"]) for update in run.stream(app, says(question))] == [[answer]]
    assert texts(run.stream(app, says(question), stream_mode="values")[-1]) == [question, answer]
    assert len(api.requests) == (question == RIVER)


def test_runtime_context_and_system_prompt_are_exact(agent):
    def ask(company, prompt):
        app = agent(context_schema=User, system_prompt=prompt, reuse=True)
        return origin(app.invoke(says(RIVER), context=User(company))["messages"][-1])

    asks = [
        ("north", "Be brief."),
        ("south", "Be brief."),
        ("north", "Be long."),
        ("north", "Be brief."),
    ]
    assert [ask(*each) for each in asks] == [None, None, None, "generated"]


def test_middleware_needs_the_system_prompt_accepted(krites, model, warned):
    app = create_agent(model, system_prompt="Translate.", middleware=[KritesMiddleware(krites)])
    assert texts(app.invoke(says(FAQ)))[-1] == "Answer number 1."
    assert ["curated_for" in message for message in warned()] == [True]


def test_middleware_passes_the_runtime_tenant_on_to_the_llm_cache(run, model, installed):
    middleware = KritesMiddleware(tenant=lambda user: user.company)
    app = create_agent(model, middleware=[middleware], context_schema=User)
    users = [User("north"), User("south"), User("north"), None, None]
    origins = [origin(run.invoke(app, says(RIVER), context=user)["messages"][-1]) for user in users]
    assert origins == [None, None, "generated", None, None]


def test_llm_cache_alone_replays_model_steps_and_still_runs_tools(
    api, model, installed, checks_stock
):
    looked_up = []
    app = create_agent(model, [stock_tool(looked_up)])
    assert [texts(app.invoke(says(STOCK)))[-1] for _ in range(2)] == ["Four left."] * 2
    assert (len(looked_up), len(api.requests)) == (2, 2)


class Search(TypedDict):
    question: str
    context: list[Document]
    answer: str | None
    trail: Annotated[list[str], operator.add]


def search_graph(model, shelf, *, ask_first=False, **compiled):
    def retrieve(state):
        return {"context": shelf.invoke(state["question"]), "trail": ["retrieved"]}

    def generate(state):
        if ask_first:
            interrupt("Go on?")
        return {"answer": model.invoke(state["question"]).text}

    graph = StateGraph(Search).add_sequence([retrieve, generate])
    return graph.add_edge(START, "retrieve").add_edge("generate", END).compile(**compiled)


def test_graph_with_its_own_state_keeps_its_shape(run, krites, model):
    shelf = Shelf()
    app = KritesRunnable(search_graph(model, shelf), krites, **REPLAY)
    curated = {"question": FAQ, "context": [], "answer": CURATED, "trail": []}
    assert (
        run.invoke(app, {"question": FAQ})
        == run.invoke(app, {"question": FAQ, "answer": ""})
        == curated
    )
    assert [next(iter(update)) for update in run.stream(app, {"question": RIVER})] == [
        "retrieve",
        "generate",
    ]
    (update,) = run.stream(app, {"question": RIVER})
    assert update["generate"]["answer"] == "Answer number 1."
    hit = run.invoke(app, {"question": RIVER})
    assert (hit["trail"], hit["context"][0].id, shelf.searches) == (["retrieved"], "p1", 1)


def test_reducer_is_not_applied_twice_to_the_input(krites, model):
    app = KritesRunnable(search_graph(model, Shelf()), krites, **REPLAY)
    for _ in range(2):
        assert app.invoke({"question": RIVER, "trail": ["asked"]})["trail"] == [
            "asked",
            "retrieved",
        ]


@pytest.mark.parametrize(
    ("options", "resume"),
    [({"ask_first": True}, Command(resume="yes")), ({"interrupt_before": ["generate"]}, None)],
)
def test_interrupted_run_is_not_stored_and_can_be_resumed(run, krites, model, options, resume):
    shelf = Shelf()
    app = KritesRunnable(
        search_graph(model, shelf, checkpointer=InMemorySaver(), **options), krites, **REPLAY
    )
    for name in "ab":
        assert "answer" not in run.invoke(app, {"question": RIVER}, thread(name))
        assert run.invoke(app, resume, thread(name))["answer"]
    assert shelf.searches == 2


def test_thread_hidden_inside_a_chain_is_never_answered_for(krites, model, warned):
    graph = create_agent(model, checkpointer=InMemorySaver()).with_config(thread("a"))
    app = KritesRunnable(says | graph | texts, krites, version=1)
    assert [len(app.invoke(FAQ)) for _ in range(2)] == [2, 4]
    assert "history" in warned()[0]


def test_wrapper_works_as_a_step_of_a_checkpointed_graph(krites, api, model):
    cached = KritesRunnable(model, krites, version=1)
    graph = StateGraph(MessagesState)
    graph.add_node("chat", lambda state: {"messages": [cached.invoke(state["messages"])]})
    app = graph.add_edge(START, "chat").compile(InMemorySaver())
    for name in "ab":
        tokens = app.stream(
            {"messages": [HumanMessage(RIVER)]}, thread(name), stream_mode="messages"
        )
        assert "".join(message.text for message, _ in tokens) == "Answer number 1."
