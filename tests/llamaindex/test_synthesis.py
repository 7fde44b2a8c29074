"""`KritesLLM` under LlamaIndex's own synthesizers, chat engines and other users of `predict`."""

import pytest
from llama_index.core.postprocessor import LLMRerank
from llama_index.core.program import LLMTextCompletionProgram
from llama_index.core.prompts import PromptTemplate
from llama_index.core.prompts.default_prompts import DEFAULT_TEXT_TO_SQL_PROMPT

from krites_core import Policy
from krites_llamaindex import KritesLLM
from tests.llamaindex.fakes import LOCK, Model, Order, index_of, query, turns

FRENCH = PromptTemplate("{context_str}\nAnswer in French: {query_str}")
RETURNS = "How long do I have for returns?"


@pytest.fixture(params=[False, True], ids=["completion", "chat"])
def model(request):
    return Model(chats=request.param)


@pytest.mark.parametrize(
    "mode", ["compact", "refine", "tree_summarize", "simple_summarize", "generation"]
)
async def test_curated_answer_comes_back_verbatim_and_is_counted_once(
    index, llm, krites, mode, streaming, asynchronous
):
    engine = index.as_query_engine(llm, response_mode=mode, streaming=streaming, similarity_top_k=3)
    assert (await query(engine, LOCK.question, asynchronous))[1] == LOCK.answer
    assert (llm.calls, krites.stats().lookups) == (0, 1)


async def test_paraphrase_reuses_every_step(index, llm, embedder, streaming, asynchronous):
    engine = index.as_query_engine(llm, response_mode="refine", streaming=streaming)
    near = embedder.place("how long do I have for returns", near=RETURNS, cosine=0.99)
    texts = [(await query(engine, question, asynchronous))[1] for question in (RETURNS, near)]
    assert texts == ["Answer number 2."] * 2
    assert not any("Returns: 14 days" in text for text in embedder.texts)


def test_changed_page_gets_a_new_answer(llm):
    for days, number in ((14, 1), (45, 2), (14, 1)):
        engine = index_of(f"Returns: {days} days.").as_query_engine(llm)
        assert str(engine.query(RETURNS)) == f"Answer number {number}."


@pytest.mark.parametrize("mode", ["accumulate", "compact_accumulate"])
async def test_answers_for_each_document_are_never_curated(index, llm, mode, asynchronous):
    engine = index.as_query_engine(llm, response_mode=mode, use_async=asynchronous)
    first, second = [(await query(engine, LOCK.question, asynchronous))[1] for _ in range(2)]
    assert LOCK.answer not in first
    assert first == second


def test_apps_own_template_goes_to_the_judge_without_the_documents(index, llm, krites, judge):
    engine = index.as_query_engine(llm, text_qa_template=FRENCH, response_mode="refine")
    assert str(engine.query(LOCK.question)) == "Answer number 2."
    engine.query(RETURNS)
    krites.drain()
    assert [case.instructions for case in judge.cases] == [FRENCH.template]
    assert str(engine.query(LOCK.question)) == LOCK.answer


def test_curated_for_accepts_the_apps_own_template(index, model, krites):
    llm = KritesLLM(model, krites, curated_for="all")
    engine = index.as_query_engine(llm, text_qa_template=FRENCH)
    assert str(engine.query(LOCK.question)) == LOCK.answer


def test_llms_system_prompt_holds_curated_answers_back(index, llm):
    llm.system_prompt = "Answer in French."
    assert str(index.as_query_engine(llm).query(LOCK.question)) == "Answer number 1."


def test_steps_that_do_not_answer_the_question_are_never_curated(index, model, krites):
    llm = KritesLLM(model.script(*["Doc: 1, Relevance: 9"] * 2), krites, curated_for="all")
    nodes = index.as_retriever().retrieve(LOCK.question)
    for template in (None, PromptTemplate("Rank {context_str} for {query_str}")):
        rerank = LLMRerank(llm=llm, choice_select_prompt=template)
        assert len(rerank.postprocess_nodes(nodes, query_str=LOCK.question)) == 1
    for template in (DEFAULT_TEXT_TO_SQL_PROMPT, PromptTemplate("Rewrite: {query_str}")):
        assert llm.predict(template, query_str=LOCK.question) != LOCK.answer


def test_curated_for_sees_a_chat_engines_system_prompt_alone(index, model, krites):
    llm = KritesLLM(model, krites, curated_for=lambda prompt: prompt == "You are a bank.")
    for prompt, served in (("You are a bank.", True), ("Translate.", False)):
        chat = index.as_chat_engine("context", llm=llm, system_prompt=prompt)
        assert (chat.chat(LOCK.question).response == LOCK.answer) is served


def test_prompts_that_llamaindex_merged_are_matched_exactly(index, model, make, embedder):
    alike = embedder.vector("anything")
    embedder.vector = lambda text: alike
    llm = KritesLLM(model, make(policy=Policy.paper(0.9)))
    model.script('{"item": "tea", "qty": 1}', '{"item": "jam", "qty": 1}')
    program = LLMTextCompletionProgram.from_defaults(
        output_cls=Order, prompt_template_str="One {item}", llm=llm
    )
    assert [program(item=item).item for item in ("tea", "jam", "tea")] == ["tea", "jam", "tea"]
    chat = index.as_chat_engine("condense_plus_context", llm=llm)
    rewritten = [
        chat._condense_question(turns(topic, "We have them."), "How much is it?")
        for topic in ("Kayaks?", "Tents?", "Kayaks?")
    ]
    assert rewritten == [f"Answer number {n}." for n in (3, 4, 3)]
