"""Curated answers after a welcome and later in a conversation, wherever its turns are kept."""

from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from krites_core import Curated, Policy, Verdict
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.langchain.support import CURATED, FAQ, Async, Sync, origin

pytestmark = pytest.mark.filterwarnings("ignore:.*(MessageHistory).*deprecated")

WELCOME = "Hello! How can I help?"
PROMPT = ChatPromptTemplate([("placeholder", "{past}"), ("human", "{text}")])

# Each gives a function from a session's name and a user's text to all that session's messages.


def by_hand(reply):
    sessions = {}

    def say(session, text):
        past = sessions.setdefault(session, [])
        past += [HumanMessage(text), reply(list(past), text)]
        return past

    return say


def cached_model(run, krites, model):
    model.cache = KritesCache(krites)
    return by_hand(lambda past, text: run.invoke(model, [*past, HumanMessage(text)]))


def chain(run, krites, model):
    app = KritesRunnable(PROMPT | model, krites, version=1, question_key="text")
    return by_hand(lambda past, text: run.invoke(app, {"past": past, "text": text}))


def with_history(run, wrap_inside, wrap_outside, model):
    sessions = {}
    app = RunnableWithMessageHistory(
        wrap_inside(PROMPT | model),
        lambda session_id: sessions.setdefault(session_id, InMemoryChatMessageHistory()),
        input_messages_key="text",
        history_messages_key="past",
    )
    app = wrap_outside(app)

    def say(session, text):
        run.stream(app, {"text": text}, {"configurable": {"session_id": session}})
        return sessions[session].messages

    return say


def history_outside(run, krites, model):
    def wrap(inner):
        return KritesRunnable(inner, krites, version=1, question_key="text")

    return with_history(run, wrap, lambda app: app, model)


def history_inside(run, krites, model):
    return with_history(run, lambda c: c, lambda app: KritesRunnable(app, krites, version=1), model)


def threaded(run, app, graph):
    def say(session, text):
        config = {"configurable": {"thread_id": session}}
        run.invoke(app, {"messages": [("user", text)]}, config)
        return graph.get_state(config).values["messages"]

    return say


def middleware(run, krites, model):
    agent = create_agent(model, middleware=[KritesMiddleware(krites)], checkpointer=InMemorySaver())
    return threaded(run, agent, agent)


def wrapped_graph(run, krites, model):
    agent = create_agent(model, checkpointer=InMemorySaver())
    return threaded(run, KritesRunnable(agent, krites, version=1), agent)


SYNC = [cached_model, history_outside, middleware]


@pytest.fixture(params=[*SYNC, chain, history_inside, wrapped_graph])
def say(request, krites, model):
    with Sync() if request.param in SYNC else Async() as run:
        yield request.param(run, krites, model)


def test_greeting_does_not_end_the_first_turn_and_the_hit_is_remembered(say, api, judge):
    judge.hold()
    api.script(WELCOME)
    say("a", "hi")
    assert [message.text for message in say("a", FAQ)] == ["hi", WELCOME, FAQ, CURATED]
    say("a", "And then?")
    assert len(api.requests[-1]["messages"]) == 5
    api.script(WELCOME)
    say("b", "hi, I'm on the old plan")
    assert not origin(say("b", FAQ)[-1])


@pytest.mark.parametrize("stands_alone", [True, False])
def test_later_question_gets_its_answer_once_it_is_known_to_stand_alone(
    say, krites, judge, stands_alone
):
    judge.decide = lambda case: Verdict("lock", stands_alone=stands_alone)
    for session, topic in [("a", "kayaks"), ("b", "tents")]:
        say(session, f"Do you sell {topic}?")
        messages = say(session, FAQ)
        assert krites.drain(20)
    assert (len(messages), messages[-1].text == CURATED) == (4, stands_alone)


def test_generated_answer_stays_with_its_history(say):
    say("a", "Do you sell kayaks?")
    say("b", "Do you sell tents?")
    assert [origin(say(session, "How much is it?")[-1]) for session in "ab"] == [None, None]


class Account(MessagesState):
    name: str
    sources: list


class Notes(TypedDict):
    note: str


def test_hit_keeps_what_the_thread_remembers(make, tmp_path):
    krites = make(tmp_path / "any", curated=[Curated(FAQ, CURATED)], policy=Policy(turns="any"))

    def remember(state) -> Notes:
        return {"note": "vip"}

    def answer(state: Notes):
        return {"messages": [AIMessage("Noted.")], "name": "Ann", "sources": ["terms.md"]}

    builder = StateGraph(Account).add_sequence([remember, answer]).add_edge(START, "remember")
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "a"}}
    app = KritesRunnable(graph, krites, version=1, curated_for="all")
    app.invoke({"messages": ["I am Ann."]}, config)
    state = app.invoke({"messages": [FAQ]}, config)
    assert (state["messages"][-1].text, state["name"], state["sources"]) == (CURATED, "Ann", [])
    assert graph.checkpointer.get(config)["channel_values"]["note"] == "vip"
