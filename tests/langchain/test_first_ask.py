"""The first asker gets the judge's verdict, and the app notices nothing else."""

import threading

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from krites_core import Curated, JudgeError, Policy
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.langchain.support import CURATED, FAQ, PATIENCE, Completer, Shelf, origin, rag, total
from tests.loopback import Hang, reply, tool_use
from tests.support import approve_nearest, reject

THREAD = {"configurable": {"thread_id": "a"}}


@pytest.fixture
def policy():
    return Policy(judge_calls_per_second=None)


@pytest.fixture
def question(embedder):
    return embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8)


@pytest.fixture
def let_judge_finish(krites, judge):
    """The judge is held until this is called."""
    judge.hold()
    return lambda *_: (judge.resume(), krites.drain(PATIENCE))


@pytest.fixture
def slow_model(api, let_judge_finish):
    """The verdict comes after the model was asked, and before it replies."""
    return lambda answer="Mine.": api.script(lambda _: let_judge_finish() and answer)


def with_cache(krites, model, tools):
    model.cache = KritesCache(krites)
    agent = create_agent(model, tools, checkpointer=InMemorySaver())
    return agent, agent


def with_middleware(krites, model, tools):
    middleware = [KritesMiddleware(krites)]
    agent = create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    return agent, agent


def with_wrapper(krites, model, tools, **options):
    agent = create_agent(model, tools, checkpointer=InMemorySaver())
    return KritesRunnable(agent, krites, version=1, **options), agent


def with_replay(krites, model, tools):
    return with_wrapper(krites, model, tools, reuse_generated=True, curated_for="all")


AGENTS = [with_cache, with_middleware, with_wrapper, with_replay]


def refund_tool(act):
    @tool
    def refund() -> str:
        """Refund the order."""
        act()
        return "Refunded."

    return refund


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("streams", [False, True])
def test_approval_beats_a_chains_model(run, krites, model, question, slow_model, streams, reuse):
    slow_model()
    chain = rag(model, Shelf())
    app = KritesRunnable(chain, krites, version=1, curated_for="all", reuse_generated=reuse)
    output = total(run.stream(app, question)) if streams else run.invoke(app, question)
    assert output["answer"] == CURATED
    stats = krites.stats()
    assert (stats.hits, stats.misses, stats.races) == ({"promoted": 1}, 0, {"won": 1})
    assert run.invoke(app, question) == {"context": [], "question": question, "answer": CURATED}


@pytest.mark.parametrize("build", AGENTS)
@pytest.mark.parametrize("streams", [False, True])
def test_agent_that_loses_runs_no_tool_and_leaves_only_the_hit_in_its_thread(
    run, krites, model, judge, question, slow_model, build, streams
):
    refunds = []
    slow_model(reply(tool_use("refund", {})))
    app, agent = build(krites, model, [refund_tool(lambda: refunds.append(1))])
    if streams:
        tokens = run.stream(app, {"messages": [question]}, THREAD, stream_mode="messages")
        assert [message.text for message, _ in tokens if message.content] == [CURATED]
    else:
        assert run.invoke(app, {"messages": [question]}, THREAD)["messages"][-1].text == CURATED
    state = agent.get_state(THREAD)
    assert [message.text for message in state.values["messages"]] == [question, CURATED]
    assert (refunds, state.next) == ([], ())
    assert judge.cases[0].tools == (("refund", "Refund the order."),)


@pytest.mark.parametrize("build", AGENTS)
def test_run_that_has_started_a_tool_is_left_to_finish(
    run, krites, api, model, question, let_judge_finish, build
):
    api.script(reply(tool_use("refund", {})), "Done.")
    app, agent = build(krites, model, [refund_tool(let_judge_finish)])
    assert run.invoke(app, {"messages": [question]}, THREAD)["messages"][-1].text == "Done."
    assert len(agent.get_state(THREAD).values["messages"]) == 4
    assert krites.stats().races == {"lost": 1}


def test_won_race_and_an_agents_later_steps_warn_of_nothing(
    installed, krites, api, model, slow_model, warned
):
    slow_model()
    assert model.invoke([("system", "Be kind."), ("human", FAQ)]).text == CURATED
    call = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "1"}])
    model.invoke([FAQ, call, ToolMessage("Refunded.", tool_call_id="1")])
    assert (warned(), krites.stats().withheld) == ([], {})


def test_reply_after_a_tool_in_a_chain_is_not_replaced(installed, api, model, question, slow_model):
    slow_model()
    chain = RunnableLambda(lambda text: refund_tool(list).invoke({}) and text) | model
    assert chain.invoke(question).text == "Mine."


def test_rejection_leaves_the_models_answer(installed, krites, model, judge, question, slow_model):
    judge.decide = reject
    slow_model()
    assert [model.invoke(question).text for _ in range(2)] == ["Mine."] * 2
    assert krites.stats().races == {"refused": 1}


def test_judge_that_fails_in_time_has_not_refused(
    installed, krites, api, model, judge, question, monkeypatch
):
    def fail(case):
        raise JudgeError("the key is wrong", permanent=True)

    def after_the_failure(_):
        judge.resume()
        races[0].result(PATIENCE)
        return "Mine."

    races, race = [], krites.race
    monkeypatch.setattr(krites, "race", lambda request: races.append(race(request)) or races[-1])
    judge.decide = fail
    judge.hold()
    api.script(after_the_failure)
    assert model.invoke(question).text == "Mine."
    assert krites.stats().races == {"skipped": 1}


def test_race_that_the_judge_has_no_room_for_is_counted(make, model, question, tmp_path):
    policy = Policy(judge_calls_per_day=0)
    krites = make(tmp_path / "spent", curated=[Curated(FAQ, CURATED)], policy=policy)
    model.cache = KritesCache(krites)
    assert (origin(model.invoke(question)), krites.stats().races) == (None, {"skipped": 1})


def test_sync_call_stays_on_its_thread_and_its_cost_is_counted(
    installed, krites, model, question, slow_model
):
    class Threads(UsageMetadataCallbackHandler):
        def on_llm_end(self, *args, **kwargs):
            self.thread = threading.get_ident()
            super().on_llm_end(*args, **kwargs)

    slow_model()
    assert model.invoke(question, {"callbacks": [heard := Threads()]}).text == CURATED
    assert heard.thread == threading.get_ident()
    assert sum(each["total_tokens"] for each in heard.usage_metadata.values()) == 70
    assert [each.calls for each in krites.stats().tokens["generated"].values()] == [1]


@pytest.mark.parametrize("streams", [False, True])
async def test_async_call_is_cancelled_and_no_handler_hears_an_error(
    installed, api, model, judge, question, streams
):
    class Errors(BaseCallbackHandler):
        def on_llm_error(self, error, **run):
            errors.append(error)

    errors, config = [], {"callbacks": [Errors()]}
    api.script(hang := Hang())
    judge.decide = lambda case: hang.reached.wait(PATIENCE) and approve_nearest(case)
    if streams:
        answer = total([chunk async for chunk in model.astream(question, config)])
    else:
        answer = await model.ainvoke(question, config)
    assert (answer.text, errors) == (CURATED, [])


def test_completion_llm_races_too(run, installed, question, let_judge_finish):
    llm = Completer(before=let_judge_finish)
    assert run.invoke(llm, question) == CURATED


def test_entry_edited_while_the_model_answers_is_not_served_as_it_was(
    installed, krites, api, model, question, let_judge_finish
):
    api.script(lambda _: (let_judge_finish(), krites.retire("lock"), "Mine.")[-1])
    assert model.invoke(question).text == "Mine."


def test_token_that_the_app_has_heard_ends_the_race(
    run, installed, model, question, let_judge_finish
):
    class Listener(BaseCallbackHandler):
        def on_llm_new_token(self, token, **run):
            if token:
                let_judge_finish()

    model.streaming = True
    assert run.invoke(model, question, {"callbacks": [Listener()]}).text == "Answer number 1."
    assert origin(run.invoke(model, question)) == "promoted"


def test_chunk_that_the_app_has_read_ends_the_race(installed, model, question, let_judge_finish):
    texts = [chunk.text for chunk in model.stream(question) if let_judge_finish()]
    assert "".join(texts) == "Answer number 1."


def test_model_with_a_providers_tool_does_not_race(installed, model, question, slow_model):
    slow_model()
    searching = model.bind_tools([{"type": "web_search_20250305", "name": "web_search"}])
    assert searching.invoke(question).text == "Mine."


def test_only_the_model_that_answers_is_raced(krites, api, model, judge, question):
    sorted_as = []
    judge.decide = lambda case: reject(case) if case.instructions else approve_nearest(case)
    sort = ChatPromptTemplate([("system", "Name the topic."), ("human", "{question}")]) | model

    def note_topic(text):
        krites.drain(PATIENCE)
        sorted_as.append(sort.invoke(text).text)
        return text

    api.default = lambda _: krites.drain(PATIENCE) and "Cards."
    chain = note_topic | model | StrOutputParser()
    assert KritesRunnable(chain, krites, version=1, curated_for="all").invoke(question) == CURATED
    assert sorted_as == ["Cards."]


def test_function_is_never_raced_but_its_question_is_judged(krites, question):
    def answer(_) -> str:
        krites.drain(PATIENCE)
        return "Mine."

    app = KritesRunnable(RunnableLambda(answer), krites, version=1, curated_for="all")
    assert app.invoke(question) == "Mine."
    assert krites.drain(PATIENCE)
    assert app.invoke(question) == CURATED


@pytest.mark.parametrize("policy", [Policy(first_ask="wait", wait_seconds=PATIENCE)])
@pytest.mark.parametrize("wrapped", [False, True])
def test_waiting_saves_the_model_call(run, krites, api, model, question, policy, wrapped):
    model.cache = KritesCache(krites)
    app = RunnableLambda(model.invoke)
    app = KritesRunnable(app, krites, version=1, curated_for="all") if wrapped else app
    assert (run.invoke(app, question).text, api.requests) == (CURATED, [])


@pytest.mark.parametrize("build", AGENTS)
def test_request_is_looked_up_once_beside_the_llm_cache(installed, krites, model, question, build):
    build(krites, model, [])[0].invoke({"messages": [question]}, THREAD)
    assert krites.stats().lookups == 1
