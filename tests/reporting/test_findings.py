from dataclasses import replace

import pytest

from krites_core import Estimate
from krites_core.monitoring.prices import Money
from krites_core.monitoring.stats import summarise
from krites_core.reporting.figures import fix_rows
from krites_core.reporting.findings import findings

EMPTY = summarise({}, None, 0)


@pytest.mark.parametrize(
    ("cost", "figure"), [(1, "Yes"), (2, "Probably"), (4, "Not in money"), (None, "Not known")]
)
def test_the_judge_gets_no_credit_for_answers_that_matched_a_phrasing(cost, figure):
    hits = {"curated": 70, "promoted": 10, "learned": 20}
    stats = replace(EMPTY, lookups=200, hits=hits, judge_calls={"approved": 10})
    assert findings(stats, Money(10, cost, 0, 10, 0, []))[2].figure == figure


def test_an_estimate_of_none_wrong_gives_way_to_what_people_found():
    stats = replace(EMPTY, wrong=Estimate(0, 0, 0.05, 70), reviewed=16, reviewed_wrong=6)
    assert findings(stats, Money(None, None, None, None, None, []))[1].figure == "6 found"


@pytest.mark.parametrize(
    ("races", "advice"),
    [
        ({"won": 5, "lost": 20}, ["Use a quicker judge"]),
        ({"won": 5, "refused": 30, "lost": 20}, []),
        ({"won": 5, "skipped": 20}, ["Raise judge_concurrency"]),
    ],
)
def test_a_judge_that_mostly_misses_its_races_gets_advice(races, advice):
    assert [fix.partition(",")[0] for _, fix in fix_rows(replace(EMPTY, races=races))] == advice
