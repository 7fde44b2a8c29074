"""Canaries for LlamaIndex's private names and its spans, and what happens if they go."""

import ast
from pathlib import Path

import pytest
from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span_handlers import SimpleSpanHandler
from llama_index.core.llms import LLM

import krites_llamaindex
from krites_core.adapter import model_state
from krites_llamaindex import KritesLLM, KritesQueryEngine, _compat
from tests.llamaindex.fakes import LOCK, RIVER, Order, ToolModel


def test_no_other_module_uses_another_objects_private_names():
    package = Path(krites_llamaindex.__file__).parent
    found = [
        f"{path.name}: {ast.unparse(node)}"
        for path in package.rglob("*.py")
        if path.name != "_compat.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ("_asdict", "_replace")
        and ast.unparse(node.value) not in ("self", "super()")
    ]
    assert found == []


def test_prompt_methods_exist_and_are_the_wrapped_llms(llm, model):
    for name in _compat.PROMPT_METHODS:
        assert hasattr(LLM, name)
        assert getattr(llm, name).__self__ is model


def test_tool_arguments_are_the_wrapped_llms(krites):
    prepared = KritesLLM(ToolModel(), krites)._prepare_chat_with_tools([], user_msg="Hello")
    assert prepared["messages"][0].content == "Hello"


def test_wrapped_engines_prompts_show_through(index, model, krites):
    inner = index.as_query_engine(model)
    assert KritesQueryEngine(inner, krites, version=1).get_prompts() == inner.get_prompts() != {}


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ({}, (False, None)),
        ({"streaming": True}, (True, None)),
        ({"output_cls": Order}, (False, Order)),
    ],
)
def test_synthesizer_tells_its_output(index, model, options, output):
    synthesizer = index.as_query_engine(model, **options)._response_synthesizer
    assert (_compat.output_of(synthesizer), _compat.llm_of(synthesizer)) == (output, model)


def test_only_a_list_of_all_node_ids_is_dropped(index):
    retriever = index.as_retriever()
    for node_ids, kept in ((retriever._node_ids, False), (retriever._node_ids[:1], True)):
        state = model_state(retriever) | {"_node_ids": node_ids}
        _compat.drop_needless_node_ids(state)
        assert ("_node_ids" in state) is kept


def test_only_the_wrapped_llm_opens_spans(llm, monkeypatch):
    spans = SimpleSpanHandler()
    monkeypatch.setattr(get_dispatcher(), "span_handlers", [spans])
    for _ in range(2):
        llm.complete(RIVER)
    assert [span.id_.partition("-")[0] for span in spans.completed_spans] == ["Model.complete"]


async def test_without_spans_a_react_agent_gets_no_curated_answer(krites, monkeypatch):
    llm = KritesLLM(ToolModel(), krites, curated_for="all")
    monkeypatch.setattr(get_dispatcher(), "span_handlers", [])
    assert str(await ReActAgent(tools=[len], llm=llm).run(LOCK.question)) == "Answer number 1."
