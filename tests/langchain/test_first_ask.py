"""The first asker gets the judge's verdict, by a race or by waiting."""

import threading

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from krites_core import Curated, Policy
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.langchain.support import CURATED, FAQ, PATIENCE, Shelf, origin, rag, total
from tests.loopback import Hang, reply, tool_use
from tests.support import approve_nearest, reject

THREAD = {"configurable": {"thread_id": "a"}}


@pytest.fixture
def policy():
    return Policy(first_ask="race", judge_calls_per_second=None)


@pytest.fixture
def krites(make, policy):
    return make(curated=[Curated(FAQ, CURATED, "lock")], policy=policy)


@pytest.fixture
def question(embedder):
    return embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8)


@pytest.fixture
def slow_model(api, judge):
    """The judge approves once the model has been asked, and the model answers when released."""
    hang = Hang(reply(tool_use("refund", {})))
    api.script(hang)
    judge.decide = lambda case: hang.reached.wait(PATIENCE) and approve_nearest(case)
    return hang


def with_middleware(krites, model, tools):
    middleware = [KritesMiddleware(krites)]
    agent = create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    return agent, agent


def with_wrapper(krites, model, tools):
    agent = create_agent(model, tools, checkpointer=InMemorySaver())
    return KritesRunnable(agent, krites, version=1), agent


def refund_tool(act):
    @tool
    def refund() -> str:
        """Refund the order."""
        act()
        return "Refunded."

    return refund


def let_the_loser_end(hang):
    hang.release()
    for thread in threading.enumerate():
        if thread.name == "krites-race":
            thread.join(PATIENCE)


@pytest.mark.parametrize("streams", [False, True])
def test_approval_beats_a_slow_chain(run, krites, model, question, slow_model, streams):
    app = KritesRunnable(rag(model, Shelf()), krites, version=1)
    output = total(run.stream(app, question)) if streams else run.invoke(app, question)
    assert output == {"context": [], "question": question, "answer": CURATED}
    stats = krites.stats()
    assert (stats.hits, stats.misses) == ({"promoted": 1}, 0)


@pytest.mark.parametrize("build", [with_middleware, with_wrapper])
@pytest.mark.parametrize("streams", [False, True])
def test_agent_that_loses_runs_no_tool_and_leaves_only_the_hit_in_its_thread(
    run, krites, model, question, slow_model, build, streams
):
    refunds = []
    app, agent = build(krites, model, [refund_tool(lambda: refunds.append(1))])
    if streams:
        tokens = run.stream(app, {"messages": [question]}, THREAD, stream_mode="messages")
        assert [message.text for message, _ in tokens if message.text] == [CURATED]
    else:
        assert run.invoke(app, {"messages": [question]}, THREAD)["messages"][-1].text == CURATED
    let_the_loser_end(slow_model)
    state = agent.get_state(THREAD)
    assert [message.text for message in state.values["messages"]] == [question, CURATED]
    assert (refunds, state.next) == ([], ())


@pytest.mark.parametrize("build", [with_middleware, with_wrapper])
def test_run_that_has_started_a_tool_is_left_to_finish(
    run, krites, api, model, judge, question, build
):
    judge.hold()
    api.script(reply(tool_use("refund", {})), "Done.")
    app, agent = build(krites, model, [refund_tool(lambda: (judge.resume(), krites.drain(20)))])
    assert run.invoke(app, {"messages": [question]}, THREAD)["messages"][-1].text == "Done."
    assert len(agent.get_state(THREAD).values["messages"]) == 4


@pytest.mark.parametrize("build", [with_middleware, with_wrapper])
@pytest.mark.parametrize("verdict", ["late", "rejection"])
def test_model_that_wins_is_saved_to_its_thread(
    run, krites, model, judge, question, build, verdict
):
    judge.decide = reject
    if verdict == "late":
        judge.hold()
    app, agent = build(krites, model, [])
    run.invoke(app, {"messages": [question]}, THREAD)
    texts = [message.text for message in agent.get_state(THREAD).values["messages"]]
    assert texts == [question, "Answer number 1."]


def test_token_that_the_app_has_heard_ends_the_race(run, krites, api, model, judge, question):
    class Listener(BaseCallbackHandler):
        def on_llm_new_token(self, token, **run):
            if token:
                judge.resume()
                krites.drain(20)

    judge.hold()
    model.streaming = True
    app = KritesRunnable(model, krites, version=1)
    assert run.invoke(app, question, {"callbacks": [Listener()]}).text == "Answer number 1."
    assert origin(run.invoke(app, question)) == "promoted"


def test_output_of_unknown_shape_does_not_race(krites, question):
    app = KritesRunnable(RunnableLambda(lambda _: krites.drain(20) and "Mine."), krites, version=1)
    assert [app.invoke(question) for _ in range(2)] == ["Mine.", CURATED]


@pytest.mark.parametrize("policy", [Policy(first_ask="wait", wait_seconds=PATIENCE)])
def test_waiting_saves_the_model_call(run, krites, api, model, question, policy):
    model.cache = KritesCache(krites)
    assert (run.invoke(model, question).text, api.requests) == (CURATED, [])


@pytest.mark.parametrize("policy", [Policy(first_ask="wait", wait_seconds=0.01)])
def test_cache_beneath_the_middleware_does_not_wait_again(
    krites, model, judge, question, policy, monkeypatch
):
    obstacles, begin = [], krites.begin
    monkeypatch.setattr(
        krites,
        "begin",
        lambda request, **k: obstacles.append(request.obstacle) or begin(request, **k),
    )
    judge.hold()
    model.cache = KritesCache(krites)
    with_middleware(krites, model, [])[0].invoke({"messages": [question]}, THREAD)
    assert obstacles == [None, "tools"]
