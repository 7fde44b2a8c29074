"""What `KritesCache` stores, and what comes back."""

import json
import logging

import pytest
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.exceptions import OutputParserException
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import add_messages
from pydantic import ValidationError

from krites_core import Curated, Policy, Usage
from krites_langchain import KritesCache, KritesRunnable
from tests.langchain.support import (
    FAQ,
    RIVER,
    RIVER_AGAIN,
    Order,
    claude,
    origin,
    stock_tool,
    total,
)
from tests.loopback import error, reply, thinking, tool_use

pytestmark = pytest.mark.usefixtures("installed")


def scripted(*messages):
    return GenericFakeChatModel(messages=iter(messages))


@pytest.mark.parametrize("question", [FAQ, "Two teas, please"])
def test_structured_output_is_reused_and_never_prose(run, api, model, question):
    api.script(reply(tool_use("Order", {"item": "tea", "qty": 2})))
    ordering = model.with_structured_output(Order, method="function_calling")
    assert [run.invoke(ordering, question) for _ in range(2)] == [Order(item="tea", qty=2)] * 2
    assert len(api.requests) == 1


def test_only_prose_is_reused_for_other_wordings(api, model, embedder):
    embedder.place(RIVER_AGAIN, near=RIVER, cosine=0.999)
    api.script(reply(tool_use("stock", {"sku": "K7"})))
    json_mode = scripted("{}", "{}").bind(response_format={"type": "json_object"})
    for each, expected in [
        (model.bind_tools([stock_tool([])]), None),
        (json_mode, None),
        (model, "generated"),
    ]:
        each.invoke(RIVER)
        assert origin(each.invoke(RIVER_AGAIN)) == expected


@pytest.mark.parametrize("stream", [False, True])
def test_hit_has_every_part_and_fresh_tool_call_ids(run, api, model, stream):
    calls = [tool_use("stock", {"sku": sku}) for sku in ("K7", "K8")]
    api.script(reply(thinking("Two items."), "Checking.", *calls))
    model = model.bind_tools([stock_tool([])], **({"stream": True} if stream else {}))
    first, *hits = [run.invoke(model, "Are K7 and K8 in stock?") for _ in range(3)]

    def without_ids(message):
        return [{k: v for k, v in block.items() if k != "id"} for block in message.content]

    for hit in hits:
        assert without_ids(hit) == without_ids(first)
        assert [call["args"] for call in hit.tool_calls] == [{"sku": "K7"}, {"sku": "K8"}]
        assert [b["id"] for b in hit.content[2:]] == [call["id"] for call in hit.tool_calls]
    assert len({call["id"] for each in (first, *hits) for call in each.tool_calls}) == 6


class ThreeChoices(BaseChatModel):
    @property
    def _llm_type(self):
        return "three"

    def _generate(self, messages, stop=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text)) for text in "abc"])


def test_hit_has_every_choice_in_order():
    for expected in (None, "generated"):
        (choices,) = ThreeChoices().generate([[AIMessage("Pick")]], n=3).generations
        assert [(c.text, origin(c.message)) for c in choices] == [(t, expected) for t in "abc"]


def test_parsed_object_comes_back_as_a_dict():
    model = scripted(AIMessage("{}", additional_kwargs={"parsed": Order(item="tea", qty=2)}))
    model.invoke(RIVER)
    assert model.invoke(RIVER).additional_kwargs == {"parsed": {"item": "tea", "qty": 2}}


@pytest.mark.parametrize("question", [RIVER, FAQ])
def test_each_hit_is_a_new_message(model, question):
    text = model.invoke(question).text
    state = add_messages([model.invoke(question)], [model.invoke(question)])
    assert len(state) == 2
    state[0].content = "Edited."
    state[0].response_metadata["note"] = 1
    again = model.invoke(question)
    assert again.text == text
    assert "note" not in again.response_metadata


def test_hits_cost_no_tokens_and_the_miss_reports_its_own(model, krites, monkeypatch):
    reported, finish = [], krites.finish
    monkeypatch.setattr(
        krites, "finish", lambda *a, **k: (reported.append(k["usage"]), finish(*a, **k))
    )
    counter = UsageMetadataCallbackHandler()
    replies = [model.invoke(RIVER, {"callbacks": [counter]}) for _ in range(4)]
    assert sum(usage["total_tokens"] for usage in counter.usage_metadata.values()) == 70
    assert ["usage" in each.response_metadata for each in replies] == [True, False, False, False]
    assert reported == [Usage("claude-haiku-5-5", 50, 20)]


def test_only_a_whole_answer_is_stored(run, api, model):
    bad = [
        reply(),
        reply(" "),
        reply("The Dan", stop_reason="max_tokens"),
        reply("No.", stop_reason="refusal"),
    ]
    api.script(error(500), *bad, "The Danube.")
    with pytest.raises(Exception, match="scripted failure"):
        run.invoke(model, RIVER)
    assert [origin(run.invoke(model, RIVER)) for _ in range(5)] == [None] * 5
    assert run.invoke(model, RIVER).text == "The Danube."


@pytest.mark.parametrize(
    "fields",
    [
        {"response_metadata": {"finish_reason": "length"}},
        {"response_metadata": {"finish_reason": "content_filter"}},
        {"response_metadata": {"finish_reason": "SAFETY"}},
        {"response_metadata": {"done_reason": "length"}},
        {"response_metadata": {"status": "incomplete"}},
        {"additional_kwargs": {"refusal": "No."}},
        {"invalid_tool_calls": [{"name": "stock", "args": "{", "id": "1", "error": None}]},
    ],
    ids=str,
)
def test_other_providers_bad_endings_are_not_stored(fields):
    model = scripted(
        AIMessage("Part", **fields), AIMessage("Whole", response_metadata={"finish_reason": "STOP"})
    )
    assert [model.invoke(RIVER).text for _ in range(3)] == ["Part", "Whole", "Whole"]


def test_reply_that_is_not_plain_data_passes_through_with_one_warning(warned):
    model = scripted(*[AIMessage(text, additional_kwargs={"raw": object()}) for text in "ab"])
    assert [model.invoke(RIVER).text for _ in range(2)] == ["a", "b"]
    assert warned() == [
        "Krites: a call was not cached: the output holds <class 'object'>, which is not plain data"
    ]


@pytest.mark.parametrize(
    "data",
    [
        None,
        [],
        "cut off",
        [[{"lc": 1, "type": "constructor", "id": ["os", "system"], "kwargs": {}}, None]],
        [[{"message": {"dict": {"type": "os.system", "content": "x"}}}, None]],
        [[{"message": {"dict": {"type": "ai"}}}, None]],
        [[{"newer": []}, None]],
        [[7, None]],
    ],
    ids=str,
)
def test_damaged_entry_is_a_miss_and_is_replaced(model, krites, monkeypatch, data):
    with monkeypatch.context() as patch:
        finish = krites.finish
        patch.setattr(
            krites, "finish", lambda request, answer, **_: finish(request, answer, data=data)
        )
        model.invoke(RIVER)
    assert [model.invoke(RIVER).text for _ in range(2)] == ["Answer number 2."] * 2


@pytest.mark.parametrize("settings", [{}, {"disable_streaming": True}])
def test_stream_shares_its_answer_with_other_calls(run, api, settings):
    model = claude(api, **settings)
    assert [total(run.stream(model, RIVER)).text for _ in range(2)] == ["Answer number 1."] * 2
    assert origin(run.invoke(model, RIVER)) == "generated"
    assert origin(total(run.stream(model, FAQ))) == "curated"


def test_entry_expires_from_its_write(model, make, clock, tmp_path):
    set_llm_cache(KritesCache(make(tmp_path / "brief", policy=Policy(ttl_seconds=60))))
    origins = []
    for seconds in (0, 30, 29, 2):
        clock.advance(seconds)
        origins.append(origin(model.invoke(RIVER)))
    assert origins == [None, "generated", "generated", None]


def test_promotion_follows_an_edit_and_ends_with_its_entry(model, krites, embedder):
    paraphrase = embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8)
    model.invoke(paraphrase)
    assert krites.drain(20)
    krites.curate([Curated(FAQ, "Call us.", "lock")])
    assert model.invoke(paraphrase).text == "Call us."
    krites.retire("lock")
    assert model.invoke(paraphrase).text.startswith("Answer number")


def test_clear_keeps_curated_entries(model, installed):
    model.invoke(RIVER)
    installed.clear()
    assert [origin(model.invoke(question)) for question in (RIVER, FAQ)] == [None, "curated"]


def test_cache_fault_does_not_fail_the_call(run, model, krites, embedder, monkeypatch):
    monkeypatch.setattr(embedder, "embed", lambda texts: 1 / 0)
    assert run.invoke(model, RIVER).text == "Answer number 1."
    krites.close()
    assert run.invoke(model, FAQ).text == "Answer number 2."


def test_secrets_are_neither_stored_logged_nor_judged(
    api, krites, judge, embedder, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG, "krites")
    secret = "CANARY-4417"
    model = claude(api, api_key=secret, default_headers={"x-token": secret})
    model.invoke(embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8))
    model.invoke(RIVER, extra_headers={"x-other": secret})
    scripted(AIMessage("Hi", response_metadata={"headers": {"set-cookie": secret}})).invoke(RIVER)
    assert krites.drain(20)
    stored = b"".join(p.read_bytes() for p in (tmp_path / "store").rglob("*") if p.is_file())
    assert b"Answer number 2." in stored
    assert judge.cases
    assert secret.encode() not in stored + f"{caplog.text}{judge.cases}{krites.stats()}".encode()


@pytest.mark.parametrize("question", [RIVER, FAQ], ids=["generated", "curated"])
@pytest.mark.parametrize("parser", [JsonOutputParser(), StrOutputParser() | json.loads])
def test_retry_after_a_reply_that_does_not_parse_reaches_the_model(
    run, api, model, parser, question
):
    api.script(*["Not JSON."] * (question == RIVER), '{"river": "Sava"}')
    chain = (model | parser).with_retry(wait_exponential_jitter=False)
    assert run.invoke(chain, question) == {"river": "Sava"}


@pytest.mark.parametrize("include_raw", [False, True])
def test_reply_that_a_schema_refused_is_dropped(run, api, model, include_raw):
    api.script(*(reply(tool_use("Order", {"item": "tea", "qty": qty})) for qty in ("many", 2)))
    chain = model.with_structured_output(Order, method="function_calling", include_raw=include_raw)
    if include_raw:
        assert run.invoke(chain, RIVER)["parsing_error"]
    else:
        with pytest.raises(ValidationError):
            run.invoke(chain, RIVER)
    outputs = [run.invoke(chain, RIVER) for _ in range(2)]
    assert [o["parsed"] if include_raw else o for o in outputs] == [Order(item="tea", qty=2)] * 2
    assert len(api.requests) == 2


def test_refused_reply_is_dropped_under_the_words_that_stored_it(api, model, embedder):
    model.invoke(RIVER)
    with pytest.raises(OutputParserException):
        (model | JsonOutputParser()).invoke(embedder.place(RIVER_AGAIN, near=RIVER, cosine=0.999))
    assert model.invoke(RIVER).text == "Answer number 2."


def test_later_models_failure_drops_no_earlier_reply(api, model):
    api.script("The Sava.", error(500))
    with pytest.raises(Exception, match="scripted failure"):
        (model | StrOutputParser() | model).invoke(RIVER)
    assert origin(model.invoke(RIVER)) == "generated"


@pytest.mark.parametrize(
    "key", ["__gemini_function_call_thought_signatures__", "__openai_function_call_ids__"]
)
def test_replayed_tool_call_keeps_what_is_filed_under_its_id(key):
    signed = {key: {"1": "c2ln"}, "raw": b"\xff"}
    call = {"name": "stock", "args": {}, "id": "1"}
    model = scripted(AIMessage("", tool_calls=[call], additional_kwargs=signed))
    _, hit = (model.invoke(RIVER) for _ in range(2))
    assert list(hit.additional_kwargs.values()) == [{hit.tool_calls[0]["id"]: "c2ln"}, b"\xff"]


def test_adapters_own_fault_is_counted(model, krites):
    def broken(answer, given):
        raise ZeroDivisionError

    app = KritesRunnable(model, krites, version=1, curated_output=broken, reuse_generated=True)
    assert origin(app.invoke(FAQ)) == "curated"  # The model call beneath it is served instead.
    assert krites.stats().faults == {"adapter": 1}
