from dataclasses import replace
from itertools import count

from krites_core.storage.layout import DAY_SECONDS
from krites_core.storage.records import Claim, Wait
from tests.stores.records import NOW, POLICY, case, claim, enqueue, keys, probe, settle, verdict


def test_a_case_is_queued_once_and_comes_back_whole(store):
    written = case("k", 1 / 3, tenant="north", replaces="g", audits="a", asks=2, attempts=1)
    assert enqueue(store, written, case("k")) == ["queued", "known"]
    assert store.queued("k") == replace(written, asks=3)
    assert store.queued("absent") is None
    assert probe(store, case="k").queued
    assert not probe(store, case="absent").queued


def test_a_case_kept_in_memory_is_seen_by_every_reader_and_outlives_a_close(open_store, shared):
    store, other = open_store(shared), open_store(shared)
    readers = [
        lambda key: store.queued(key),
        lambda key: key in keys(store.all_queued()),
        lambda key: store.sizes(NOW).queued == 3,
        lambda key: claim(store, key=key).case.asks == 1,
        lambda key: store.close() is None,
    ]
    for number, sees in enumerate(readers):
        assert store.enqueue_soon(case(key := str(number)), POLICY, store.generation())
        assert probe(store, case=key).queued
        assert other.queued(key) is None
        assert sees(key)
        assert other.queued(key)


def test_a_case_kept_in_memory_is_not_saved_once_erased_or_decided(open_store, shared):
    store, other = open_store(shared), open_store(shared)
    for kept in (case("gone", tenant="north"), case("decided"), case("stays"), case("stays")):
        store.enqueue_soon(kept, POLICY, store.generation())
    other.forget("north", NOW)
    settle(other, verdict("decided"))
    assert list(store.all_queued()) == [case("stays", asks=2)]
    store.enqueue_soon(case("cleared"), POLICY, store.generation())
    store.clear()
    assert not probe(store, case="cleared").queued


def test_cases_are_claimed_by_rank_and_then_by_age(store):
    enqueue(store, case("failed", 1.0, attempts=1), case("a late", queued_at=NOW + 1))
    enqueue(store, case("z early", queued_at=NOW - 1), case("asked", 0.3), case("likely", 0.9))
    store.bump("asked")
    store.bump("absent")
    assert keys(store.all_queued()) == ["asked", "likely", "z early", "a late", "failed"]
    assert store.sizes(NOW).oldest_queued_at == NOW - 1
    claimed = [claim(store).case for _ in range(5)]
    assert keys(claimed) == ["likely", "asked", "z early", "a late", "failed"]
    assert claim(store) == Wait("leased", NOW + 10)


def test_upkeep_saves_the_most_asked_cases_first_and_the_rest_later(store):
    def saved_asks():
        return [store.queued(str(n)).asks for n in range(60)]

    enqueue(store, *(case(str(n)) for n in range(60)))
    for n in [*range(60), *range(10, 60)]:
        store.bump(str(n))
    store.maintain(NOW)
    assert saved_asks() == [1] * 10 + [3] * 50
    store.maintain(NOW)
    assert saved_asks() == [2] * 10 + [3] * 50


def test_a_full_queue_drops_its_lowest_case_that_is_not_leased(store):
    policy = replace(POLICY, queue_capacity=3)
    enqueue(store, case("leased", 0.1))
    claim(store)
    cases = [case("low", 0.2), case("mid", 0.5), case("tie", 0.2), case("high", 0.9)]
    dropped = []
    store.on_dropped = lambda: dropped.append(1)
    enqueue(store, *cases, policy=policy)
    assert len(dropped) == 2
    assert keys(store.all_queued()) == ["high", "mid", "leased"]
    head = store.backend.read().head
    enqueue(store, case("any", 1), policy=replace(POLICY, queue_capacity=0))
    assert (store.backend.read().head, len(dropped)) == (head, 3)


def test_a_lease_lasts_while_renewed_and_is_void_once_taken_over(store):
    enqueue(store, case("k"))
    first = claim(store)
    store.renew([first], NOW + 20)
    assert claim(store, NOW + 19) == Wait("leased", NOW + 20)
    second = claim(store, NOW + 20)
    assert second.token != first.token
    store.renew([first], NOW + 99)
    store.release(first, 0, failed=True)
    store.dismiss(first)
    assert claim(store, NOW + 21) == Wait("leased", NOW + 30)
    store.dismiss(second)
    assert claim(store, NOW + 21) == Wait("empty")


def test_a_failed_case_waits_out_its_backoff(store):
    enqueue(store, case("k"))
    store.release(claim(store), NOW + 4.000001, failed=True)
    assert claim(store, NOW + 4) == Wait("backoff", NOW + 4.000001)
    store.release(claim(store, NOW + 5), 0, failed=False)
    assert claim(store, NOW + 5).case.attempts == 1


def test_a_parked_case_needs_a_new_ask_and_its_time(store):
    enqueue(store, case("k"))
    store.release(claim(store), NOW + 100, failed=True, park=True)
    assert claim(store, NOW + 200) == Wait("empty")
    assert keys(store.all_queued()) == ["k"]
    store.bump("k")
    assert claim(store, NOW + 99) == Wait("empty")
    again = claim(store, NOW + 100).case
    assert (again.asks, again.attempts) == (2, 0)


def test_calls_are_evenly_spaced_even_after_the_clock_goes_back(store):
    policy = replace(POLICY, judge_calls_per_second=4)
    enqueue(store, *map(case, "abcd"))
    claim(store, NOW, policy)
    assert claim(store, NOW + 0.2, policy) == Wait("rate", NOW + 0.25)
    assert claim(store, NOW + 0.25, policy).case
    assert claim(store, NOW - 3600, policy).case


def test_the_daily_limit_refunds_a_dismissal_and_ends_at_midnight(store):
    policy = replace(POLICY, judge_calls_per_day=2)
    midnight = (NOW // DAY_SECONDS + 1) * DAY_SECONDS
    enqueue(store, *map(case, "abcde"))
    store.dismiss(claim(store, policy=policy))
    assert keys(claim(store, policy=policy).case for _ in range(2)) == ["b", "c"]
    assert claim(store, policy=policy) == Wait("daily", midnight)
    assert claim(store, midnight, policy).case


def test_clocks_on_either_side_of_midnight_each_spend_one_day_s_calls(store):
    policy = replace(POLICY, judge_calls_per_day=3)
    midnight = (NOW // DAY_SECONDS + 1) * DAY_SECONDS
    enqueue(store, *(case(str(n)) for n in range(20)))
    outcomes = [store.claim(policy, midnight + skew, midnight + 60) for skew in (-20, 15) * 10]
    assert sum(isinstance(one, Claim) for one in outcomes) == 6
    assert store.calls_today(midnight - 20) == store.calls_today(midnight + 15) == 3


def test_a_case_put_off_by_a_clock_that_has_gone_back_is_due(store):
    enqueue(store, case("k"))
    store.release(claim(store), NOW + 30, failed=True)
    assert claim(store, NOW - 3600).case.asked.key == "k"


def test_a_judge_that_abstained_is_not_given_the_case_again(store):
    enqueue(store, case("hard", 0.9), case("easy"))
    store.release(claim(store, judge="small"), NOW, failed=False, abstained="small")
    store.dismiss(claim(store, judge="small"))
    assert claim(store, judge="small") == claim(store, judge="small", key="hard") == Wait("empty")
    assert claim(store, judge="smaller").case == case("hard", 0.9, abstained=("small",))


def test_a_least_rank_holds_back_only_questions_asked_once(store):
    enqueue(store, case("low", 0.3), case("repeated", 0.1, asks=2), case("high", 0.6, tenant="b"))
    assert keys(claim(store, least_rank=0.5).case for _ in range(2)) == ["high", "repeated"]
    assert claim(store, least_rank=0.5).reason == "leased"
    assert claim(store).case.asked.key == "low"


def test_an_awaited_case_is_claimed_by_its_key_up_to_a_second_early(store):
    policy = replace(POLICY, judge_calls_per_second=2)
    enqueue(store, case("best", 0.9), *map(case, "abcd"))
    assert keys(claim(store, policy=policy, key=key).case for key in "cba") == list("cba")
    assert claim(store, policy=policy, key="d") == Wait("rate", NOW + 0.5)
    assert claim(store, policy=policy) == Wait("rate", NOW + 1.5)
    assert claim(store, key="a") == Wait("leased", NOW + 10)
    assert claim(store, key="absent") == Wait("empty")


def test_a_case_for_people_leaves_its_judge_is_listed_first_and_is_dropped_last(store):
    enqueue(store, case("k", 0.9))
    held = claim(store)
    enqueue(store, case("k", 0.1, why="feedback", audits="a"), case("k", why="sample"))
    enqueue(store, case("asked", asks=9), case("disputed", 0.1, why="disagreement"))
    assert store.queued("k") == case("k", 0.1, why="feedback", audits="a", asks=3)
    assert not settle(store, verdict("k"), claim=held)
    assert keys(store.all_queued()) == ["k", "disputed", "asked"]
    assert keys(store.all_queued(2)) == ["asked"]
    assert store.sizes(NOW).queued_by_why == {"feedback": 1, "disagreement": 1, "near miss": 1}
    enqueue(store, case("new", 1.0), policy=replace(POLICY, queue_capacity=2))
    assert keys(store.all_queued()) == ["k", "disputed"]
    assert claim(store) == claim(store, key="k") == Wait("empty")


def test_a_trim_ends_though_cases_keep_coming(open_store):
    store, policy, numbers = open_store(":memory:"), replace(POLICY, queue_capacity=2), count()
    held = store.backend.count

    def count_and_ask(kind):
        store.enqueue_soon(case(str(next(numbers))), policy, store.generation())
        return held(kind)

    enqueue(store, *map(case, "abc"))
    store.backend.count = count_and_ask
    enqueue(store, case("d"), policy=policy)
    assert (held("case"), next(numbers)) == (2, 1)
