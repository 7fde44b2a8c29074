"""Runs that fail, fall back or use tools, and faults in the adapter itself."""

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import CompletionResponse
from llama_index.core.output_parsers import PydanticOutputParser
from llama_index.core.program import LLMTextCompletionProgram
from llama_index.core.query_engine import CustomQueryEngine
from llama_index.core.tools import FunctionTool, QueryEngineTool

from krites_llamaindex import KritesLLM
from tests.llamaindex.fakes import RIVER, Model, Order, ToolModel, query, replaying

SORRY = "Sorry, try again later."
REFUND = "Refund order 7"


class Steps(CustomQueryEngine):
    """Answers with the first of its steps that does not raise."""

    steps: list

    def custom_query(self, query_str):
        for step in self.steps:
            try:
                return str(step(query_str))
            except TimeoutError:
                continue
        return SORRY


def failing_stream(model):
    return lambda question: "".join(chunk.delta for chunk in model.stream_complete(question))


@pytest.mark.parametrize("step", ["llm", "stream", "engine"])
async def test_apology_after_a_failure_is_not_stored(krites, model, index, step, asynchronous):
    model.script(TimeoutError(), "The Nile.")
    steps = {
        "llm": model.complete,
        "stream": failing_stream(model),
        "engine": index.as_query_engine(model).query,
    }
    engine = replaying(Steps(steps=[steps[step]]), krites)
    texts = [(await query(engine, RIVER, asynchronous))[1] for _ in range(3)]
    assert (texts, model.calls) == ([SORRY, "The Nile.", "The Nile."], 2)


def test_llm_that_apologises_for_the_one_inside_it_is_not_stored(krites, model):
    class Polite(Model):
        inner: Model

        def complete(self, prompt, formatted=False, **kwargs):
            try:
                return self.inner.complete(prompt)
            except TimeoutError:
                return CompletionResponse(text=SORRY)

    llm = KritesLLM(Polite(inner=model.script(TimeoutError(), "The Nile.")), krites)
    assert [llm.complete(RIVER).text for _ in range(3)] == [SORRY, "The Nile.", "The Nile."]


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    def refund(order: str) -> str:
        """Pays an order back."""
        refunds.append(order)
        return "Refunded."

    return FunctionTool.from_defaults(refund)


@pytest.mark.parametrize(("replay_tools", "runs"), [(False, 3), (True, 1)])
async def test_tools_run_each_time_unless_replayed(
    krites, refund, refunds, replay_tools, runs, asynchronous
):
    engine = replaying(Steps(steps=[refund]), krites, replay_tools=replay_tools)
    texts = [(await query(engine, REFUND, asynchronous))[1] for _ in range(3)]
    assert (texts, len(refunds)) == (["Refunded."] * 3, runs)


def test_answer_made_with_a_tool_is_replayed_only_for_the_same_words(
    krites, embedder, refund, refunds
):
    near = embedder.place("Please refund order 7", near=REFUND, cosine=0.99)
    engine = replaying(Steps(steps=[refund]), krites, replay_tools=True)
    for question in (REFUND, near, REFUND):
        engine.query(question)
    assert refunds == [REFUND, near]


async def test_tools_of_an_agent_inside_an_engine_run_each_time(krites, refund, refunds):
    step = [ToolCallBlock(tool_call_id="call_1", tool_name="refund", tool_kwargs={"order": "7"})]
    agent = FunctionAgent(tools=[refund], llm=ToolModel().script(*[step, "Done."] * 2))

    class Asking(Steps):
        async def acustom_query(self, query_str):
            return str(await agent.run(query_str))

    engine = replaying(Asking(steps=[]), krites)
    assert [str(await engine.aquery(REFUND)) for _ in range(2)] == ["Done."] * 2
    assert (refunds, krites.stats().dynamic_entries) == (["7", "7"], 0)


def test_tool_that_only_queries_does_not_stop_caching(krites, model, index):
    tool = QueryEngineTool.from_defaults(index.as_query_engine(model))
    engine = replaying(Steps(steps=[tool]), krites)
    assert [str(engine.query(RIVER)) for _ in range(2)] == ["Answer number 1."] * 2


async def test_reply_that_did_not_parse_is_dropped(llm, model, asynchronous):
    model.script("Two teas.", '{"item": "tea", "qty": 2}')
    program = LLMTextCompletionProgram.from_defaults(
        output_cls=Order, prompt_template_str="Two teas, please", llm=llm
    )

    async def order():
        return await program.acall() if asynchronous else program()

    with pytest.raises(ValueError, match="Could not extract json"):
        await order()
    assert ([(await order()).qty for _ in range(2)], model.calls) == ([2, 2], 2)


def test_reply_to_a_similar_question_that_did_not_parse_is_dropped(llm, model, embedder):
    near = embedder.place("Please order two teas", near="Order two teas", cosine=0.99)
    model.script("Two teas.", '{"item": "tea", "qty": 2}')
    parser = PydanticOutputParser(Order)
    llm.complete("Order two teas")
    with pytest.raises(ValueError, match="Could not extract json"):
        parser.parse(llm.complete(near).text)
    assert parser.parse(llm.complete(near).text).qty == 2


def test_fault_inside_the_adapter_is_counted_and_the_model_answers(llm, krites, tmp_path):
    assert llm.complete(RIVER, image=tmp_path / "lost.png").text == "Answer number 1."
    assert krites.stats().faults == {"adapter": 1}
