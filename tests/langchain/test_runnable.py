"""`KritesRunnable` around chains and models."""

import asyncio
from operator import itemgetter
from typing import TypedDict

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import (
    ConfigurableField,
    RunnableGenerator,
    RunnableLambda,
    RunnablePassthrough,
)

from krites_core import Curated, Policy
from krites_langchain import KritesRunnable
from tests.langchain.support import (
    CURATED,
    FAQ,
    PATIENCE,
    RIVER,
    RIVER_AGAIN,
    Order,
    Shelf,
    claude,
    origin,
    rag,
    stock_tool,
    tenant,
    total,
)
from tests.loopback import error, reply, thinking, tool_use

PROMPT = ChatPromptTemplate([("system", "Be brief."), ("human", "{question}")])


@pytest.fixture
def wrap(krites):
    """Replays whole runs, and takes every prompt for one that curated answers suit."""
    usual = {"version": 1, "reuse_generated": True, "curated_for": "all"}
    return lambda runnable, **options: KritesRunnable(runnable, krites, **usual | options)


def test_hit_skips_retrieval_and_keeps_sources_but_not_the_first_wording(
    run, wrap, api, model, embedder
):
    shelf = Shelf()
    app = wrap(rag(model, shelf))
    first = run.invoke(app, RIVER)
    assert run.invoke(app, RIVER) == first
    embedder.place(RIVER_AGAIN, near=RIVER, cosine=0.999)
    assert run.invoke(app, RIVER_AGAIN) == first | {"question": RIVER_AGAIN}
    assert first["context"][0].metadata == {"source": "terms.md", "span": (3, 9)}
    assert (shelf.searches, len(api.requests)) == (1, 1)


def test_new_version_ends_generated_answers_and_keeps_curated_ones(
    wrap, api, model, krites, embedder, installed
):
    paraphrase = embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8)
    for question in (RIVER, paraphrase):
        wrap(rag(model, Shelf())).invoke(question)
    assert krites.drain(20)
    shelf = Shelf()
    same, app = wrap(rag(model, shelf)), wrap(rag(model, shelf), version=2)
    shelf.page = "returns: 45 days"
    assert same.invoke(RIVER)["answer"] == "Answer number 1."
    assert app.invoke(RIVER)["context"][0].page_content == "returns: 45 days"
    assert [app.invoke(question)["answer"] for question in (FAQ, paraphrase)] == [CURATED] * 2


def test_llm_cache_is_not_consulted_beneath_the_wrapper(run, wrap, api, model, installed):
    run.invoke(wrap(model), RIVER)
    assert total(run.stream(wrap(PROMPT | model), {"question": RIVER})).text == "Answer number 2."
    assert run.invoke(wrap(model, version=2), RIVER).text == "Answer number 3."
    assert [origin(run.invoke(model, RIVER)) for _ in range(2)] == [None, "generated"]


def test_different_runnables_do_not_share_answers(wrap, api, model):
    def greeting(word):
        return RunnableLambda(lambda text: f"{word} {text}") | model

    def chains():
        return [
            model,
            claude(api, max_tokens=9),
            model.bind(stop=["."]),
            PROMPT | model,
            ChatPromptTemplate([("system", "Be long."), ("human", "{question}")]) | model,
            greeting("Hi."),
            greeting("Yo."),
        ]

    for _ in range(2):
        answers = [wrap(chain).invoke(RIVER).text for chain in chains()]
        assert answers == [f"Answer number {n}." for n in range(1, 8)]


def annotated(question: str) -> str:
    raise AssertionError("a curated hit runs nothing")


class Reply(TypedDict):
    question: str
    answer: str
    sources: list[Document]


def typed(inputs: dict) -> Reply:
    raise AssertionError("a curated hit runs nothing")


SHAPES = {
    "parser": (lambda m: PROMPT | m | StrOutputParser(), {"question": FAQ}, CURATED),
    "fallbacks": (lambda m: (m.with_retry() | StrOutputParser()).with_fallbacks([m]), FAQ, CURATED),
    "parallel": (
        lambda m: rag(m, Shelf()),
        FAQ,
        {"context": [], "question": FAQ, "answer": CURATED},
    ),
    "pick one": (lambda m: rag(m, Shelf()).pick("answer"), FAQ, CURATED),
    "pick two": (
        lambda m: rag(m, Shelf()).pick(["answer", "context"]),
        FAQ,
        {"answer": CURATED, "context": []},
    ),
    "assign": (
        lambda m: (
            RunnablePassthrough.assign(context=itemgetter("input") | Shelf())
            .assign(answer=PROMPT | m | StrOutputParser())
            .with_config(run_name="retrieval_chain")
        ),
        {"input": FAQ, "chat_history": []},
        {"input": FAQ, "chat_history": [], "context": [], "answer": CURATED},
    ),
    "annotation": (lambda m: RunnableLambda(annotated), FAQ, CURATED),
    "typed dict": (
        lambda m: RunnableLambda(typed),
        {"question": FAQ},
        {"question": FAQ, "answer": CURATED, "sources": []},
    ),
}


@pytest.mark.parametrize(("build", "given", "expected"), SHAPES.values(), ids=SHAPES)
def test_first_call_gets_a_curated_answer_in_the_right_shape(
    wrap, api, model, build, given, expected
):
    assert wrap(build(model)).invoke(given) == expected
    assert total(wrap(build(model)).stream(given)) == expected
    assert not api.requests


def test_curated_answer_for_a_model_is_a_message(run, wrap, model):
    whole, (chunk,) = run.invoke(wrap(model), [("human", FAQ)]), run.stream(wrap(model), FAQ)
    assert (type(whole), whole.text, origin(whole)) == (AIMessage, CURATED, "curated")
    assert (type(chunk), chunk.text, origin(chunk)) == (AIMessageChunk, CURATED, "curated")


def test_unforeseeable_shape_is_learned_from_one_run(run, wrap):
    asked = []
    app = wrap(
        RunnableLambda(lambda q: asked.append(q) or {"q": q, "result": "Mine.", "urls": ["a"]})
    )
    first = run.invoke(app, FAQ)
    assert first == {"q": FAQ, "result": CURATED, "urls": []}
    first["urls"].append("edited")
    assert run.invoke(app, FAQ)["urls"] == []
    assert asked == [FAQ]


def test_trial_run_shows_nothing_of_its_own_stream(wrap):
    def words(_):
        yield from ("Mine", ", all mine.")

    assert list(wrap(RunnableLambda(words)).stream(FAQ)) == [CURATED]


def test_unforeseeable_structured_output_never_becomes_prose(run, wrap):
    app = wrap(RunnableLambda(lambda _: {"item": "tea", "qty": 2}))
    assert [run.invoke(app, FAQ) for _ in range(3)] == [{"item": "tea", "qty": 2}] * 3


def test_keys_and_shape_can_be_named(wrap, model):
    chain = RunnablePassthrough.assign(said=itemgetter("words") | model | StrOutputParser())
    app = wrap(chain, question_key="words", answer_key="said", curated_for="all")
    assert app.invoke({"words": FAQ, "shop": 7}) == {"words": FAQ, "shop": 7, "said": CURATED}
    app = wrap(model | JsonOutputParser(), curated_output=lambda answer, given: [given, answer])
    assert app.invoke(FAQ) == [FAQ, CURATED]


def test_structured_output_is_reused_for_exact_repeats_only(run, wrap, api, model, embedder):
    api.default = reply(tool_use("Order", {"item": "tea", "qty": 2}))
    app = wrap(model.with_structured_output(Order, method="function_calling"))
    embedder.place(RIVER_AGAIN, near=RIVER, cosine=0.999)
    for question, calls in [(FAQ, 1), (FAQ, 1), (RIVER, 2), (RIVER_AGAIN, 3)]:
        assert run.invoke(app, question) == Order(item="tea", qty=2)
        assert len(api.requests) == calls


def test_stored_model_name_alone_builds_no_object(wrap):
    def chain():
        return RunnableLambda(lambda _: made.append(1) or Order(item="tea", qty=2))

    made, restarted = [], wrap(chain())
    wrap(chain()).invoke(RIVER)
    assert [restarted.invoke(RIVER) for _ in range(2)] == [Order(item="tea", qty=2)] * 2
    assert len(made) == 2


def test_other_inputs_are_exact_and_count_as_a_system_prompt(wrap, model, krites, judge):
    judge.hold()
    app = wrap(
        ChatPromptTemplate([("system", "In {language}."), ("human", "{question}")]) | model,
        curated_for=None,
    )
    origins = [
        origin(app.invoke({"question": FAQ, "language": name}))
        for name in ("Thai", "Czech", "Thai")
    ]
    assert origins == [None, None, "generated"]


@pytest.mark.parametrize("turn", [HumanMessage, lambda text: ("human", text), str])
def test_history_in_the_input_is_exact_and_withholds_curated_answers(wrap, model, turn):
    app = wrap(PROMPT | model, curated_for="all")
    asks = [
        {"question": FAQ, "chat_history": [turn(topic)]} for topic in ("kayaks", "tents", "kayaks")
    ]
    assert [origin(app.invoke(ask)) for ask in asks] == [None, None, "generated"]


def test_wrapped_model_follows_the_rules_for_curated_answers(wrap, model):
    app = wrap(model, curated_for=None)
    assert not origin(app.invoke([("system", "Translate this."), ("human", FAQ)]))
    assert not origin(app.invoke(FAQ, tools=[{"name": "stock", "input_schema": {}}]))
    assert not origin(wrap(model.bind_tools([stock_tool([])], tool_choice="any")).invoke(FAQ))


def test_a_format_that_a_call_configures_gets_no_curated_prose(wrap, model):
    app = wrap(model.configurable_fields(model_kwargs=ConfigurableField(id="extra")))
    as_json = {"extra_body": {"response_format": {"type": "json_object"}}}
    origins = [origin(app.invoke(FAQ, {"configurable": {"extra": at}})) for at in ({}, as_json)]
    assert origins == ["curated", None]


def test_configurable_fields_and_call_arguments_are_exact(wrap, model):
    app = wrap(model.configurable_fields(max_tokens=ConfigurableField(id="limit")))
    origins = [origin(app.invoke(RIVER, {"configurable": {"limit": n}})) for n in (5, 6, 5)]
    assert origins == [None, None, "generated"]
    assert [origin(app.invoke(RIVER, stop=[word])) for word in "aba"] == [None, None, "generated"]


@pytest.mark.parametrize(
    ("given", "config", "names"),
    [
        ({"question": RIVER, "user": object()}, {}, "cannot be compared"),
        ({"a": RIVER, "b": RIVER}, {}, "question_key"),
        (7, {}, "not text or messages"),
        (RIVER, {"configurable": {"session_id": "s"}}, "history"),
    ],
)
def test_call_that_cannot_be_keyed_goes_around_with_one_warning(wrap, warned, given, config, names):
    calls = []
    app = wrap(RunnableLambda(lambda _: calls.append(1) or "Done."))
    assert [app.invoke(given, config) for _ in range(2)] == ["Done."] * 2
    assert len(calls) == 2
    assert [names in message for message in warned()] == [True]


@pytest.mark.parametrize(
    "make_output", [object, lambda: {"answer": "Hi", "at": {1: 2}}, lambda: float("nan")]
)
def test_output_that_is_not_plain_data_passes_through_with_one_warning(wrap, warned, make_output):
    made = []
    app = wrap(RunnableLambda(lambda _: made.append(make_output()) or made[-1]))
    assert all(app.invoke(RIVER) is made[n] for n in range(2))
    assert len(warned()) == 1


@pytest.mark.parametrize(
    "data",
    [None, [], [["answer"]], [[None, "run", "x"]], [[None, "value", {"class": "os"}]]],
    ids=str,
)
def test_damaged_entry_is_a_miss(wrap, model, krites, monkeypatch, data):
    with monkeypatch.context() as patch:
        finish = krites.finish
        patch.setattr(
            krites, "finish", lambda request, answer, **_: finish(request, answer, data=data)
        )
        wrap(model).invoke(RIVER)
    assert [wrap(model).invoke(RIVER).text for _ in range(2)] == ["Answer number 2."] * 2


@pytest.mark.parametrize("streams", [False, True])
def test_bad_reply_behind_a_parser_is_not_stored(run, wrap, api, model, streams):
    api.script(error(500), reply(" "), reply("The Dan", stop_reason="max_tokens"), "The Danube.")
    app = wrap(model | StrOutputParser())

    def ask():
        return total(run.stream(app, RIVER)) if streams else run.invoke(app, RIVER)

    with pytest.raises(Exception, match="scripted failure"):
        ask()
    assert [ask() for _ in range(4)] == [" ", "The Dan", "The Danube.", "The Danube."]


def test_curated_answer_from_an_inner_wrapper_is_not_copied(wrap, model, krites):
    app = wrap(RunnableLambda(lambda _: FAQ) | wrap(model | StrOutputParser()))
    assert app.invoke(RIVER) == CURATED
    krites.curate([Curated(FAQ, "Call us.", "lock")])
    assert app.invoke(RIVER) == "Call us."


def test_stream_is_live_on_a_miss_and_whole_on_a_hit(run, wrap, api, model):
    api.script("Basil, mint and sage.")
    app = wrap(rag(model, Shelf()))
    live, replayed = (run.stream(app, "List three herbs") for _ in range(2))
    assert sum(bool(chunk.get("answer")) for chunk in live) == 4
    assert total(live) == total(replayed) == run.invoke(app, "List three herbs")
    assert len(api.requests) == 1


def test_streamed_hit_has_every_part(run, wrap, api, model):
    calls = [tool_use("stock", {"sku": sku}) for sku in ("K7", "K8")]
    api.script(reply(thinking("Two items."), "Checking.", *calls))
    app = wrap(model.bind_tools([stock_tool([])]))
    live, hit = (total(run.stream(app, "Are K7 and K8 in stock?")) for _ in range(2))
    assert [block["type"] for block in hit.content] == ["thinking", "text", "tool_use", "tool_use"]
    assert hit.content[:2] == live.content[:2]
    assert [call["args"] for call in hit.tool_calls] == [{"sku": "K7"}, {"sku": "K8"}]
    assert type(run.invoke(app, "Are K7 and K8 in stock?")) is AIMessage
    assert len(api.requests) == 1


def test_streamed_json_is_stored_whole(wrap, api, model):
    api.script('{"item": "green tea", "qty": 2}')
    app = wrap(model | JsonOutputParser())
    assert [list(app.stream(FAQ))[-1] for _ in range(2)] == [{"item": "green tea", "qty": 2}] * 2
    assert len(api.requests) == 1


@pytest.mark.parametrize("closed", [True, False])
def test_abandoned_stream_stores_nothing_and_holds_nobody_up(wrap, model, closed):
    app = wrap(model | StrOutputParser())
    stream = app.stream(RIVER)
    next(stream)
    if closed:
        stream.close()
    assert app.invoke(RIVER) == "Answer number 2."


@pytest.mark.parametrize("closed", [True, False])
async def test_abandoned_async_stream_stores_nothing_and_holds_nobody_up(wrap, model, closed):
    app = wrap(model | StrOutputParser())
    stream = app.astream(RIVER)
    await anext(stream)
    async with asyncio.timeout(PATIENCE):
        if closed:
            await stream.aclose()
        again = app.ainvoke(RIVER)
        assert await (asyncio.create_task(again) if closed else again) == "Answer number 2."


def test_stream_that_fails_midway_stores_nothing(wrap):
    def breaks(_):
        yield "The Dan"
        raise ConnectionError

    app = wrap(RunnableGenerator(breaks))
    for _ in range(2):
        with pytest.raises(ConnectionError):
            list(app.stream(RIVER))


@pytest.mark.parametrize(("question", "expected"), [(RIVER, "generated"), (FAQ, "curated")])
async def test_hit_reaches_event_streams_as_model_tokens(wrap, model, question, expected):
    app = wrap(rag(model, Shelf()))
    answer = (await app.ainvoke(question))["answer"]
    events = [event async for event in app.astream_events(question)]
    tokens = [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]
    assert "".join(tokens) == answer
    assert [e["data"]["origin"] for e in events if e["name"] == "krites"] == [expected]
    assert events[-1]["data"]["output"]["answer"] == answer


def test_wrapper_streams_inside_a_longer_chain(run, wrap, api, model):
    chain = RunnableLambda(str.strip) | wrap(model) | StrOutputParser()
    assert [total(run.stream(chain, f" {RIVER}")) for _ in range(2)] == ["Answer number 1."] * 2


@pytest.mark.parametrize("streams", [False, True])
def test_fallback_is_not_stored(run, wrap, api, model, streams):
    def ask(app):
        return total(run.stream(app, RIVER)) if streams else run.invoke(app, RIVER)

    chain = model | StrOutputParser()
    apologetic = wrap(chain.with_fallbacks([RunnableLambda(lambda _: "Sorry, try later.")]))
    api.script(error(500), "The Sava.")
    assert [ask(apologetic) for _ in range(3)] == ["Sorry, try later.", "The Sava.", "The Sava."]


def test_apology_is_not_stored_because_another_step_called_a_model(wrap, api, model):
    def answer(question):
        try:
            text = model.invoke(question).text
        except Exception:
            text = "Sorry, try later."
        return {"answer": text, "topic": model.invoke("Name the topic.").text}

    api.script(error(500), "Rivers.", "The Sava.")
    app = wrap(RunnableLambda(answer))
    assert [app.invoke(RIVER)["answer"] for _ in range(2)] == ["Sorry, try later.", "The Sava."]


@pytest.mark.parametrize("reuse", [False, True])
def test_run_whose_tenant_is_forgotten_meanwhile_is_not_stored(wrap, api, model, krites, reuse):
    api.script(lambda _: (krites.forget("north"), "Two kettles.")[-1])
    wrap(PROMPT | model, reuse_generated=reuse).invoke(RIVER, tenant("north"))
    assert krites.stats().dynamic_entries == 0


def test_model_changed_after_wrapping_is_seen(wrap, model):
    app = wrap(PROMPT | model)
    app.invoke(RIVER)
    model.max_tokens = 7
    assert [origin(app.invoke(RIVER)) for _ in range(2)] == [None, "generated"]


def test_agent_step_in_the_input_gets_no_curated_answer(wrap, make, model, tmp_path):
    krites = make(tmp_path / "any", curated=[Curated(FAQ, CURATED)], policy=Policy(turns="any"))
    app = KritesRunnable(PROMPT | model, krites, version=1, curated_for="all")
    steps = [AIMessage("Let me look."), HumanMessage("Observation: locked")]
    assert origin(app.invoke({"question": FAQ, "chat_history": steps})) == "curated"
    assert not origin(app.invoke({"question": FAQ, "agent_scratchpad": steps}))
