"""`KritesQueryEngine` by default: curated answers, and the model calls beneath it one by one."""

from contextvars import ContextVar

import pytest
from llama_index.core.llms import LLM
from llama_index.core.prompts import ChatPromptTemplate, PromptTemplate
from llama_index.core.query_engine import (
    CustomQueryEngine,
    RetrieverQueryEngine,
    RouterQueryEngine,
    SubQuestionQueryEngine,
)
from llama_index.core.question_gen import LLMQuestionGenerator
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.selectors import LLMSingleSelector
from llama_index.core.tools import QueryEngineTool
from pydantic import ConfigDict

from krites_llamaindex import KritesLLM, KritesQueryEngine, krites_context
from tests.llamaindex.fakes import LOCK, RIVER, Model, index_of, query

FRENCH = "{context_str}\nTranslate into French: {query_str}"
balance = ContextVar("balance")


@pytest.fixture
def wrap(krites):
    return lambda engine, **options: KritesQueryEngine(engine, krites, version=1, **options)


@pytest.mark.parametrize("wrapped_llm", [False, True])
async def test_retrieval_runs_each_time_and_the_model_once(
    wrap, index, model, llm, words, krites, wrapped_llm, streaming, asynchronous
):
    engine = wrap(index.as_query_engine(llm if wrapped_llm else model, streaming=streaming))
    results = [await query(engine, q, asynchronous) for q in (RIVER, RIVER, LOCK.question)]
    assert [text for _, text in results] == ["Answer number 1."] * 2 + [LOCK.answer]
    origins = [response.metadata.get("krites", {}).get("origin") for response, _ in results]
    assert origins == [None, "generated", "curated"]
    assert (model.calls, words.queries, krites.stats().lookups) == (1, 2, 3)


def test_engine_itself_stays_uncached(wrap, index, model):
    inner = index.as_query_engine(model)
    wrap(inner).query(RIVER)
    assert [str(inner.query(q)) for q in (RIVER, LOCK.question)] == [
        f"Answer number {n}." for n in "23"
    ]


def test_two_corpora_share_nothing_under_one_version(wrap, model):
    engines = [wrap(index_of(f"Returns: {n} days.").as_query_engine(model)) for n in (14, 45)]
    assert [str(engine.query(RIVER)) for engine in engines] == [f"Answer number {n}." for n in "12"]


class Personal(CustomQueryEngine):
    llm: LLM
    tickets: list

    def custom_query(self, query_str):
        self.tickets.append(query_str)
        return f"{balance.get()} euros. {self.llm.complete(query_str)}"


def test_apps_code_runs_for_every_query(wrap, model):
    engine = wrap(Personal(llm=model, tickets=[]))
    for amount in (120, 7, 7):
        balance.set(amount)
        assert str(engine.query("What is my balance?")) == f"{amount} euros. Answer number 1."
    assert len(engine.tickets) == 3


def test_engine_that_refuses_another_llm_still_works(wrap, model):
    class Strict(Personal):
        model_config = ConfigDict(validate_assignment=True)
        llm: Model

    balance.set(0)
    assert str(wrap(Strict(llm=model, tickets=[])).query(RIVER)) == "0 euros. Answer number 1."


def test_engine_whose_prompt_cannot_be_seen_needs_curated_for(wrap, llm, krites, judge, caplog):
    balance.set(0)
    inner = Personal(llm=llm, tickets=[])
    for _ in range(2):
        assert str(wrap(inner).query(LOCK.question)) == "0 euros. Answer number 1."
        krites.drain()
    assert (caplog.text.count("curated_for"), judge.cases) == (1, [])
    assert str(wrap(inner, curated_for="all").query(LOCK.question)) == LOCK.answer


EXAMPLES = [("user", "Good day"), ("assistant", "Bonjour"), ("user", "{context_str} {query_str}")]
PROMPTS = {
    "template": ({}, {"text_qa_template": PromptTemplate(FRENCH)}),
    "refine template": ({}, {"refine_template": PromptTemplate(FRENCH + "{existing_answer}")}),
    "examples": ({}, {"text_qa_template": ChatPromptTemplate.from_messages(EXAMPLES)}),
    "system prompt": ({"system_prompt": "Translate into French."}, {}),
    "wrapper prompt": ({"query_wrapper_prompt": PromptTemplate("In French: {query_str}")}, {}),
    "formatter": ({"completion_to_prompt": lambda text: f"In French: {text}"}, {}),
}


@pytest.mark.parametrize(("settings", "options"), PROMPTS.values(), ids=PROMPTS)
@pytest.mark.parametrize("piece", ["llm", "engine"])
def test_every_prompt_counts(wrap, index, krites, judge, piece, settings, options):
    def answer(**given):
        llm = Model(**settings)
        if piece == "engine":
            return str(wrap(index.as_query_engine(llm, **options), **given).query(LOCK.question))
        engine = index.as_query_engine(KritesLLM(llm, krites, **given), **options)
        return str(engine.query(LOCK.question))

    judge.hold()
    assert [answer(), answer(curated_for="all")] == ["Answer number 1.", LOCK.answer]


def test_judge_is_asked_once_and_its_approval_then_skips_retrieval(
    wrap, index, model, krites, judge, words
):
    engine = wrap(index.as_query_engine(model, text_qa_template=PromptTemplate(FRENCH)))
    engine.query(LOCK.question)
    krites.drain()
    assert [case.instructions for case in judge.cases] == [FRENCH]
    assert (str(engine.query(LOCK.question)), words.queries) == (LOCK.answer, 1)


@pytest.mark.parametrize("template", [None, PromptTemplate(FRENCH)])
def test_prompt_of_an_engine_behind_a_router_counts(wrap, index, model, judge, template):
    judge.hold()
    model.script('[{"choice": 1, "reason": "The shop."}]')
    inner = index.as_query_engine(model, text_qa_template=template)
    tool = QueryEngineTool.from_defaults(inner, description="The shop")
    engine = wrap(RouterQueryEngine(LLMSingleSelector.from_defaults(model), [tool], llm=model))
    answers = {str(engine.query(LOCK.question)) for _ in range(2)}
    assert answers == {"Answer number 2." if template else LOCK.answer}


def test_model_call_that_writes_sub_questions_is_cached_too(wrap, index, model):
    model.script('{"items": [{"sub_question": "When do you open?", "tool_name": "shop"}]}')
    tool = QueryEngineTool.from_defaults(index.as_query_engine(model), name="shop")
    writer = LLMQuestionGenerator.from_defaults(model)
    inner = SubQuestionQueryEngine.from_defaults([tool], model, writer, use_async=False)
    assert [str(wrap(inner).query(RIVER)) for _ in range(2)] == ["Answer number 3."] * 2
    assert model.calls == 3


def test_retrievers_own_model_call_gets_no_curated_answer(index, llm, words):
    class Rewriting(BaseRetriever):
        def _retrieve(self, query_bundle):
            return index.as_retriever().retrieve(llm.complete(query_bundle.query_str).text)

    RetrieverQueryEngine.from_args(Rewriting(), llm).query(LOCK.question)
    assert words._queries == ["Answer number 1."]


def test_life_of_a_call_reaches_the_model_call(wrap, index, model, clock):
    engine = wrap(index.as_query_engine(model))
    with krites_context(ttl_seconds=60):
        engine.query(RIVER)
        assert str(engine.query(RIVER)) == "Answer number 1."
        clock.advance(61)
        assert str(engine.query(RIVER)) == "Answer number 2."
