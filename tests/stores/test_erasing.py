"""Nothing is written after it was erased, and a system prompt's text is not kept for long."""

import asyncio
from dataclasses import replace

import pytest

from krites_core import Curated, Krites, Policy, Request
from krites_core.storage.contract import walk

PAY = Curated("How do I pay?", "By card.", "pay")
ORDER, LOOSE = "What did I order?", "Can I settle up?"
POLICY = Policy(max_error=None, judge_calls_per_second=None, first_ask="background")

EVENTS = {
    "forget": lambda krites: krites.forget("north"),
    "clear": lambda krites: krites.clear(),
    "edit": lambda krites: krites.curate([PAY]),
}


def kinds_that_hold(krites, text):
    krites.served()
    backend = krites._runtime.store.backend
    return [kind for kind in backend.kinds() for one in walk(backend, kind) if text in one.body]


@pytest.mark.parametrize("event", EVENTS)
def test_an_answer_that_arrives_after_another_process_s_change_is_not_stored(make, shared, event):
    app, tool = make(shared), make(shared)
    assert app.lookup(ORDER, tenant="north") is None
    EVENTS[event](tool)
    app.update(ORDER, "A kettle.", tenant="north")
    assert app.lookup(ORDER, tenant="north") is None
    app.update(ORDER, "Nothing.", tenant="north")
    assert app.lookup(ORDER, tenant="north").answer == "Nothing."


def test_a_server_drops_a_forgotten_tenant_s_answer_whose_lookup_it_did_not_see(tmp_path, embedder):
    given = {"embedder": embedder, "create": True, "serving": True}
    with Krites.attach(tmp_path, **given) as first, Krites.attach(tmp_path, **given) as second:
        first.lookup(ORDER, tenant="north")
        first.forget("north")
        for tenant in ("north", "south"):
            second.update(ORDER, "A kettle.", tenant=tenant)
        assert [each.tenant for each in first.traffic()] == ["south"]
        assert second.lookup(ORDER, tenant="north") is None
        second.update(ORDER, "Nothing.", tenant="north")
        assert first.lookup(ORDER, tenant="north").answer == "Nothing."


@pytest.mark.parametrize("event", EVENTS)
def test_a_server_knows_of_a_miss_in_another_process(tmp_path, embedder, event):
    given = {"embedder": embedder, "create": True, "serving": True}
    with Krites.attach(tmp_path, **given) as first, Krites.attach(tmp_path, **given) as second:
        first.lookup(ORDER, tenant="north")
        EVENTS[event](second)
        second.update(ORDER, "A kettle.", tenant="north")
        assert first.lookup(ORDER, tenant="north") is None
        second.update(ORDER, "Nothing.", tenant="north")
        assert first.lookup(ORDER, tenant="north").answer == "Nothing."


def test_an_answer_from_a_background_process_is_dropped_after_a_forget(make, shared):
    app, background = make(shared), make(shared)
    app.lookup(ORDER, tenant="north")
    app.forget("north")
    background.update(ORDER, "A kettle.", tenant="north")
    assert not app.holds("north")
    app.update("Where is it?", "On its way.", tenant="north")
    assert app.lookup("Where is it?", tenant="north")


def test_each_task_s_answer_goes_by_its_own_miss(make):
    krites = make()

    async def early():
        await krites.alookup(ORDER, tenant="north")
        krites.forget("north")
        await asyncio.create_task(krites.alookup(ORDER, tenant="north"))
        await krites.aupdate(ORDER, "A kettle.", tenant="north")

    asyncio.run(early())
    assert not list(krites.traffic())


def test_an_edit_queues_no_question_of_a_tenant_forgotten_meanwhile(make, embedder, monkeypatch):
    embedder.place(LOOSE, near=PAY.question, cosine=0.7)
    krites = make(curated=[PAY], policy=POLICY)
    krites.lookup(LOOSE, tenant="north")
    assert krites.drain(30)
    store, pointers_to = krites._runtime.store, krites._runtime.store.pointers_to
    monkeypatch.setattr(
        store, "pointers_to", lambda ids: (pointers_to(ids), krites.forget("north"))[0]
    )
    krites.curate([replace(PAY, answer="In cash.")])
    assert not krites.holds("north")


def test_each_answer_goes_by_its_own_request_and_tenant(make):
    krites = make()
    early, late, other = (Request(ORDER, tenant=at) for at in ("north", "north", "south"))
    for request in (early, other):
        krites.begin(request, wait=False)
    krites.forget("north")
    krites.begin(late, wait=False)
    for request in (early, other):
        krites.finish(request, "A kettle.")
    assert [each.tenant for each in krites.traffic()] == ["south"]
    krites.finish(late, "Nothing.")
    assert krites.lookup(ORDER, tenant="north").answer == "Nothing."


def test_history_that_is_saved_in_the_middle_of_a_forget_is_left_out(make, shared, monkeypatch):
    app, tool = make(shared, curated=[PAY]), make(shared)
    for tenant in ("north", "south", "\ud800"):
        assert app.lookup(PAY.question, tenant=tenant)
    kinds = tool._runtime.store.backend.kinds
    monkeypatch.setattr(tool._runtime.store.backend, "kinds", lambda: app.served() and kinds())
    tool.forget("north")
    assert [row.tenant for row in app.served().items] == ["\ud800", "south"]


def test_a_prompt_is_kept_once_and_only_while_a_case_waits_on_it(make, embedder, judge):
    prompt = "Account 4417-CANARY. Be brief."
    loose = [embedder.place(f"Loose {n}?", near=PAY.question, cosine=0.7) for n in range(3)]
    app = make(curated=[PAY], judge=None, policy=POLICY)

    def ask(question):
        return app.begin(Request(question, system_prompt=prompt), wait=False)

    for question in loose * 2:
        ask(question)
    assert [review.instructions for review in app.waiting()] == [prompt] * 3
    assert kinds_that_hold(app, "CANARY") == ["prompt"]
    worker = make(policy=POLICY)
    assert worker.drain(30)
    assert ask(loose[0]).origin == "promoted"
    assert kinds_that_hold(app, "CANARY") == []

    app.curate([replace(PAY, answer="In cash.")])
    assert worker.drain(30)
    assert (app.sizes().queued, len(judge.cases)) == (3, 3)
    ask(loose[0])
    assert worker.drain(30)
    assert [case.instructions for case in judge.cases] == [prompt] * 4

    app.decide(ask(loose[0]).id, None)
    assert ask(loose[0]) is None
    assert make(policy=replace(POLICY, served_capacity=0)).served().total == 0
