from dataclasses import replace

from krites_core import Request, Verdict
from krites_core.types import Tool
from tests.learning.topics import (
    POLICY,
    ask,
    by_topic,
    entries,
    explained,
    questions,
    restart_numbering,
)

APART = replace(POLICY, share_verdicts=False)


def test_no_text_of_one_tenant_reaches_another(open_cache, judge):
    judge.decide = lambda case: replace(by_topic(case), reason=f"asked: {case.question}")
    events = []
    krites = open_cache(curated=entries(), on_event=events.append, record_text=True)
    for question in questions(60):
        krites.lookup(f"{question} CANARY", tenant="north")
        krites.update(f"{question} CANARY", "CANARY's answer", tenant="north")
        krites.drain()
    events.clear()
    judge.cases.clear()
    asked = [f"{topic} asked by south" for topic in ("cards", "loans", "fees", "weather")]
    explanations = [krites.explain(question, tenant="south") for question in asked]
    hits = [krites.lookup(question, tenant="south") for question in asked]
    krites.drain()
    assert any(hit and hit.origin == "learned" for hit in hits)
    assert "canary" not in repr([explanations, hits, events, judge.cases]).lower()


def test_only_verdicts_teach_other_tenants(open_cache):
    krites = open_cache(curated=entries(phrasings=8), judge=None)
    probes = questions(20, ["cards", "loans", "weather"])

    def answers():
        krites.drain()
        return [(hit := krites.explain(q, tenant="south").hit) and hit.answer for q in probes]

    before = answers()
    for question in [*probes, *questions(20, ["cards", "weather"])] * 2:
        if hit := krites.lookup(question, tenant="north"):
            krites.feedback(hit.id, helpful=question.startswith("weather"))
        else:
            krites.update(question, "About loans.", tenant="north")
    assert any(before)
    assert answers() == before


def test_approvals_under_one_tenants_prompt_teach_nothing_without_it(open_cache):
    krites, prompt = open_cache(curated=entries(), judge=None), "Here 'weather' means our fees."
    for question in questions(20, ["weather"]):
        krites.decide(Request(question, tenant="north", system_prompt=prompt), "fees")
    assert explained(krites, ["weather"], tenant="south") == []


def test_approvals_under_tools_teach_everywhere_and_rejections_only_there(open_cache):
    krites, tools = open_cache(curated=entries(), judge=None), (Tool("look_up"),)
    for question in questions(20, ["fees"]):
        krites.decide(Request(question, tools=tools, curated_for="all"), "fees")

    def served(**call):
        requests = (Request(q, curated_for="all", **call) for q in questions(8, ["fees"]))
        return sum(krites.explain(request).hit is not None for request in requests)

    assert min(served(), served(tools=tools)) >= 6
    for question in questions(20, ["fees"]):
        krites.decide(Request(question, tools=tools, curated_for="all"), None)
    assert served() >= 6
    assert served(tools=tools) <= 1


def test_a_rejection_for_one_tenant_leaves_an_entrys_own_wordings_to_the_others(open_cache, judge):
    judge.decide = lambda case: Verdict(None)
    krites = open_cache(curated=entries(phrasings=8))
    for question in questions(20, ["fees"]):
        krites.decide(Request(question, tenant="north"), None)
    assert krites.lookup("fees wording 3", tenant="south").curated_id == "fees"


def test_a_tenant_is_served_from_its_own_verdicts_alone_if_they_are_not_shared(open_cache):
    krites = open_cache(curated=entries(), policy=APART)
    ask(krites, 60, tenant="north")
    assert explained(krites, tenant="north")
    assert explained(krites, tenant="south") == []


def test_another_tenants_traffic_changes_nothing(open_cache):
    def served(store, others):
        krites, hits = open_cache(store, curated=entries(), policy=APART), []
        for at in range(8):
            restart_numbering(1_000 + 100 * at)
            ask(krites, others, tenant="noisy")
            restart_numbering(5 * at)
            hits.append(ask(krites, 5, tenant="quiet"))
        return hits, [case.question for case in krites.verdicts() if case.tenant == "quiet"]

    alone = served("alone", 0)
    assert any(alone[0])
    assert served("crowded", 5) == alone


def test_a_busy_tenant_does_not_push_out_a_quiet_one(open_cache):
    policy = replace(APART, verdict_capacity=100)
    krites = open_cache(curated=entries(), policy=policy)
    ask(krites, 30, tenant="quiet")
    for at in range(120):
        krites.lookup(f"cards again {at}", tenant="busy")
        krites.lookup(f"cards again {at}", tenant="busy")
        if at % 10 == 9:
            krites.drain()
    assert explained(krites, tenant="quiet")


def test_shared_verdicts_serve_everyone_until_their_tenant_is_forgotten(open_cache):
    krites = open_cache(curated=entries())
    ask(krites, 40, ["cards", "loans"], tenant="one")
    ask(krites, 40, ["fees", "rates"], tenant="two")
    assert len(explained(krites, tenant="new")) >= 12
    open_cache(judge=None).forget("two")
    for _ in ("before it has caught up", "after"):
        assert explained(krites, ["fees"], tenant="new") == []
        assert explained(krites, ["cards"], tenant="new")
        krites.drain()
