import pytest
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.base.llms.types import TextBlock, ThinkingBlock, ToolCallBlock
from llama_index.core.tools import FunctionTool

from krites_llamaindex import KritesLLM, krites_context
from tests.llamaindex.fakes import LOCK, ToolModel

QUESTION = "Is K7 in stock?"


def stock_call(id="call_1", sku="K7"):
    return ToolCallBlock(tool_call_id=id, tool_name="stock", tool_kwargs={"sku": sku})


@pytest.fixture
def levels():
    return [4, 4, 0]


@pytest.fixture
def tools(levels):
    def stock(sku: str) -> int:
        """How many are left."""
        return levels.pop(0)

    return [FunctionTool.from_defaults(stock)]


async def test_agent_runs_its_tools_every_time_and_asks_again_on_a_new_result(
    krites, tools, levels, streaming
):
    llm = KritesLLM(ToolModel().script([stock_call()], "Four left.", "Sold out."), krites)
    agent = FunctionAgent(tools=tools, llm=llm, streaming=streaming)
    answers = [str(await agent.run(QUESTION)) for _ in range(3)]
    assert answers == ["Four left.", "Four left.", "Sold out."]
    assert (llm.calls, levels) == (3, [])


async def test_react_agent_on_a_plain_llm(model, krites, tools, levels, embedder):
    action = 'Thought: Look.\nAction: stock\nAction Input: {"sku": "K7"}'
    model.script(action, "Thought: Done.\nAnswer: Four.", "Thought: No.\nAnswer: Ask later.")
    agent = ReActAgent(tools=tools, llm=KritesLLM(model, krites, curated_for="all"))
    near = embedder.place("is K7 in stock", near=QUESTION, cosine=0.999)
    answers = [str(await agent.run(question)) for question in (QUESTION, QUESTION, near)]
    assert answers == ["Four.", "Four.", "Ask later."]
    assert levels == [0]


def test_hit_has_every_part_in_order_with_fresh_call_ids(krites, tools):
    parts = [ThinkingBlock(content="Hm."), TextBlock(text="Checking.")]
    parts += [stock_call("call_1"), stock_call("call_2", "K8")]
    llm = KritesLLM(ToolModel().script(parts), krites)
    replies = [llm.chat_with_tools(tools, QUESTION) for _ in range(2)]
    replies += llm.stream_chat_with_tools(tools, QUESTION)
    for reply in replies:
        assert reply.message.blocks[:2] == parts[:2]
        assert [block.tool_kwargs["sku"] for block in reply.message.blocks[2:]] == ["K7", "K8"]
    ids = {call.tool_id for reply in replies for call in llm.get_tool_calls_from_response(reply)}
    assert (len(ids), llm.calls) == (6, 1)


def test_tool_call_is_for_the_same_question_and_tools_only(krites, tools, embedder):
    llm = KritesLLM(ToolModel().script([stock_call()]), krites)
    llm.chat_with_tools(tools, QUESTION)
    llm.chat_with_tools(tools, embedder.place("is K7 in stock", near=QUESTION, cosine=0.999))
    llm.chat_with_tools([FunctionTool.from_defaults(lambda sku: 1, name="price")], QUESTION)
    assert llm.calls == 3


@pytest.mark.parametrize("kind", [FunctionAgent, ReActAgent])
async def test_judge_sees_the_tools_before_an_agent_gets_a_curated_answer(
    krites, tools, judge, kind
):
    agent = kind(tools=tools, llm=KritesLLM(ToolModel(), krites))
    judge.hold()
    assert str(await agent.run(LOCK.question)) == "Answer number 1."
    judge.resume()
    krites.drain()
    assert {case.tools for case in judge.cases} == {(("stock", tools[0].metadata.description),)}
    assert str(await agent.run(LOCK.question)) == LOCK.answer


@pytest.mark.parametrize(("required", "served"), [(False, True), (True, False)])
def test_curated_answer_needs_the_model_to_have_a_choice(krites, tools, required, served):
    llm = KritesLLM(ToolModel(), krites, curated_for="all")
    reply = llm.chat_with_tools(tools, LOCK.question, tool_required=required)
    assert (reply.message.content == LOCK.answer) is served


async def test_tenant_reaches_an_agents_steps(krites, tools):
    agent = FunctionAgent(tools=tools, llm=KritesLLM(ToolModel(), krites))
    answers = []
    for tenant in ("north", "south", "north"):
        with krites_context(tenant=tenant):
            answers.append(str(await agent.run("Hello")))
    assert answers == ["Answer number 1.", "Answer number 2.", "Answer number 1."]
