"""One tenant cannot use up what another needs, and a tenant that is alone gets everything."""

from collections import Counter
from dataclasses import replace

from krites_core.storage.layout import DAY_SECONDS
from krites_core.storage.records import PERSON, Claim, Wait
from tests.stores.records import (
    NOW,
    POLICY,
    case,
    claim,
    enqueue,
    entry,
    keys,
    put,
    settle,
    verdict,
)

SMALL = replace(POLICY, capacity=6, queue_capacity=6, verdict_capacity=6)
MIDNIGHT = NOW // DAY_SECONDS * DAY_SECONDS


def add(store, tenant, count):
    for key in (f"{tenant}{n}" for n in range(count)):
        put(store, entry(f"e{key}", tenant=tenant), policy=SMALL)
        enqueue(
            store, case(f"c{key}", 0.9 if tenant == "loud" else 0.1, tenant=tenant), policy=SMALL
        )
        settle(store, verdict(key, tenant=tenant), policy=SMALL)


def shares(store):
    verdicts = (one for _, one in store.verdicts_after(0, 99))
    parts = (store.all_entries(NOW), store.all_queued(), verdicts)
    return [Counter(one.asked.tenant for one in part) for part in parts]


def drain(store, now, policy):
    tenants = []
    while isinstance(outcome := claim(store, now, policy), Claim):
        tenants.append(outcome.case.asked.tenant)
        settle(store, verdict(outcome.case.asked.key, tenant=tenants[-1]), claim=outcome)
    return tenants, outcome


def test_a_flood_evicts_only_the_tenant_that_holds_most(store):
    add(store, "loud", 10)
    assert shares(store) == [{"loud": 6}] * 3
    add(store, "quiet", 2)
    add(store, "loud", 30)
    assert shares(store) == [{"quiet": 2, "loud": 4}] * 3


def test_of_equal_tenants_the_one_idle_for_longest_loses_an_entry(store):
    put(store, *(entry(tenant, tenant=tenant) for tenant in "fedcba"), policy=SMALL)
    store.touch("f")
    put(store, entry("new", tenant="new"), policy=SMALL)
    assert keys(store.all_entries(NOW)) == [*"dcbaf", "new"]


def test_a_judge_s_verdict_never_evicts_a_person_s(store):
    for key in "abcdef":
        settle(store, verdict(key, judge=PERSON), policy=SMALL)
    settle(store, verdict("judged", tenant="other"), policy=replace(SMALL, verdict_capacity=2))
    assert keys(one for _, one in store.verdicts_after(0, 99)) == list("abcdef")


def test_tenants_take_turns_with_the_judge(store):
    enqueue(store, *(case(f"l{n}", 0.9, tenant="loud") for n in range(4)))
    enqueue(store, *(case(f"q{n}", 0.1, tenant="quiet") for n in range(2)))
    assert drain(store, NOW, POLICY)[0] == ["loud", "quiet", "loud", "quiet", "loud", "loud"]


def test_a_tenant_that_is_alone_gets_the_whole_budget(store):
    enqueue(store, *(case(str(n), tenant="only") for n in range(12)))
    tenants, wait = drain(store, MIDNIGHT, replace(POLICY, judge_calls_per_day=10))
    assert (len(tenants), wait) == (10, Wait("daily", MIDNIGHT + DAY_SECONDS))


def test_calls_are_held_for_a_quiet_tenant_and_released_as_the_day_ends(store):
    policy = replace(POLICY, judge_calls_per_day=10)
    settle(store, verdict("yesterday's", tenant="quiet"))
    enqueue(store, *(case(str(n), tenant="loud") for n in range(30)))
    assert drain(store, MIDNIGHT, policy)[0] == ["loud"] * 6
    enqueue(store, case("a", tenant="quiet"), case("b", tenant="quiet"))
    tenants, wait = drain(store, MIDNIGHT, policy)
    assert (tenants, wait) == (["quiet"] * 2, Wait("daily", MIDNIGHT + 0.6 * DAY_SECONDS))
    assert drain(store, MIDNIGHT + DAY_SECONDS - 1, policy)[0] == ["loud"] * 2
    assert len(drain(store, MIDNIGHT + DAY_SECONDS, policy)[0]) == 6
