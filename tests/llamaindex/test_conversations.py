"""Curated answers in the conversations of LlamaIndex's chat engines and agents."""

import pytest
from llama_index.core.agent.workflow import AgentStream, AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.chat_engine import CondenseQuestionChatEngine, SimpleChatEngine
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.prompts import PromptTemplate
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context

from krites_core import Curated, Policy, Verdict
from krites_llamaindex import KritesLLM, KritesQueryEngine, krites_context
from tests.llamaindex.fakes import LOCK, RIVER, Model, Order, ToolModel, ask, query

WELCOME = ChatMessage("Hello! How can I help you today?", role="assistant")
OLD_PLAN = "hi, I'm on the old plan"
FOLLOW_UP = Curated("How much is it?", "The card is free.", "price")
BANK = "You are a bank's assistant."


def stock(sku: str) -> int:
    """How many are left."""
    return 4


class Engine:
    """`say` gives a turn's streamed or whole text, and the provenance that the app can see."""

    def __init__(self, kind, llm, index, streaming, asynchronous, history, system_prompt):
        self.memory = ChatMemoryBuffer.from_defaults(chat_history=list(history))
        given = {"llm": llm, "memory": self.memory, "system_prompt": system_prompt}
        simple = kind == "simple"
        self.chat = (
            SimpleChatEngine.from_defaults(**given)
            if simple
            else index.as_chat_engine(kind, **given)
        )
        self.method = "a" * asynchronous + "stream_" * streaming + "chat"

    async def say(self, message):
        response = getattr(self.chat, self.method)(message)
        response = await response if self.method.startswith("a") else response
        if self.method == "astream_chat":
            text = "".join([token async for token in response.async_response_gen()])
        else:
            text = "".join(response.response_gen) if "stream" in self.method else response.response
        return text, response.metadata.get("krites")


class Agent:
    def __init__(self, kind, llm, index, streaming, asynchronous, history, system_prompt):
        self.memory = ChatMemoryBuffer.from_defaults(chat_history=list(history))
        build = ReActAgent if kind == "react" else FunctionAgent
        agent = build(llm=llm, streaming=streaming, system_prompt=system_prompt)
        self.agent = AgentWorkflow([agent]) if kind == "workflow" else agent
        self.streaming, self.context = streaming, Context(self.agent)

    async def say(self, message):
        run = self.agent.run(message, ctx=self.context, memory=self.memory)
        deltas = [e.delta async for e in run.stream_events() if isinstance(e, AgentStream)]
        output = await run
        assert not self.streaming or "".join(deltas).endswith(str(output))
        return str(output), output.raw.get("krites")


ENGINES = ("simple", "context", "condense_plus_context")
AGENTS = ("function", "react", "workflow")
APPS = [(kind, a) for kind in ENGINES for a in (False, True)] + [(kind, True) for kind in AGENTS]


@pytest.fixture(params=APPS, ids=lambda app: app[0] + "-async" * app[1])
def start(request, index, streaming):
    kind, asynchronous = request.param

    def start(krites, *history, system_prompt=None, curated_for=None):
        model = ToolModel() if kind in ("function", "workflow") else Model(chats=True)
        model.script(*["Hello! How can I help?"] * 2)
        llm = KritesLLM(model, krites, curated_for=curated_for)
        app = Agent if kind in AGENTS else Engine
        return app(kind, llm, index, streaming, asynchronous, history, system_prompt)

    return start


async def test_greetings_do_not_end_the_first_turn_and_the_hit_lands_in_memory(start, krites):
    chat = start(krites, WELCOME)
    assert (await chat.say("hi"))[1] is None
    text, provenance = await chat.say(LOCK.question)
    assert (text, provenance["origin"]) == (LOCK.answer, "curated")
    # A ReAct agent remembers its thought too, as it does on a miss.
    remembered = [(m.role.value, m.content.split("Answer: ")[-1]) for m in chat.memory.get_all()]
    assert remembered[-2:] == [("user", LOCK.question), ("assistant", LOCK.answer)]


async def test_later_turn_gets_a_curated_answer_only_if_it_stands_alone(start, krites, judge):
    judge.decide = lambda case: Verdict(case.candidates[0].id, "", case.question == LOCK.question)
    krites.curate([FOLLOW_UP])

    async def served():
        chat = start(krites)
        await chat.say(OLD_PLAN)
        return [(await chat.say(e.question))[0] == e.answer for e in (LOCK, FOLLOW_UP)]

    assert await served() == [False, False]
    krites.drain()
    assert await served() == [True, False]


async def test_judge_sees_the_apps_system_prompt_alone(start, krites, judge):
    assert (await start(krites, system_prompt=BANK).say(LOCK.question))[0] != LOCK.answer
    krites.drain()
    assert [case.instructions for case in judge.cases] == [BANK]
    assert (await start(krites, WELCOME, system_prompt=BANK).say(LOCK.question))[0] == LOCK.answer


async def test_same_entry_is_not_served_twice_running(start, make):
    chat = start(make(curated=[LOCK], policy=Policy(turns="any"), judge=None))
    assert [(await chat.say(LOCK.question))[0] == LOCK.answer for _ in range(2)] == [True, False]


async def test_audience_picks_the_answer_and_the_hit_id_takes_feedback(start, make):
    german = Curated(LOCK.question, "Karte sperren.", "de", audience={"locale": "de"})
    krites = make(curated=[LOCK, german])
    with krites_context(audience={"locale": "de"}):
        text, provenance = await start(krites).say(LOCK.question)
    assert (text, provenance["curated_id"]) == (german.answer, "de")
    krites.feedback(provenance["hit_id"], helpful=True)
    assert (await start(krites).say(LOCK.question))[0] == LOCK.answer


@pytest.mark.parametrize(("turns", "served"), [("first", False), ("any", True)])
async def test_policy_on_turns_holds(make, index, judge, turns, served):
    judge.decide = lambda case: Verdict(LOCK.id, "", True)
    krites = make(curated=[LOCK], policy=Policy(turns=turns))
    for _ in range(2):
        chat = index.as_chat_engine("context", llm=KritesLLM(Model(), krites))
        chat.chat(OLD_PLAN)
        assert (chat.chat(LOCK.question).response == LOCK.answer) is served
        krites.drain()


def test_refining_a_generated_draft_never_gets_a_curated_answer(make, index):
    llm = KritesLLM(Model(), make(curated=[LOCK], policy=Policy(turns="any"), judge=None))
    french = PromptTemplate("{context_str}\nAnswer in French: {query_str}")
    engine = index.as_query_engine(llm, response_mode="refine", text_qa_template=french)
    assert str(engine.query(LOCK.question)) == "Answer number 2."


@pytest.mark.parametrize("wrap_engine", [False, True])
def test_condensed_question_is_looked_up_as_it_was_rewritten(index, llm, krites, wrap_engine):
    engine = index.as_query_engine(llm)
    engine = KritesQueryEngine(engine, krites, version=1) if wrap_engine else engine
    llm.script("Noted.", LOCK.question)
    chat = CondenseQuestionChatEngine.from_defaults(engine, llm=llm)
    chat.chat("I lost my card")
    response = chat.chat("How do I lock it?")
    assert (response.response, response.metadata["krites"]["origin"]) == (LOCK.answer, "curated")
    assert chat.chat_history[-1].content == LOCK.answer
    llm.script(LOCK.question)
    assert chat.chat("I tried that").response == "Answer number 4."


async def test_call_that_needs_a_tool_gets_no_prose_from_the_cache(krites, asynchronous):
    call = ToolCallBlock(tool_call_id="call_1", tool_name="stock", tool_kwargs={"sku": "K7"})
    llm = KritesLLM(ToolModel().script("No.", [call]), krites, curated_for="all")
    tools = [FunctionTool.from_defaults(stock)]

    async def answer(**options):
        if asynchronous:
            return str(await llm.apredict_and_call(tools, LOCK.question, **options))
        return str(llm.predict_and_call(tools, LOCK.question, **options))

    assert await answer() == "No."
    assert [await answer(), await answer(error_on_no_tool_call=False)] == ["4", LOCK.answer]


@pytest.mark.parametrize(
    "setting",
    [{"initial_tool_choice": "stock"}, {"output_cls": Order}, {"initial_state": {"plan": "old"}}],
)
@pytest.mark.filterwarnings("ignore:There was a problem with the generation")
async def test_agent_that_must_do_more_than_answer_gets_no_curated_answer(krites, setting):
    llm = KritesLLM(ToolModel(), krites, curated_for="all")
    agent = FunctionAgent(tools=[stock], llm=llm, **setting)
    assert str(await agent.run(LOCK.question)) == "Answer number 1."


async def test_agent_that_has_used_a_tool_finishes_its_own_answer(make):
    krites = make(curated=[LOCK], policy=Policy(turns="any"))
    call = ToolCallBlock(tool_call_id="call_1", tool_name="add", tool_kwargs={})

    def add() -> str:
        """Adds the curated entry."""
        krites.curate([Curated(RIVER, "The Nile.")])
        return "Added."

    llm = KritesLLM(ToolModel().script([call]), krites, curated_for="all")
    agent = FunctionAgent(tools=[add], llm=llm)
    assert [str(await agent.run(RIVER)) for _ in range(2)] == ["Answer number 2.", "The Nile."]


@pytest.mark.parametrize("piece", ["llm", "engine"])
async def test_thumbs_down_drops_a_generated_answer(llm, krites, index, piece, asynchronous):
    engine = KritesQueryEngine(index.as_query_engine(llm), krites, version=1)

    async def answer():
        if piece == "llm":
            return await ask(llm, "a" * asynchronous + "stream_chat", RIVER)
        response, text = await query(engine, RIVER, asynchronous)
        return text, response.metadata.get("krites")

    await answer()
    krites.feedback((await answer())[1]["hit_id"], helpful=False)
    assert await answer() == ("Answer number 2.", None)
