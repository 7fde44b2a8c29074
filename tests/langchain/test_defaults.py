"""What must not go wrong for an app that passes no options."""

from contextvars import ContextVar

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    SummarizationMiddleware,
    dynamic_prompt,
    wrap_model_call,
)
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import FakeListLLM, FakeStreamingListLLM
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config

from krites_core import Curated, Policy
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable, krites_context
from tests.langchain.support import (
    CURATED,
    FAQ,
    RIVER,
    RIVER_AGAIN,
    Echo,
    Shelf,
    claude,
    origin,
    rag,
    stock_tool,
    tenant,
    total,
)
from tests.loopback import reply

BALANCE = "What is my balance?"
FRENCH = "Translate the user's message into French."


@pytest.fixture
def krites(make, policy):
    return make(curated=[Curated(FAQ, CURATED, "lock")], policy=policy, judge=None)


@pytest.fixture
def wrap(krites):
    return lambda runnable, **options: KritesRunnable(runnable, krites, **{"version": 1} | options)


def last(state):
    return state["messages"][-1]


@pytest.mark.parametrize("streams", [False, True])
def test_steps_run_each_time_and_the_model_is_asked_once(
    run, wrap, krites, api, model, embedder, streams
):
    def ask(app, question):
        return total(run.stream(app, question)) if streams else run.invoke(app, question)

    shelf = Shelf()
    app = wrap(rag(model, shelf))
    embedder.place(RIVER_AGAIN, near=RIVER, cosine=0.999)
    assert {ask(app, each)["answer"] for each in (RIVER, RIVER, RIVER_AGAIN)} == {
        "Answer number 1."
    }
    assert (shelf.searches, krites.stats().lookups) == (3, 3)
    assert ask(wrap(rag(model, shelf), version=2), RIVER)["answer"] == "Answer number 2."
    shelf.page = "returns: 45 days"
    assert ask(app, RIVER)["answer"] == "Answer number 3."


@pytest.mark.parametrize("kind", [FakeListLLM, FakeStreamingListLLM])
def test_completion_llm_beneath_a_wrapper_is_cached(run, wrap, kind):
    app = wrap(PromptTemplate.from_template("Q: {question}") | kind(responses=["One.", "Two."]))
    assert [total(run.stream(app, RIVER)), run.invoke(app, RIVER)] == ["One."] * 2


def test_step_that_reads_its_customer_from_elsewhere_answers_each(wrap):
    customer, answers = ContextVar("customer"), []
    app = wrap(RunnableLambda(lambda _, config: f"{customer.get()} {config['metadata']['n']}"))
    for name, number in [("Ann", 1), ("Bob", 1), ("Bob", 2)]:
        customer.set(name)
        answers.append(app.invoke(BALANCE, {"metadata": {"n": number}}))
    assert answers == ["Ann 1", "Bob 1", "Bob 2"]


def test_agent_whose_prompt_reads_its_thread_answers_each(wrap, model):
    prompt = dynamic_prompt(lambda _: f"Serve {get_config()['configurable']['thread_id']}.")
    app = wrap(create_agent(model, middleware=[prompt], checkpointer=InMemorySaver()))
    states = [app.invoke({"messages": [BALANCE]}, {"configurable": {"thread_id": t}}) for t in "ab"]
    assert [last(state).text for state in states] == ["Answer number 1.", "Answer number 2."]


def test_function_with_a_side_effect_runs_each_time(wrap):
    tickets = []
    app = wrap(RunnableLambda(lambda text: tickets.append(text) or "Ticket filed."))
    assert ([app.invoke(RIVER) for _ in range(3)], len(tickets)) == (["Ticket filed."] * 3, 3)


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("in_a_function", [False, True])
def test_wrappers_over_different_documents_share_nothing(wrap, reuse, in_a_function):
    def app(page):
        store = InMemoryVectorStore.from_texts([page], DeterministicFakeEmbedding(size=8))
        search = (lambda q: store.similarity_search(q)) if in_a_function else store.as_retriever()
        chain = RunnablePassthrough() | search | (lambda found: found[0].page_content) | Echo()
        return wrap(chain, reuse_generated=reuse)

    pages = ["Returns: 14 days", "Returns: 45 days", "Returns: 14 days"]
    replies = [app(page).invoke("How long do I have to return it?") for page in pages]
    assert [each.text for each in replies] == pages
    assert origin(replies[2]) == "generated"


def template(*messages):
    return ChatPromptTemplate(list(messages))


SHAPED = {
    "system": lambda m: template(("system", FRENCH), ("human", "{question}")) | m,
    "human": lambda m: template(("human", "Classify as billing or cards: {question}")) | m,
    "partial": lambda m: template(("system", "{task}"), "{question}").partial(task=FRENCH) | m,
    "computed": lambda m: template(("system", "{t}"), "{question}").partial(t=lambda: FRENCH) | m,
    "setting": lambda m: m.bind(system=FRENCH) | StrOutputParser(),
    "function before": lambda m: (lambda q: f"{FRENCH} {q}") | m,
    "function around": lambda m: RunnableLambda(lambda q: m.invoke([("system", FRENCH), q]).text),
    "function alone": lambda m: RunnableLambda(lambda q: "Comment ?"),
    "agent": lambda m: (lambda q: {"messages": [q]}) | create_agent(m, system_prompt=FRENCH) | last,
}


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("build", SHAPED.values(), ids=SHAPED)
def test_prompt_counts_wherever_it_is(wrap, model, warned, build, reuse):
    def ask(**options):
        answer = wrap(build(model), reuse_generated=reuse, **options).invoke(FAQ)
        return getattr(answer, "text", answer)

    assert CURATED not in [ask(), ask()]
    assert ["curated_for" in message for message in warned()] == [True]
    assert ask(curated_for="all") == CURATED


def test_predicate_is_shown_the_template_and_a_hit_skips_retrieval(wrap, model):
    shelf = Shelf()
    app = wrap(rag(model, shelf), curated_for=lambda prompt: prompt == "Use this: {context}")
    assert (app.invoke(FAQ)["answer"], shelf.searches) == (CURATED, 0)


@pytest.mark.parametrize(("prompt", "expected"), [(FRENCH, None), ("Be a bank.", "curated")])
def test_middleware_sees_the_prompt_that_later_middleware_sets(krites, model, prompt, expected):
    first = KritesMiddleware(krites, curated_for=lambda text: "bank" in text)
    agent = create_agent(model, middleware=[first, dynamic_prompt(lambda _: prompt)])
    assert origin(last(agent.invoke({"messages": [FAQ]}))) == expected


def test_other_middlewares_own_model_gets_no_curated_answer(krites, api, model):
    @wrap_model_call
    def screen(request, handler):
        said.append(claude(api).invoke([("system", "Is it safe?"), *request.messages]).text)
        return handler(request)

    said = []
    agent = create_agent(model, middleware=[KritesMiddleware(krites, curated_for="all"), screen])
    assert (last(agent.invoke({"messages": [FAQ]})).text, said) == (CURATED, ["Answer number 1."])


def test_model_that_may_choose_a_tool_gets_curated_answers(krites, model):
    model.cache = KritesCache(krites, curated_for="all")
    choices = [model.bind_tools([stock_tool([])], tool_choice=each) for each in ("auto", "any")]
    assert [origin(each.invoke(FAQ)) for each in choices] == ["curated", None]


STREAMS = {
    "agent": lambda model, wrap: create_agent(model).stream({"messages": [BALANCE]}),
    "piped wrapper": lambda model, wrap: (wrap(model) | StrOutputParser()).stream(BALANCE),
    "binding": lambda model, wrap: model.with_config(tags=["a"]).astream(BALANCE),
    "events": lambda model, wrap: model.astream_events(BALANCE),
}


@pytest.mark.parametrize("opening", STREAMS.values(), ids=STREAMS)
async def test_stream_read_after_its_block_is_its_tenants(
    installed, krites, wrap, api, model, opening
):
    for name in ("north", "south", "north"):
        with krites_context(tenant=name):
            stream = opening(model, wrap)
        assert [c async for c in stream] if hasattr(stream, "__aiter__") else list(stream)
    assert len(api.requests) == 2
    krites.forget("north")
    assert krites.stats().dynamic_entries == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_summary_of_a_tenants_turns_is_not_kept_for_everyone(installed, krites, model):
    summary = SummarizationMiddleware(model, max_tokens_before_summary=1, messages_to_keep=1)
    middleware = [summary, KritesMiddleware(tenant=lambda _: "north")]
    turns = ["I am Ann.", ("ai", "Hello, Ann."), BALANCE]
    assert "Answer number 1." in str(
        create_agent(model, middleware=middleware).invoke({"messages": turns})
    )
    krites.forget("north")
    assert krites.stats().dynamic_entries == 0


def searched():
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    return reply(search, "2,000 dollars.")


def in_container():
    return reply("Ready.") | {"container": {"id": "c_1", "expires_at": "2030-01-01T00:00:00Z"}}


@pytest.mark.parametrize("answer", [searched, in_container])
@pytest.mark.parametrize("replays", [False, True])
def test_reply_made_on_the_providers_side_is_not_stored(
    installed, wrap, api, model, answer, replays
):
    api.script(answer())
    app = wrap(model, reuse_generated=True, replay_tools=True) if replays else model
    assert [origin(app.invoke(RIVER)) for _ in range(3)] == [None, None, "generated"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_metadata_sets_an_answers_life(installed, wrap, model, clock, wrapped):
    app, origins = wrap(model, reuse_generated=True) if wrapped else model, []
    app.invoke(RIVER)  # It is kept for a week, and is soon too old for the calls below.
    for seconds in (61, 59, 2):
        clock.advance(seconds)
        origins.append(origin(app.invoke(RIVER, {"metadata": {"krites_ttl_seconds": 60}})))
    assert origins == [None, "generated", None]


@pytest.mark.parametrize("policy", [Policy(turns="any")])
def test_same_entry_is_not_served_twice_running(krites, model, policy):
    agent = create_agent(model, middleware=[KritesMiddleware(krites)], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "a"}} | tenant("north")
    origins = [origin(last(agent.invoke({"messages": [FAQ]}, thread))) for _ in range(3)]
    assert origins == ["curated", None, "curated"]


def test_only_the_model_call_says_what_goes_to_anthropic(krites, wrap, api, model, monkeypatch):
    @wrap_model_call
    def redact(request, handler):
        hidden = request.messages[-1].model_copy(update={"content": "I am [REDACTED]"})
        return handler(request.override(messages=[hidden]))

    def noted(request, **options):
        seen.append((request.question, request.sent_to))

    seen, text = [], "I am anna@example.com"
    monkeypatch.setattr(krites, "begin", noted)
    create_agent(model, middleware=[KritesMiddleware(krites), redact]).invoke({"messages": [text]})
    wrap((lambda _: "I am [REDACTED]") | model, curated_for="all").invoke(text)
    wrap(Echo()).invoke(text)
    assert {each for each in seen if each[1]} == {("I am [REDACTED]", api.url)}


def test_picture_that_a_template_attaches_keeps_curated_answers_back(krites, model):
    picture = {"type": "image_url", "image_url": {"url": "{photo}"}}
    prompt = ChatPromptTemplate([("human", [{"type": "text", "text": "{question}"}, picture])])
    app = KritesRunnable(prompt | model, krites, version=1, curated_for="all")
    assert origin(app.invoke({"question": FAQ, "photo": "data:image/png;base64,AAAA"})) is None
