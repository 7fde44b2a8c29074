from dataclasses import replace

from tests.learning.topics import POLICY, ask, entries, explained, restart_numbering

SHARING = replace(POLICY, share_verdicts=True)


def test_a_tenant_is_served_from_its_own_verdicts_alone(trained):
    assert explained(trained, tenant="other") == []


def test_another_tenants_traffic_changes_nothing(open_cache):
    def served(store, others):
        krites, hits = open_cache(store, curated=entries()), []
        for at in range(12):
            restart_numbering(1_000 + 100 * at)
            ask(krites, others, tenant="noisy")
            restart_numbering(5 * at)
            hits.append(ask(krites, 5, tenant="quiet"))
        return hits, [case.question for case in krites.verdicts() if case.tenant == "quiet"]

    alone = served("alone", 0)
    assert any(alone[0])
    assert served("crowded", 5) == alone


def test_a_busy_tenant_does_not_push_out_a_quiet_one(open_cache):
    policy = replace(POLICY, verdict_capacity=100)
    krites = open_cache(curated=entries(), policy=policy)
    ask(krites, 30, tenant="quiet")
    for at in range(120):
        krites.lookup(f"cards again {at}", tenant="busy")
        krites.lookup(f"cards again {at}", tenant="busy")
        krites.drain()
    assert explained(krites, tenant="quiet")


def test_forget_stops_one_tenant_at_once_in_every_process(trained, open_cache):
    ask(trained, 60, tenant="leaving")
    assert explained(trained, tenant="leaving")
    open_cache(judge=None).forget("leaving")
    assert explained(trained, tenant="leaving") == []
    assert explained(trained)
    trained.drain()
    assert explained(trained, tenant="leaving") == []


def test_shared_verdicts_serve_everyone_until_their_tenant_is_forgotten(open_cache):
    krites = open_cache(curated=entries(), policy=SHARING)
    ask(krites, 40, ["cards", "loans"], tenant="one")
    ask(krites, 40, ["fees", "rates"], tenant="two")
    assert len(explained(krites, tenant="new")) >= 12
    open_cache(judge=None, policy=SHARING).forget("two")
    for _ in ("before it has caught up", "after"):
        assert explained(krites, ["fees"], tenant="new") == []
        assert explained(krites, ["cards"], tenant="new")
        krites.drain()
