import pytest

from krites_core import Precedent, Request, Verdict
from tests.judging.steps import HONEY, LOOSE, policy


@pytest.fixture
def people(make, embedder):
    """People decide north's questions: the nearer to `LOOSE` first, approving every other one."""
    people = make(judge=None, curated=[HONEY], policy=policy())
    embedder.place(LOOSE, near=HONEY.question, cosine=0.8)
    for number in range(6):
        question = embedder.place(f"Sweet {number}?", near=LOOSE, cosine=0.8 - number / 20)
        people.decide(Request(question, tenant="north"), None if number % 2 else "honey")
    return people


def shown(krites, judge, tenant):
    krites.lookup(LOOSE, tenant=tenant)
    assert krites.drain(30)
    return list(judge.cases[-1].precedents)


def test_the_judge_sees_the_nearest_verdicts_of_people_until_they_are_erased(people, make, judge):
    krites = make(policy=policy())
    nearest = [Precedent(f"Sweet {number}?", "honey", number % 2 == 0) for number in range(5)]
    assert shown(krites, judge, "south") == nearest[:4]
    people.undo(next(each.id for each in people.verdicts() if each.question == "Sweet 0?"))
    assert krites.drain(30)
    assert shown(krites, judge, "east") == nearest[1:]
    people.decide(Request("Sweet 1?", tenant="north"), "honey")
    assert shown(krites, judge, "centre")[0] == Precedent("Sweet 1?", "honey", True)
    people.forget("north")
    assert shown(krites, judge, "west") == []


@pytest.mark.usefixtures("people")
def test_without_shared_verdicts_a_tenant_has_only_its_own(make, judge):
    krites = make(policy=policy(share_verdicts=False))
    assert [len(shown(krites, judge, tenant)) for tenant in ("south", "north")] == [0, 4]


@pytest.mark.usefixtures("people")
def test_a_reason_that_quotes_another_tenant_is_not_kept(make, judge):
    judge.decide = lambda case: Verdict(None, f"like '{case.precedents[0].question}'")
    krites = make(policy=policy())
    shown(krites, judge, "south")
    assert next(krites.verdicts()).verdict.reason == ""
