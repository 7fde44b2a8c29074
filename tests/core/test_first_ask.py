import pytest

from krites_core import JudgeError, Request
from tests.core.faq import HONEY, LOOSE, origin, policy
from tests.support import reject


@pytest.fixture
def open_with(make, embedder):
    embedder.place(LOOSE, near=HONEY.question, cosine=0.8)
    return lambda **fields: make(curated=[HONEY], policy=policy(**{"wait_seconds": 30} | fields))


def test_a_first_asker_who_waits_gets_the_approved_answer(open_with):
    krites = open_with(first_ask="wait")
    hit = krites.lookup(LOOSE)
    assert (hit.origin, hit.answer) == ("promoted", HONEY.answer)
    stats = krites.stats()
    assert (stats.lookups, stats.hits) == (1, {"promoted": 1})
    assert [row.hit_id for row in krites.served().items] == [hit.id]


async def test_an_async_first_asker_waits_too(open_with):
    assert origin(await open_with(first_ask="wait").alookup(LOOSE)) == "promoted"


def test_a_rejection_ends_the_wait_as_a_miss(open_with, judge):
    judge.decide = reject
    krites = open_with(first_ask="wait")
    assert krites.lookup(LOOSE) is None
    assert (krites.stats().misses, krites.stats().verdicts) == (1, 1)


def test_a_verdict_that_comes_too_late_serves_the_next_asker(open_with, judge):
    krites = open_with(first_ask="wait", wait_seconds=0)
    judge.hold()
    assert krites.lookup(LOOSE) is None
    judge.resume()
    assert krites.drain(30)
    assert origin(krites.lookup(LOOSE)) == "promoted"


def test_no_budget_means_no_wait(open_with, judge):
    judge.hold()
    krites = open_with(first_ask="wait", wait_seconds=3_600, judge_calls_per_day=0)
    assert krites.lookup(LOOSE) is None


def test_a_judge_that_is_down_causes_no_wait(open_with, judge, embedder):
    def refuse(case):
        raise JudgeError("bad credentials", permanent=True)

    judge.decide = refuse
    krites = open_with(first_ask="wait", wait_seconds=3_600)
    assert krites.lookup(LOOSE) is None
    judge.hold()
    assert krites.lookup(embedder.place("Honey for dogs?", near=HONEY.question, cosine=0.8)) is None
    assert "bad credentials" in krites.stats().judge_paused


def test_a_race_never_holds_up_begin_and_a_win_counts_as_a_hit(open_with, judge):
    krites, request = open_with(first_ask="race"), Request(LOOSE)
    judge.hold()
    assert krites.begin(request) is None
    race = krites.race(request)
    assert not race.done()
    judge.resume()
    krites.won(request, race.result(30))
    stats = krites.stats()
    assert (stats.lookups, stats.misses, stats.hits) == (1, 0, {"promoted": 1})


def test_a_first_asker_gets_the_verdict_of_another_process_s_call(open_with, judge):
    judge.hold()
    askers = [(open_with(), Request(LOOSE)) for _ in range(2)]
    assert [krites.begin(request) for krites, request in askers] == [None, None]
    races = [krites.race(request) for krites, request in askers]
    judge.resume()
    assert [origin(race.result(30)) for race in races] == ["promoted", "promoted"]
    assert len(judge.cases) == 1


def test_there_is_no_race_in_the_background_or_for_a_call_that_curated_answers_cannot_suit(
    open_with,
):
    for krites, request in (
        (open_with(first_ask="background"), Request(LOOSE, tenant="north")),
        (open_with(), Request(LOOSE, obstacle="schema")),
    ):
        assert krites.begin(request) is None
        assert krites.race(request) is None


@pytest.mark.parametrize("first_ask", ["wait", "race"])
@pytest.mark.parametrize(("approved", "withheld"), [(True, {}), (False, {"system prompt": 1})])
def test_a_match_counts_as_withheld_unless_the_verdict_serves_it(
    open_with, judge, first_ask, approved, withheld
):
    if not approved:
        judge.decide = reject
    krites = open_with(first_ask=first_ask)
    request = Request(HONEY.question, system_prompt="You are a vet's assistant.")
    hit = krites.begin(request)
    if (race := krites.race(request)) and (hit := race.result(30)):
        krites.won(request, hit)
    krites.lost(request)
    assert (hit is not None, krites.stats().withheld) == (approved, withheld)
