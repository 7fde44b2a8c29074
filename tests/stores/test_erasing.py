"""Nothing is written after it was erased, and a system prompt's text is not kept for long."""

import asyncio
from contextvars import Context
from dataclasses import replace

import pytest

from krites_core import Curated, Krites, Policy, Request
from krites_core.language import sentences
from krites_core.storage.contract import walk
from krites_core.storage.store import ANSWER_SECONDS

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


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("changer", [0, 1])
@pytest.mark.parametrize("then", ["nothing", "upkeep", "close"])
@pytest.mark.parametrize("earlier", [0, 1], ids=["saved at once", "kept in memory"])
def test_a_late_answer_from_another_process_is_not_stored(make, event, changer, then, earlier):
    app, background = caches = make(), make()
    for question in [LOOSE] * earlier + [ORDER]:
        app.lookup(question, tenant="north")
    EVENTS[event](caches[changer])
    if then != "nothing":
        app._runtime.keep_up() if then == "upkeep" else app.close()
    background.update(ORDER, "A kettle.", tenant="north")
    assert not list(background.traffic())
    assert (make() if app.closed else app).lookup(ORDER, tenant="north") is None
    background.update(ORDER, "Nothing.", tenant="north")
    assert background.lookup(ORDER, tenant="north").answer == "Nothing."


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("then", ["nothing", "upkeep", "close"])
def test_a_request_that_is_finished_in_another_process_is_late_too(make, event, then):
    app, background = make(), make()
    for question in (LOOSE, ORDER):
        app.begin(Request(question, tenant="north"), wait=False)
    EVENTS[event](background)
    if then != "nothing":
        app._runtime.keep_up() if then == "upkeep" else app.close()
    background.finish(Request(ORDER, tenant="north"), "A kettle.")
    assert not list(background.traffic())
    (make() if app.closed else app).begin(Request(ORDER, tenant="north"), wait=False)
    background.finish(Request(ORDER, tenant="north"), "Nothing.")
    assert background.lookup(ORDER, tenant="north").answer == "Nothing."


@pytest.mark.parametrize("event", EVENTS)
def test_a_newer_miss_does_not_vouch_for_one_that_another_process_has_yet_to_save(make, event):
    slow, quick, background = make(), make(), make()
    for question in (LOOSE, ORDER):
        slow.lookup(question, tenant="north")
    EVENTS[event](quick)
    quick.lookup(ORDER, tenant="north")
    background.update(ORDER, "A kettle.", tenant="north")
    assert not list(background.traffic())


def test_an_answer_that_is_sent_again_does_not_bring_a_forgotten_tenant_back(make, shared, clock):
    app, tool = make(shared), make(shared)
    app.forget("north")
    app.lookup(ORDER, tenant="north")
    app.update(ORDER, "A kettle.", tenant="north")
    clock.advance(1)
    tool.forget("north")
    for tenant in ("north", "south"):
        app.update(ORDER, "A kettle.", tenant=tenant)
    assert [each.tenant for each in app.traffic()] == ["south"]
    clock.advance(ANSWER_SECONDS)
    app.update(ORDER, "Nothing.", tenant="north")
    assert app.lookup(ORDER, tenant="north")


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("in_task", [False, True])
def test_an_update_answers_its_own_caller_s_last_miss(make, event, in_task):
    krites = make()

    async def ask():
        for question in (ORDER, LOOSE):
            await krites.alookup(question, tenant="north")
        await asyncio.create_task(krites.aupdate(ORDER, "Nothing.", tenant="north"))

    krites.lookup(ORDER, tenant="north")
    EVENTS[event](krites)
    if in_task:
        asyncio.run(ask())
    else:
        krites.lookup(ORDER, tenant="north")
        krites.update(ORDER, "Nothing.", tenant="north")
    krites.update(ORDER, "A kettle.", tenant="north")
    assert krites.lookup(ORDER, tenant="north").answer == "Nothing."


@pytest.mark.parametrize("event", EVENTS)
def test_an_answer_with_no_lookup_is_stored_after_a_change(make, event):
    app, warmer = make(), make()
    app.lookup(LOOSE, tenant="north")
    EVENTS[event](warmer)
    app._runtime.keep_up()
    for krites, tenant in [(app, "south"), (warmer, "north")]:
        krites.update(ORDER, "A kettle.", tenant=tenant)
        assert app.lookup(ORDER, tenant=tenant)


@pytest.mark.parametrize("event", EVENTS)
def test_a_question_that_missed_again_takes_neither_answer_from_elsewhere(make, event):
    krites = make()
    krites.lookup(ORDER, tenant="north")
    EVENTS[event](krites)
    krites.lookup(ORDER, tenant="north")
    for answer in ("The newer.", "The older."):
        Context().run(krites.update, ORDER, answer, tenant="north")
        assert not list(krites.traffic())
    krites.lookup(ORDER, tenant="north")
    krites.update(ORDER, "Nothing.", tenant="north")
    assert krites.lookup(ORDER, tenant="north").answer == "Nothing."


def test_a_miss_that_is_never_answered_holds_its_question_up_for_a_while_only(make, clock):
    krites = make()
    krites.lookup(ORDER)
    krites.clear()
    clock.advance(ANSWER_SECONDS)
    krites.update(ORDER, "Nothing.")
    assert krites.lookup(ORDER)


def test_teaching_stops_when_its_tenant_is_forgotten(make, embedder, judge):
    krites = make(curated=[PAY], judge=None, policy=POLICY)
    loose = [embedder.place(f"Loose {n}?", near=PAY.question, cosine=0.7) for n in range(9)]
    lesson = krites.teach(
        loose,
        tenant="north",
        judge=judge,
        progress=lambda done, _: done == 2 and make().forget("north"),
    )
    assert (krites.holds("north"), judge.cases) == (False, [])
    assert "forgotten" in lesson.stopped


def test_a_lookup_starts_again_if_an_edit_lands_in_the_middle(make, embedder, monkeypatch):
    near = embedder.place("how do I pay", near=PAY.question, cosine=0.97)
    krites, edits = make(curated=[PAY], judge=None), [replace(PAY, answer="In cash.")]
    store, nearest = krites._runtime.store, krites._runtime.store.nearest_curated

    def search_and_edit(*arguments):
        found = nearest(*arguments)
        if edits:
            krites.curate([edits.pop()])
        return found

    monkeypatch.setattr(store, "nearest_curated", search_and_edit)
    assert krites.lookup(near).answer == "In cash."


def test_a_task_s_late_answer_is_not_stored_after_another_task_s_miss(make):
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
    for tenant in ("north", "south"):
        assert app.lookup(PAY.question, tenant=tenant)
    kinds = tool._runtime.store.backend.kinds
    monkeypatch.setattr(tool._runtime.store.backend, "kinds", lambda: app.served() and kinds())
    tool.forget("north")
    assert [row.tenant for row in app.served().items] == ["south"]


def test_a_tenant_that_could_not_be_forgotten_is_not_cached(make):
    krites = make(curated=[PAY])
    assert krites.lookup(PAY.question, tenant="\ud800") is None
    krites.update(ORDER, "A kettle.", tenant="\ud800")
    assert krites.lookup(PAY.question, tenant="north")
    assert [row.tenant for row in krites.served().items] == ["north"]
    assert not list(krites.traffic())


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


def test_a_start_or_a_forget_parses_no_prompt_again(make, monkeypatch):
    app = make(curated=[PAY], policy=POLICY)
    for number in range(10):
        prompt = " ".join(f"Rule {line} of shop {number} is plain." for line in range(200))
        for _ in range(2):
            app.begin(Request(PAY.question, system_prompt=prompt), wait=False)
        assert app.drain(30)
    assert app.sizes().verdicts > 1
    app.close()
    hashed = []
    sentences.forget_texts()
    monkeypatch.setattr(sentences, "_hashed", lambda text: hashed.append(text) or "")
    restarted = make(curated=[PAY], policy=POLICY)
    restarted.forget("north")
    assert not any("Rule" in text for text in hashed)
    restarted.begin(Request(PAY.question, system_prompt=prompt), wait=False)
    assert any("Rule" in text for text in hashed)
