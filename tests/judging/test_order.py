import numpy as np

from krites_core.judging.order import for_people
from krites_core.storage.records import Asked, QueuedCase


def case(key, direction=None, *, tenant="", weight=0.5, **fields):
    vector = None if direction is None else np.eye(16, dtype=np.float32)[direction]
    return QueuedCase(Asked(key, tenant, key, vector=vector), weight, 0.0, **fields)


def order(cases, decided=(), turn=0, shared=False):
    asked = [each.asked for each in decided]
    return [each.asked.key for each in for_people(cases, asked, turn, shared=shared)]


LONE = [case(f"lone{at}", at) for at in range(2, 5)]
THREE = [case(f"three{at}", 0) for at in range(3)]
TWO = [case(f"two{at}", 1) for at in range(2)]


def test_one_question_of_each_group_comes_first_and_the_largest_group_leads():
    assert order([*LONE, *TWO, *THREE])[:3] == ["three0", "two0", "lone2"]


def test_a_group_that_has_a_verdict_waits_unless_that_cannot_teach_its_tenant():
    cases = [*LONE, *TWO, *THREE]
    assert order(cases, [case("own", 0)])[0] == "two0"
    assert order(cases, [case("other", 0, tenant="north")])[0] == "three0"
    assert order(cases, [case("other", 0, tenant="north")], shared=True)[0] == "two0"


def test_complaints_repeats_and_suspect_hits_stay_first():
    first = [case("down", 5, why="feedback"), case("twice", 6, asks=2), case("odd", 7, weight=2)]
    assert order([*first, *LONE, *THREE])[:4] == ["down", "twice", "odd", "three0"]


def test_every_eighth_is_a_spot_check_as_verdicts_are_given():
    misses = [case(f"miss{at}", at % 16) for at in range(20)]
    cases = [*misses, *(case(f"check{at}", 0, why="sample") for at in range(2))]
    assert [order(cases).index(key) for key in ("check0", "check1")] == [7, 15]
    assert [turn for turn in range(16) if order(cases, turn=turn)[0] == "check0"] == [7, 15]


def test_every_case_is_listed_once():
    cases = [
        case(str(at), at % 16 if at % 5 else None, why="near miss" if at % 3 else "sample")
        for at in range(1_600)
    ]
    assert sorted(order(cases, [case("unread")]), key=int) == list(map(str, range(1_600)))
    assert order([]) == []
