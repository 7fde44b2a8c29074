"""Tenants, opting out and bursts, through each piece."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda

from krites_core import Curated, Verdict
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable, krites_context
from tests.langchain.support import (
    CURATED,
    FAQ,
    PATIENCE,
    RIVER,
    Arrivals,
    Completer,
    asking_agent,
    origin,
    tenant,
)
from tests.loopback import Hang, error

INVOICE = "What was on my last invoice? " + "It was long and I lost it somewhere. " * 25


def through_cache(model, krites):
    set_llm_cache(KritesCache(krites))
    return model


def through_wrapper(model, krites):
    return KritesRunnable(model, krites, version=1)


def through_middleware(model, krites):
    agent = create_agent(model, middleware=[KritesMiddleware(krites, reuse_generated=True)])
    return (lambda text: {"messages": [text]}) | agent | (lambda state: state["messages"][-1])


@pytest.fixture(params=[through_cache, through_wrapper, through_middleware])
def through(request):
    return request.param


def test_concurrent_tenants_each_keep_their_own_answer(run, through, model, krites):
    app, configs = through(model, krites), [tenant("north"), tenant("south"), tenant(0), tenant(1)]
    first = [each.text for each in run.together(app, [INVOICE] * 4, configs)]
    assert len(set(first)) == 4
    assert [each.text for each in app.batch([INVOICE] * 4, configs)] == first
    assert [run.invoke(app, INVOICE, config).text for config in configs] == first


def test_promotion_stays_with_its_tenant(through, model, krites, embedder, judge):
    app = through(model, krites)
    paraphrase = embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8)
    app.invoke(paraphrase, tenant("north"))
    assert krites.drain(20)
    judge.hold()
    assert [origin(app.invoke(paraphrase, tenant(t))) for t in ("north", "south")] == [
        "promoted",
        None,
    ]


def test_call_that_opts_out_neither_reads_nor_writes(run, through, model, krites):
    app, off = through(model, krites), {"metadata": {"krites_cache": False}}
    assert [origin(run.invoke(app, question, off)) for question in (FAQ, RIVER)] == [None, None]
    with krites_context(cache=False):
        assert not origin(run.invoke(app, FAQ))
    assert not origin(run.invoke(app, RIVER))


def test_required_tenant_leaves_other_calls_uncached(through, model, make):
    app = through(model, make(require_tenant=True))
    configs = [{}, {}, tenant("north"), tenant("north")]
    assert [origin(app.invoke(RIVER, config)) for config in configs] == [
        None,
        None,
        None,
        "generated",
    ]


def test_metadata_wins_over_the_context(run, through, model, krites):
    app = through(model, krites)
    with krites_context(tenant="north"):
        north, south = run.invoke(app, RIVER).text, run.invoke(app, RIVER, tenant("south")).text
    assert north != south
    assert [run.invoke(app, RIVER, tenant(t)).text for t in ("north", "south")] == [north, south]


def test_tenant_that_is_no_name_is_not_cached(through, model, krites, warned):
    app = through(model, krites)
    assert [origin(app.invoke(RIVER, tenant(object()))) for _ in range(2)] == [None, None]
    assert len(warned()) == 1


async def test_tenant_does_not_outlive_its_call(model, installed):
    await model.ainvoke(RIVER, tenant("north"))
    assert not origin(await model.ainvoke(RIVER))


def test_call_inside_a_chain_can_name_another_tenant(model, installed):
    RunnableLambda(lambda text: model.invoke(text, tenant("south"))).invoke(RIVER, tenant("north"))
    assert [origin(model.invoke(RIVER, tenant(t))) for t in ("north", "south")] == [
        None,
        "generated",
    ]


def test_model_that_calls_another_keeps_its_tenant(model, installed):
    class Router(BaseChatModel):
        @property
        def _llm_type(self):
            return "router"

        def _generate(self, messages, stop=None, **kwargs):
            return ChatResult(
                generations=[ChatGeneration(message=AIMessage(model.invoke("Route?").text))]
            )

    def origins(**run):
        result = Router().generate([[HumanMessage(RIVER)], [HumanMessage(INVOICE)]], **run)
        return [origin(choices[0].message) for choices in result.generations]

    assert origins(**tenant("north")) == [None, None]
    assert origins() == [None, None]
    assert origins(**tenant("north")) == ["generated", "generated"]


def test_completion_llm_takes_its_tenant_from_the_context(run, installed):
    llm, answers = Completer(), []
    for name in ("north", "south", "north"):
        with krites_context(tenant=name):
            answers.append(run.invoke(llm, INVOICE))
    assert answers == ["Completion 1.", "Completion 2.", "Completion 1."]


@pytest.mark.parametrize("in_chain", [False, True])
def test_completion_llm_takes_its_caller_from_metadata(run, installed, in_chain):
    llm = RunnableLambda(str) | Completer() if in_chain else Completer()
    configs = [{}, tenant("north"), {"metadata": {"krites_cache": False}}, {}, tenant("north")]
    assert [run.invoke(llm, INVOICE, c) for c in configs] == [f"Completion {n}." for n in "12312"]


def test_completion_batch_keeps_each_prompts_tenant(installed):
    llm = Completer()
    llm.batch([RIVER, INVOICE, INVOICE], [tenant("north"), {}, tenant("north")])
    asks = [(RIVER, tenant("north")), (RIVER, {}), (INVOICE, {})]
    assert [llm.invoke(*ask) for ask in asks] == [f"Completion {n}." for n in "145"]


def test_audience_comes_from_metadata_or_the_context(run, through, model, krites):
    krites.curate([Curated(FAQ, "Karte sperren.", audience={"locale": "de"})])
    app, german = through(model, krites), {"metadata": {"krites_audience": {"locale": "de"}}}
    assert [run.invoke(app, FAQ, c).text for c in (german, {})] == ["Karte sperren.", CURATED]
    with krites_context(audience={"locale": "de"}):
        assert run.invoke(app, FAQ).text == "Karte sperren."
    origins = [origin(run.invoke(app, RIVER, config)) for config in (german, {}, german)]
    assert origins == [None, None, "generated"]


def test_thumbs_down_on_a_hits_id_drops_a_generated_answer(through, model, krites):
    app = through(model, krites)
    _, hit = app.invoke(RIVER), app.invoke(RIVER)
    krites.feedback(hit.response_metadata["krites"]["hit_id"], helpful=False)
    assert app.invoke(RIVER).text == "Answer number 2."


def test_model_that_a_judge_calls_goes_around_the_cache(through, model, krites, judge, embedder):
    app, seen = through(model, krites), []
    judge.decide = lambda case: seen.append(origin(app.invoke(FAQ))) or Verdict(None)
    app.invoke(embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8))
    assert krites.drain(20)
    assert seen == [None]


OPENINGS = {
    "stream": lambda app: app.stream(INVOICE),
    "astream": lambda app: app.astream(INVOICE),
    "astream_events": lambda app: app.astream_events(INVOICE),
    "transform": lambda app: app.transform(iter([INVOICE])),
    "batch_as_completed": lambda app: app.batch_as_completed([INVOICE]),
    "abatch_as_completed": lambda app: app.abatch_as_completed([INVOICE]),
}


@pytest.mark.parametrize("opening", OPENINGS.values(), ids=OPENINGS)
async def test_stream_keeps_the_block_that_it_was_opened_in(opening, krites):
    llm, calls = Completer(), []
    app = KritesRunnable(llm, krites, version=1)
    north, off = {"tenant": "north"}, {"tenant": "north", "cache": False}
    for block in (north, {"tenant": "south"}, off, north):
        with krites_context(**block):
            stream = opening(app)
        assert [c async for c in stream] if hasattr(stream, "__aiter__") else list(stream)
        calls.append(len(llm.prompts))
    assert calls == [1, 2, 3, 3]
    assert app.invoke(INVOICE) == "Completion 4."


def test_stream_opened_outside_any_block_takes_the_one_it_is_read_in(krites):
    app, answers = KritesRunnable(Completer(), krites, version=1), []
    for name in ("north", "south", "north"):
        stream = app.stream(INVOICE)
        with krites_context(tenant=name):
            answers += stream
    assert answers == ["Completion 1.", "Completion 2.", "Completion 1."]


def test_middleware_tenant_covers_models_that_tools_call(run, model, installed):
    middleware = KritesMiddleware(tenant=lambda context: context["company"])
    agent = asking_agent(lambda: model.invoke(INVOICE).text, middleware)
    contexts = [{"company": name} for name in ("north", "south", "north")] + [{}, {}]
    states = [run.invoke(agent, {"messages": [RIVER]}, context=each) for each in contexts]
    assert [s["messages"][-1].text for s in states] == [f"Answer number {n}." for n in "12134"]


def test_wrapped_completion_llm_takes_its_tenant_from_metadata(krites):
    app = KritesRunnable(Completer(), krites, version=1)
    answers = [app.invoke(INVOICE, tenant(name)) for name in ("north", "south", "north")]
    assert answers == ["Completion 1.", "Completion 2.", "Completion 1."]
    assert app.invoke(FAQ) == CURATED


@pytest.mark.parametrize("through", [through_cache, through_wrapper])
@pytest.mark.parametrize("fails", [False, True])
def test_burst_makes_one_call_and_goes_on_if_it_fails(
    run, through, fails, api, model, krites, monkeypatch
):
    arrivals = Arrivals(krites, monkeypatch)
    api.script(
        lambda _: arrivals.wait_for(6) or (error(500) if fails else "The Danube."), "The Danube."
    )
    outputs = run.together(through(model, krites), [RIVER] * 6)
    answers = [each.text for each in outputs if not isinstance(each, Exception)]
    assert answers == ["The Danube."] * (6 - fails)
    assert len(api.requests) == 1 + fails


@pytest.mark.parametrize("fails", [False, True])
def test_burst_on_a_completion_llm(run, fails, installed, krites, monkeypatch):
    arrivals = Arrivals(krites, monkeypatch)

    def before(number):
        if number == 1:
            arrivals.wait_for(4)
            if fails:
                raise ConnectionError

    llm = Completer(before=before)
    outputs = run.together(llm, [RIVER] * 4)
    assert outputs.count(f"Completion {1 + fails}.") == 4 - fails
    assert len(llm.prompts) == 1 + fails


def test_completion_batches_do_not_wait_for_each_other(run, installed, krites, monkeypatch):
    both_have_begun, begin = threading.Barrier(2, timeout=PATIENCE), krites.begin

    def in_step(request, **options):
        hit = begin(request, **options)
        both_have_begun.wait()
        return hit

    monkeypatch.setattr(krites, "begin", in_step)
    batches = [[RIVER, INVOICE, RIVER], [INVOICE, RIVER, RIVER]]
    outputs = run.together(RunnableLambda(lambda prompts: Completer().batch(prompts)), batches)
    assert [len(each) for each in outputs] == [3, 3]


async def test_failure_releases_a_duplicate_in_the_same_batch(api, model, installed):
    api.script(error(500))
    with pytest.raises(Exception, match="scripted failure"):
        await asyncio.wait_for(model.agenerate([[HumanMessage(RIVER)]] * 2), PATIENCE)
    assert len(api.requests) == 2


@pytest.mark.parametrize("through", [through_cache, through_wrapper])
async def test_cancelled_call_releases_those_who_wait(through, api, model, krites):
    app, hang = through(model, krites), Hang()
    api.script(hang)
    leader = asyncio.create_task(app.ainvoke(RIVER))
    assert await asyncio.to_thread(hang.reached.wait, PATIENCE)
    follower = asyncio.create_task(app.ainvoke(RIVER))
    leader.cancel()
    assert (await asyncio.wait_for(follower, PATIENCE)).text == "Answer number 2."


async def test_event_loop_runs_while_the_embedder_and_judge_are_busy(
    through, model, krites, embedder, judge, monkeypatch
):
    loop, embed, ticks = asyncio.get_running_loop(), embedder.embed, []

    def after_a_tick(texts):
        ticks.append(asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "tick"), loop).result(5))
        return embed(texts)

    monkeypatch.setattr(embedder, "embed", after_a_tick)
    judge.hold()
    paraphrase = embedder.place("Can I freeze this card?", near=FAQ, cosine=0.8)
    app = through(model, krites)
    assert [origin(await app.ainvoke(paraphrase)) for _ in range(2)] == [None, "generated"]
    assert ticks
