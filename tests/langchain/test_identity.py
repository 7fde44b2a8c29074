"""Things that look alike to a repr, and must not share an answer."""

from datetime import date

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_core.caches import BaseCache
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda, RunnablePick
from pydantic import PrivateAttr

from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.adapter.holders import Bot, Slotted
from tests.langchain.support import FAQ, RIVER, Completer, Echo, claude, origin, tenant

REPLAY = {"version": 1, "reuse_generated": True}


def closure(setting):
    return lambda question: f"{setting}: {question}"


# tests/adapter/test_fingerprint.py has the other kinds.
BUILDS = {
    "built-in method": lambda s: (s + ": {}").format,
    "method": lambda s: Bot(s).run,
    "object in a closure": lambda s: closure(Slotted(s)),
}


@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_functions_share_answers_only_if_set_up_alike(krites, build):
    hits = []
    for setting in ("fr", "de", "fr"):
        KritesRunnable(RunnableLambda(build(setting)), krites, **REPLAY).invoke(RIVER)
        hits.append(sum(krites.stats().hits.values()))
    assert hits == [0, 0, 1]


def recording(level):
    """Two of these have the same repr."""
    return np.pad(np.full(16_000, level), 100)


def attached(audio):
    return [HumanMessage([{"type": "text", "text": RIVER}, {"type": "audio", "audio": audio}])]


def test_attachment_with_a_lossy_repr_is_not_cached(run, installed, warned):
    replies = [run.invoke(Echo(), attached(recording(level))) for level in (1, 2)]
    assert [origin(reply) for reply in replies] == [None, None]
    assert ["cannot be compared" in message for message in warned()] == [True]


@pytest.mark.parametrize("build", [lambda n: bytes([n]) * 9_000, lambda n: date(2026, 1, n)])
def test_attachment_with_a_lossless_repr_is_matched_exactly(installed, build):
    replies = [Echo().invoke(attached(build(n))) for n in (1, 2, 1)]
    assert [origin(reply) for reply in replies] == [None, None, "generated"]


def test_call_argument_with_a_lossy_repr_is_not_cached(installed):
    replies = [Echo().invoke(RIVER, audio=[recording(level)]) for level in (1, 2)]
    assert [origin(reply) for reply in replies] == [None, None]


def test_middleware_does_not_replay_for_an_attachment_with_a_lossy_repr(krites):
    agent = create_agent(Echo(), middleware=[KritesMiddleware(krites, reuse_generated=True)])
    states = [agent.invoke({"messages": attached(recording(level))}) for level in (1, 2)]
    assert [origin(state["messages"][-1]) for state in states] == [None, None]


def test_conversation_that_langchain_cannot_serialise_stays_with_its_tenant(installed):
    messages = [
        HumanMessage(RIVER),
        AIMessage("", tool_calls=[{"name": "sales", "args": {}, "id": "1"}]),
        ToolMessage("Done.", tool_call_id="1", artifact={date(2026, 1, 1): 3}),
    ]
    assert [origin(Echo().invoke(messages, tenant(t))) for t in ("north", "south")] == [None, None]


class Voiced(Echo):
    """It declares none of its settings."""

    voice: object = None
    format: str = ""
    _persona: str = PrivateAttr("plain")


def through_cache(model, krites):
    model.cache = KritesCache(krites)
    return model


def through_wrapper(model, krites):
    return KritesRunnable(RunnableLambda(str) | model, krites, **REPLAY, curated_for="all")


@pytest.mark.parametrize("through", [through_cache, through_wrapper])
@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "voice", "deep"),
        lambda model: setattr(model, "voice", recording(2)),
        lambda model: setattr(model, "voice", lambda text: text.upper()),
        lambda model: setattr(model, "_persona", "pirate"),
    ],
    ids=["field", "array", "function", "private attribute"],
)
def test_setting_that_a_model_does_not_declare_separates_answers(krites, through, change):
    model = Voiced()
    app = through(model, krites)
    app.invoke(RIVER)
    change(model)
    assert [origin(app.invoke(RIVER)) for _ in range(2)] == [None, "generated"]
    assert origin(through(Voiced(), krites).invoke(RIVER)) == "generated"


@pytest.mark.parametrize("through", [through_cache, through_wrapper])
def test_undeclared_format_gets_no_prose(krites, through):
    assert not origin(through(Voiced(format="json"), krites).invoke(FAQ))
    assert origin(through(Voiced(), krites).invoke(FAQ)) == "curated"


@pytest.mark.parametrize("through", [through_cache, through_wrapper])
def test_models_that_cannot_be_read_share_nothing(krites, through, warned):
    replies = [through(Voiced(voice=object()), krites).invoke(RIVER) for _ in range(3)]
    assert [origin(reply) for reply in replies] == [None] * 3
    assert "cannot be compared" in warned()[0]


def test_setting_put_back_to_its_default_is_seen(api, installed):
    model = claude(api, betas=["context-1m-2025-08-07"])
    model.invoke(RIVER)
    model.betas = None
    assert not origin(model.invoke(RIVER))


def test_completion_call_arguments_separate_answers(run, installed):
    llm = Completer()
    answers = [run.invoke(llm, RIVER, max_tokens=limit) for limit in (5, 500, 5)]
    assert answers == [f"Completion {n}." for n in "121"]


def test_chains_differ_in_any_setting_of_any_step(krites):
    def chain(key):
        return {"a": Echo(), "b": Echo() | (lambda _: "Other.")} | RunnablePick(key)

    outputs = [KritesRunnable(chain(key), krites, **REPLAY).invoke(RIVER) for key in "aba"]
    assert (outputs[1], origin(outputs[2])) == ("Other.", "generated")


async def test_cache_of_the_apps_own_around_this_one_keeps_tenants_apart(krites):
    class Relaying(BaseCache):
        """LangChain runs these on another thread for an async call."""

        inner = KritesCache(krites)
        lookup, update, clear = inner.lookup, inner.update, inner.clear

    chat, llm = Echo(cache=Relaying()), Completer(cache=Relaying())
    origins = [origin(await chat.ainvoke(RIVER, tenant(name))) for name in "aba"]
    assert origins == [None, None, "generated"]
    answers = [await llm.ainvoke(RIVER, tenant(name)) for name in "aba"]
    assert answers == [f"Completion {n}." for n in "121"]
