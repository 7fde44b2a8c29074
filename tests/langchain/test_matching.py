"""Which calls share an answer through `KritesCache`, and which get a curated one."""

import pytest
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage

from krites_core import Policy
from krites_langchain import KritesCache
from tests.langchain.support import (
    CURATED,
    FAQ,
    RIVER,
    RIVER_AGAIN,
    Completer,
    Order,
    claude,
    origin,
    stock_tool,
)
from tests.loopback import reply, tool_use
from tests.support import reject

pytestmark = pytest.mark.usefixtures("installed")


def test_paraphrase_misses_then_gets_the_curated_answer(run, model, krites, embedder):
    paraphrase = embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8)
    assert run.invoke(model, paraphrase).text == "Answer number 1."
    assert krites.drain(20)
    again = run.invoke(model, paraphrase)
    assert again.text == CURATED
    assert again.response_metadata["krites"].keys() == {
        "origin",
        "similarity",
        "curated_id",
        "hit_id",
    }
    assert (origin(again), again.response_metadata["krites"]["curated_id"]) == ("promoted", "lock")


def test_only_the_question_is_embedded(model, embedder):
    embedder.texts.clear()
    model.invoke([("system", "Be brief."), ("human", "Hi"), ("ai", "Hello"), ("human", RIVER)])
    assert set(embedder.texts) == {RIVER}


@pytest.mark.parametrize(("cosine", "expected"), [(0.89, None), (0.91, "generated")])
def test_threshold_is_a_cosine(run, model, make, embedder, cosine, expected, tmp_path):
    set_llm_cache(KritesCache(make(tmp_path / "paper", policy=Policy.paper(0.9))))
    run.invoke(model, RIVER)
    assert (
        origin(run.invoke(model, embedder.place(RIVER_AGAIN, near=RIVER, cosine=cosine)))
        == expected
    )


def test_near_wording_with_another_meaning_misses(model, krites, embedder, judge):
    judge.decide = reject
    model.invoke("Fee for 2 bags?")
    assert not origin(
        model.invoke(embedder.place("Fee for 5 bags?", near="Fee for 2 bags?", cosine=0.99))
    )
    unlock = embedder.place("How do I unlock my card?", near=FAQ, cosine=0.99)
    assert not origin(model.invoke(unlock))
    assert krites.drain(20)
    assert origin(model.invoke(unlock)) == "generated"


@pytest.mark.parametrize(
    "opening",
    [
        lambda topic: [("human", f"Do you sell {topic}?"), ("ai", "We do.")],
        lambda topic: [("system", f"You sell {topic}.")],
        lambda topic: [ChatMessage(f"You sell {topic}.", role="system")],
    ],
    ids=["history", "system prompt", "system prompt by role"],
)
def test_context_separates_answers_and_withholds_curated_ones(opening, judge):
    judge.decide = reject
    model = FakeListChatModel(responses=["Generated."])
    for question in ("How much is it?", FAQ):
        asks = [[*opening(topic), ("human", question)] for topic in ("kayaks", "tents", "kayaks")]
        assert [origin(model.invoke(ask)) for ask in asks] == [None, None, "generated"]


@pytest.mark.parametrize("curated_for", ["all", lambda prompt: "bank" in prompt])
def test_accepted_system_prompt_gets_curated_answers(model, krites, curated_for):
    set_llm_cache(KritesCache(krites, curated_for=curated_for))
    assert model.invoke([("system", "You work at a bank."), ("human", FAQ)]).text == CURATED


def test_other_system_prompt_is_shown_to_the_judge(model, krites, judge, warned):
    for question in (FAQ, RIVER):
        assert not origin(model.invoke([("system", "Be kind."), ("human", question)]))
    assert krites.drain(20)
    assert [case.instructions for case in judge.cases] == ["Be kind."]
    assert origin(model.invoke([("system", "Be kind."), ("human", FAQ)])) == "promoted"
    assert sum("curated_for" in message for message in warned()) == 1


def test_system_prompt_given_as_a_parameter_counts(model):
    assert not origin(model.invoke(FAQ, system="Translate this into French."))


def test_each_setting_has_its_own_entries(api, model):
    def variants():
        return [
            claude(api),
            claude(api, model="claude-sonnet-4-5"),
            claude(api, model="claude-sonnet-4-5", temperature=0.3),
            claude(api, max_tokens=99),
            claude(api).bind(stop=["."]),
            claude(api).bind_tools([stock_tool([])]),
            claude(api).bind_tools([Order]),
        ]

    assert [origin(each.invoke(RIVER)) for each in variants()] == [None] * 7
    assert [each.invoke(RIVER).text for each in variants()] == [
        f"Answer number {n}." for n in range(1, 8)
    ]


def test_setting_changed_after_first_use_is_seen(model):
    model.invoke(RIVER)
    assert not origin(model.model_copy(update={"model": "claude-sonnet-4-5"}).invoke(RIVER))
    model.max_tokens = 7
    assert not origin(model.invoke(RIVER))


def test_transport_settings_do_not_separate_entries(api, model):
    model.invoke(RIVER)
    other = claude(api, max_retries=5, timeout=9, streaming=True, api_key="rotated")
    assert origin(other.invoke(RIVER)) == "generated"


@pytest.mark.parametrize(
    "kwargs",
    [
        {"tools": [{"name": "stock"}], "tool_choice": "any"},
        {"response_format": {"type": "json_object"}},
        {"response_format": Order},
        {"output_config": {"format": {"type": "json_schema"}}},
        {"model_kwargs": {"response_format": {"type": "json_object"}}},
        {"previous_response_id": "resp_1"},
        {"n": 3},
    ],
    ids=str,
)
def test_call_that_wants_more_than_prose_gets_no_curated_answer(kwargs):
    model = FakeListChatModel(responses=["Generated."])
    assert [origin(model.invoke(FAQ, **kwargs)) for _ in range(2)] == [None, "generated"]
    assert origin(model.invoke(FAQ, response_format={"type": "text"})) == "curated"


def test_agent_step_after_a_tool_result_reaches_the_model(api, model):
    model = model.bind_tools([stock_tool([])])
    api.script(reply(tool_use("stock", {"sku": "K7"})), "Four.", "Five.")

    def converse(count):
        call = model.invoke("Is K7 in stock?")
        result = ToolMessage(count, tool_call_id=call.tool_calls[0]["id"])
        return model.invoke([HumanMessage("Is K7 in stock?"), call, result]).text

    assert [converse("4"), converse("5"), converse("4")] == ["Four.", "Five.", "Four."]
    assert len(api.requests) == 3


def test_tool_results_stay_with_their_calls():
    model = FakeListChatModel(responses=["Generated."])

    def ask(ids, order):
        calls = [
            {"name": "stock", "args": {"id": sku}, "id": at}
            for at, sku in zip(ids, "ab", strict=True)
        ]
        results = [
            ToolMessage(text, tool_call_id=ids[n]) for text, n in zip("49", order, strict=True)
        ]
        return origin(
            model.invoke([HumanMessage("Stock?"), AIMessage("", tool_calls=calls), *results])
        )

    assert [ask("ab", [0, 1]), ask("ab", [1, 0]), ask("xy", [0, 1])] == [None, None, "generated"]


def test_message_ids_and_usage_do_not_separate_entries(model):
    def conversation(at, tokens):
        usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
        earlier = AIMessage("Hello", id=at, usage_metadata=usage, response_metadata={"id": at})
        return [
            SystemMessage("Be brief.", id=at),
            HumanMessage("Hi", id=at),
            earlier,
            HumanMessage(RIVER, id=at),
        ]

    model.invoke(conversation("a1", 5))
    assert origin(model.invoke(conversation("b2", 6))) == "generated"


@pytest.mark.parametrize(
    ("kind", "mime_type"),
    [("image", "image/png"), ("audio", "audio/wav"), ("file", "application/pdf")],
)
@pytest.mark.parametrize("question", [FAQ, ""])
def test_attachments_separate_answers(kind, mime_type, question):
    model = FakeListChatModel(responses=["Red.", "Blue."])

    def ask(data):
        block = {"type": kind, "base64": data, "mime_type": mime_type}
        return model.invoke([HumanMessage([{"type": "text", "text": question}, block])])

    replies = [ask("cmVk"), ask("Ymx1ZQ=="), ask("cmVk")]
    assert [(r.text, origin(r)) for r in replies] == [
        ("Red.", None),
        ("Blue.", None),
        ("Red.", "generated"),
    ]
    assert model.invoke([HumanMessage([{"type": "text", "text": FAQ}])]).text == CURATED


def test_generated_answer_stays_within_langchain(model, krites):
    model.invoke(RIVER)
    assert krites.lookup(RIVER) is None
    krites.update("Name a lake", "Lake Bled.")
    assert not origin(model.invoke("Name a lake"))


def test_completion_llm_gets_curated_and_generated_answers(run):
    llm = Completer()
    answers = [
        run.invoke(llm, prompt) for prompt in (RIVER, RIVER, FAQ, '[{"lc": 1}]', '[{"lc": 1}]')
    ]
    assert answers == ["Completion 1.", "Completion 1.", CURATED, "Completion 2.", "Completion 2."]
    assert llm.generate([FAQ]).generations[0][0].generation_info["krites"]["origin"] == "curated"


@pytest.mark.parametrize("question", ["", " ", "x" * 100_001], ids=["empty", "blank", "too long"])
def test_unusable_question_is_answered_by_the_model(question):
    llm = Completer()
    assert [llm.invoke(question) for _ in range(2)] == ["Completion 1.", "Completion 2."]
