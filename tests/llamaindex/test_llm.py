import copy
import io
import pickle
from unittest.mock import ANY

import pytest
from llama_index.core import Settings
from llama_index.core.base.llms.types import AudioBlock, DocumentBlock, ImageBlock, TextBlock
from llama_index.core.callbacks import CallbackManager, TokenCountingHandler
from llama_index.core.llms import ChatMessage, CompletionResponse
from llama_index.core.prompts import PromptTemplate
from pydantic import BaseModel, SecretStr

from krites_core import ConfigError, Curated, Policy
from krites_llamaindex import KritesLLM
from tests.llamaindex.fakes import LOCK, RIVER, WAYS, Model, Order, Words, ask, turns
from tests.support import reject

TEAS = PromptTemplate("Two teas, please")
TWO_TEAS = '{"item": "tea", "qty": 2}'


@pytest.mark.parametrize("way", WAYS)
async def test_repeat_is_served_without_the_model(llm, model, way):
    assert await ask(llm, way, RIVER) == ("Answer number 1.", None)
    provenance = {"origin": "generated", "similarity": 1.0, "curated_id": None}
    assert await ask(llm, way, RIVER) == ("Answer number 1.", provenance | {"hit_id": ANY})
    assert model.calls == 1


@pytest.mark.parametrize("way", WAYS)
async def test_curated_answer_is_served(llm, model, way):
    provenance = {"origin": "curated", "similarity": 1.0, "curated_id": "lock"}
    assert await ask(llm, way, LOCK.question) == (LOCK.answer, provenance | {"hit_id": ANY})
    assert model.calls == 0


async def test_streamed_and_whole_calls_share_answers(llm, model):
    for way in ("stream_chat", "chat", "achat", "astream_chat"):
        assert (await ask(llm, way, RIVER))[0] == "Answer number 1."


@pytest.mark.parametrize("way", ["chat", "achat"])
async def test_threshold_is_the_same_sync_and_async(make, model, embedder, way):
    llm = KritesLLM(model, make(policy=Policy.paper(0.9)))
    await ask(llm, way, RIVER)
    near = embedder.place("Name one river", near=RIVER, cosine=0.91)
    far = embedder.place("Name any river", near=RIVER, cosine=0.89)
    assert (await ask(llm, way, near))[0] == "Answer number 1."
    assert (await ask(llm, way, far))[0] == "Answer number 2."


def test_near_miss_is_promoted(llm, krites, embedder):
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    assert llm.complete(question).text == "Answer number 1."
    krites.drain()
    assert llm.complete(question).additional_kwargs["krites"]["origin"] == "promoted"


def test_near_wording_with_another_meaning_misses(llm, krites, embedder, judge):
    judge.decide = reject
    unlock = embedder.place("How do I unlock my card?", near=LOCK.question, cosine=0.99)
    five = embedder.place("Fee for 5 bags?", near="Fee for 2 bags?", cosine=0.99)
    texts = [llm.complete(question).text for question in (unlock, "Fee for 2 bags?", five)]
    assert texts == [f"Answer number {n}." for n in (1, 2, 3)]
    krites.drain()
    assert llm.complete(unlock).text == "Answer number 1."


def test_long_shared_template_does_not_make_questions_alike(make, model):
    llm = KritesLLM(model, make(embedder=Words()))
    rules = "Guests must follow the house rules. " * 500
    for question in ("When does the pool open?", "Can I bring a parrot?"):
        llm.complete(rules + question)
        llm.predict(PromptTemplate(rules + "{topic}"), topic=question + " ")
        llm.predict(
            PromptTemplate(rules + "{context_str}{query_str}"), context_str="-", query_str=question
        )
    assert model.calls == 6


def test_llamaindex_embeddings_serve_as_the_embedder(make, model):
    llm = KritesLLM(model, make(embedder=Words(), curated=[LOCK]))
    assert llm.complete("how do i lock my card").text == LOCK.answer
    for question in ("図書館は何時に開きますか", "駐車場は無料ですか", "図書館は何時に開きますか"):
        llm.complete(question)
    assert model.calls == 2


def test_history_and_system_prompt_keep_answers_apart(llm, model):
    llm.chat(turns("Kayaks?", "We have them.", "How much is it?"))
    llm.chat(turns("Tents?", "We have them.", "How much is it?"))
    llm.chat(turns(RIVER, system="Be brief."))
    llm.chat(turns(RIVER, system="Be long."))
    assert model.calls == 4
    llm.chat(turns("Tents?", "We have them.", "How much is it?"))
    assert model.calls == 4


def test_curated_answer_needs_a_first_turn_and_an_accepted_system_prompt(model, krites):
    llm = KritesLLM(model, krites, curated_for=lambda prompt: prompt == "You are a bank.")
    served = [
        llm.chat(messages).message.content == LOCK.answer
        for messages in (
            turns(LOCK.question, system="You are a bank."),
            turns(LOCK.question, system="Translate into French."),
            turns("Hello", "Hello.", LOCK.question, system="You are a bank."),
            turns("I am on the old plan", "Noted.", LOCK.question, system="You are a bank."),
        )
    ]
    assert served == [True, False, True, False]


@pytest.mark.parametrize(
    "change", [{"model": "other"}, {"temperature": 1.0}, {"max_tokens": 5}, {"chats": True}]
)
def test_each_setting_has_its_own_answers(llm, model, krites, change):
    llm.complete(RIVER)
    assert KritesLLM(Model(api_key="rotated"), krites).complete(RIVER).additional_kwargs["krites"]
    vars(model).update(change)
    assert llm.complete(RIVER).text == "Answer number 2."
    assert KritesLLM(Model(**change), krites).complete(RIVER).text == "Answer number 2."


def test_each_call_option_has_its_own_answers(llm, model):
    options = [{}, {"stop": ["x"]}, {"temperature": 1}, {"response_format": Order}, {"tools": [1]}]
    for given in options * 2:
        llm.complete(RIVER, timeout=model.calls, **given)
    assert model.calls == len(options)


@pytest.mark.parametrize("given", [{"response_format": {"type": "json_object"}}, {"tools": [1]}])
def test_no_prose_where_options_ask_for_structure(llm, given):
    assert llm.complete(LOCK.question, **given).text == "Answer number 1."


def test_an_llms_own_counters_do_not_defeat_the_cache(krites):
    class Counting(Model):
        count: int = 0
        tone: str = "plain"

        def complete(self, prompt, **kwargs):
            self.count += 1
            return super().complete(prompt)

    llm = KritesLLM(Counting(), krites)
    llm.complete(RIVER)
    llm.complete(RIVER)
    assert llm.count == 1
    llm.tone = "warm"
    llm.complete(RIVER)
    assert llm.count == 2


async def test_structured_output_is_replayed_and_never_prose(make, model, asynchronous):
    llm = KritesLLM(model.script(TWO_TEAS), make(curated=[Curated(TEAS.template, "Coming up.")]))
    for _ in range(2):
        predict = llm.astructured_predict if asynchronous else llm.structured_predict
        order = predict(Order, TEAS)
        assert (await order if asynchronous else order) == Order(item="tea", qty=2)
    assert list(llm.stream_structured_predict(Order, TEAS)) == [Order(item="tea", qty=2)]
    assert [o.qty async for o in await llm.astream_structured_predict(Order, TEAS)] == [2]
    assert llm.as_structured_llm(Order).complete(TEAS.template).raw == Order(item="tea", qty=2)
    assert model.calls == 1


def test_structured_output_serves_only_the_same_question_and_schema(llm, model, embedder):
    class Item(BaseModel):
        item: str

    model.script(*[TWO_TEAS] * 3)
    llm.structured_predict(Order, TEAS)
    assert llm.structured_predict(Item, TEAS) == Item(item="tea")
    near = embedder.place("two teas please", near=TEAS.template, cosine=0.999)
    llm.structured_predict(Order, PromptTemplate(near))
    assert model.calls == 3


def test_object_that_json_would_change_passes_through_with_one_warning(llm, model, caplog):
    class Login(BaseModel):
        item: SecretStr

    model.script(TWO_TEAS, TWO_TEAS)
    for _ in range(2):
        assert llm.structured_predict(Login, TEAS).item.get_secret_value() == "tea"
    assert caplog.text.count("cannot be stored as plain data") == 1


def test_argument_that_cannot_be_compared_passes_through_with_one_warning(llm, model, caplog):
    for _ in range(2):
        llm.complete(RIVER, processor=object())
    assert model.calls == 2
    assert caplog.text.count("cannot be compared") == 1


def test_providers_extra_fields_survive_and_several_choices_are_never_cut_to_one(krites):
    class Cited(CompletionResponse):
        citations: list

    class Provider(Model):
        def complete(self, prompt, n=1, **kwargs):
            text = super().complete(prompt).text
            return Cited(text=text, citations=["atlas"], raw={"choices": [{}] * n})

    llm = KritesLLM(Provider(), krites)
    assert [llm.complete(RIVER).citations for _ in range(2)] == [["atlas"]] * 2
    assert llm.calls == 1
    assert [len(llm.complete(RIVER, n=3).raw["choices"]) for _ in range(2)] == [3, 3]


def test_editing_a_hit_does_not_reach_the_cache(llm):
    for _ in range(3):
        reply = llm.chat(turns(RIVER))
        assert reply.message.content == "Answer number 1."
        reply.message.content = "edited"


def test_tokens_are_counted_once_and_savings_apart(llm, krites):
    counter = TokenCountingHandler(tokenizer=str.split)
    Settings.callback_manager = CallbackManager([counter])
    Settings.llm = llm
    for _ in range(4):
        Settings.llm.complete(RIVER)
    assert counter.total_llm_token_count == 70
    tokens = krites.stats().tokens
    assert (tokens["generated"]["scripted"].input_tokens, tokens["saved"]["scripted"].calls) == (
        50,
        3,
    )


@pytest.mark.parametrize("way", WAYS)
async def test_only_a_good_answer_is_stored(llm, model, krites, way):
    model.script(RuntimeError("down"), " ", ("The Ni", "length"), ("No.", "refusal"), "The Nile.")
    with pytest.raises(RuntimeError, match="down"):
        await ask(llm, way, RIVER)
    for _ in range(3):
        await ask(llm, way, RIVER)
    assert krites.stats().dynamic_entries == 0
    assert [(await ask(llm, way, RIVER))[0] for _ in range(2)] == ["The Nile."] * 2


@pytest.mark.parametrize(
    ("raw", "stored"),
    [
        (None, True),
        ({"done_reason": "stop"}, True),
        ({"done_reason": "length"}, False),
        ({"candidates": [{"finish_reason": "STOP"}]}, True),
        ({"candidates": [{"finish_reason": "SAFETY"}]}, False),
        ({"stopReason": "max_tokens"}, False),
        ({"status": "completed"}, True),
        ({"status": "incomplete"}, False),
        ({"type": "response.incomplete"}, False),
        ({"choices": [{"finish_reason": "stop", "message": {"refusal": "No."}}]}, False),
    ],
)
def test_other_providers_stop_reasons(krites, raw, stored):
    class Provider(Model):
        def complete(self, prompt, **kwargs):
            return CompletionResponse(text="The Nile.", raw=raw)

    KritesLLM(Provider(), krites).complete(RIVER)
    assert krites.stats().dynamic_entries == stored


def test_each_attachment_has_its_own_answer(llm, model, tmp_path):
    upload = tmp_path / "upload.png"
    blocks = [
        ImageBlock(image=b"red", image_mimetype="image/png"),
        ImageBlock(image=b"blue", image_mimetype="image/png"),
        AudioBlock(audio=b"red", format="wav"),
        DocumentBlock(data=b"red", document_mimetype="application/pdf"),
    ]

    def look(*attached):
        return llm.chat([ChatMessage(blocks=[TextBlock(text=LOCK.question), *attached])])

    assert LOCK.answer not in {look(block).message.content for block in blocks * 2}
    for content in (b"red", b"blue", b"blue"):
        upload.write_bytes(content)
        look(ImageBlock(path=upload))
    assert model.calls == len(blocks) + 2
    assert look().message.content == LOCK.answer


def test_files_given_as_options_go_by_content(llm, model):
    for content in (b"red", b"blue", b"red"):
        llm.complete(RIVER, image=io.BytesIO(content))
    assert model.calls == 2


def test_expired_cleared_and_retired_answers_are_not_served(make, model, clock):
    krites = make(curated=[LOCK], policy=Policy(ttl_seconds=60))
    llm = KritesLLM(model, krites)
    llm.complete(RIVER)
    clock.advance(61)
    assert llm.complete(RIVER).text == "Answer number 2."
    krites.clear()
    assert llm.complete(RIVER).text == "Answer number 3."
    krites.curate([Curated(LOCK.question, "Phone us.", "lock")])
    assert llm.complete(LOCK.question).text == "Phone us."
    krites.retire("lock")
    assert llm.complete(LOCK.question).text == "Answer number 4."


@pytest.mark.parametrize(
    "data",
    [
        None,
        "text",
        {"version": 0},
        {"chat": {"message": {"additional_kwargs": {}, "blocks": [{"block_type": "os.system"}]}}},
    ],
)
def test_unknown_stored_data_is_a_miss_and_is_replaced(llm, model, krites, monkeypatch, data):
    finish = krites.finish
    with monkeypatch.context() as patch:
        patch.setattr(
            krites, "finish", lambda *args, **given: finish(*args, **given | {"data": data})
        )
        llm.chat(turns(RIVER))
    assert [llm.chat(turns(RIVER)).message.content for _ in range(2)] == ["Answer number 2."] * 2


def test_broken_embedder_never_fails_a_call(llm, krites, embedder):
    embedder.embed = lambda texts: 1 / 0
    assert llm.complete(RIVER).text == "Answer number 1."
    assert krites.stats().faults


def test_secrets_are_neither_stored_nor_logged(make, tmp_path, judge, embedder, caplog):
    caplog.set_level("DEBUG", "krites")
    krites = make(curated=[LOCK])
    llm = KritesLLM(Model(api_key="CANARY-4417"), krites)
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    llm.complete(question, extra_headers={"x-key": "CANARY-4417"})
    llm.complete(RIVER, extra_headers={"x-key": "CANARY-4417"})
    krites.drain()
    shown = repr([llm, llm.to_dict(), judge.cases, krites.stats(), caplog.text]).encode()
    stored = b"".join(p.read_bytes() for p in (tmp_path / "store").rglob("*") if p.is_file())
    assert RIVER.encode() in stored
    assert b"CANARY" not in shown + stored


def test_wrapper_stands_in_for_the_llm(llm, model, krites):
    llm.system_prompt, llm.temperature = "Be brief.", 0.5
    assert (model.system_prompt, model.temperature, llm.max_tokens) == ("Be brief.", 0.5, 100)
    assert llm.metadata == model.metadata
    llm.predict(PromptTemplate(RIVER))
    assert model._prompts == ["Be brief.\n\nName a river"]
    assert llm.model_copy(update={"temperature": 1.0}).wrapped.temperature == 1.0
    assert copy.deepcopy(llm).krites is krites
    assert KritesLLM(llm, krites).wrapped is model
    assert pickle.loads(pickle.dumps(llm)).complete(RIVER).text.startswith("Answer")


def test_bad_arguments_name_the_fix(model, krites):
    with pytest.raises(ConfigError, match="pass a LlamaIndex LLM"):
        KritesLLM("claude", krites)
    with pytest.raises(ConfigError, match="pass Krites"):
        KritesLLM(model, ".krites")
    with pytest.raises(ConfigError, match="curated_for"):
        KritesLLM(model, krites, curated_for="every")
    with pytest.raises(ConfigError, match="wrap the plain LLM first"):
        KritesLLM(model.as_structured_llm(Order), krites)
