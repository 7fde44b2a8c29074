"""The judge's errors, the learner's, and telling them apart."""

import functools
import math
import random
import shutil
import statistics

import pytest

from krites_core import Verdict
from krites_core.learning.curve import MARGINS, Curve
from krites_core.learning.forecast import Forecast, Result, Trial
from krites_core.reporting.estimates import wrong_in_words
from krites_core.storage.records import Asked, StoredVerdict
from tests.learning.topics import (
    ask,
    by_topic,
    entries,
    explained,
    questions,
    restart_numbering,
    topic_of,
)


def rejecting(share):
    return lambda case: (
        Verdict(None) if random.Random(case.question).random() < share else by_topic(case)
    )


def needed(trials):
    curve = Curve(trials)
    served = [
        at for at, wrong in zip(MARGINS, curve.wrong, strict=True) if wrong <= curve.limit(0.02)
    ]
    return min(served, default=math.inf)


def trials(judge_error, *, results=(Result.AGREED, Result.DISAGREED), replaced=0, count=1_500):
    dice = random.Random(0)
    for _ in range(count):
        margin = dice.random()
        wrong = dice.random() < 1 / (1 + math.exp(8 * margin))
        if wrong and replaced and dice.random() < replaced:
            yield Trial(margin, Result.REPLACED, 1.0, None)
        else:
            yield Trial(margin, results[wrong or dice.random() < judge_error], 1.0, None)


@pytest.mark.parametrize("replaced", [0, 0.5])
@pytest.mark.parametrize("judge_error", [0, 0.05, 0.2])
def test_the_floor_of_disagreement_is_put_down_to_the_judge(judge_error, replaced):
    found = list(trials(judge_error, replaced=replaced))
    assert Curve(found).judge_error == pytest.approx(judge_error, abs=0.025)
    assert 0.2 < needed(found) < 0.5


def test_a_strict_judges_first_verdicts_do_not_serve_fewer_than_no_judge():
    assert needed(trials(0.15, count=100)) <= needed([])


def test_a_few_good_checks_do_not_serve_more_but_many_do():
    assert needed(trials(0, count=1_500)) < needed(trials(0, count=15)) == needed([])


def test_the_start_asks_for_a_margin_at_which_new_faqs_kept_to_max_error():
    assert needed([]) > 0.65


def test_the_same_floor_in_peoples_verdicts_is_the_learners():
    assert needed(trials(0.2, results=(Result.RIGHT, Result.WRONG))) > 1


@pytest.mark.parametrize(
    ("match", "result"),
    [("fees", Result.AGREED), ("loans", Result.REPLACED), (None, Result.DISAGREED)],
)
def test_only_a_judges_outright_rejection_can_be_its_own_error(match, result):
    asked, marks = Asked("key", "", "fees question"), {"fees": "", "loans": ""}
    forecast = Forecast("fees", 0.8).encode()
    verdict = StoredVerdict(asked, match, marks, "a judge", "", 0.0, forecast=forecast)
    assert Trial.of(verdict).result == result


def test_a_run_of_unanswerable_questions_does_not_stop_serving():
    unanswerable = [Trial(at / 1_000, Result.DISAGREED, 1.0, None) for at in range(1, 300)]
    assert needed(unanswerable) == needed([])
    assert needed(unanswerable + [Trial(0.7, Result.DISAGREED, 1.0, None)] * 5) > 0.7


@pytest.mark.parametrize("text", ["", "[]", "null", '{"entry": "a"}', "{"])
def test_an_unreadable_forecast_is_none(text):
    assert Forecast.decode(text) is None


def test_a_judge_that_errs_does_not_stop_serving(open_cache, judge):
    judge.decide = rejecting(0.15)
    krites = open_cache(curated=entries())
    ask(krites, 150)
    assert len(explained(krites)) >= 11


def test_serving_stops_when_the_judge_rejects_everything(trained, judge):
    judge.decide = rejecting(1)
    assert len(ask(trained, 70)) <= 40
    assert explained(trained) == []


def test_two_entries_that_swap_meaning_are_dropped(trained_store, open_cache, judge, tmp_path):
    swap = {"cards": "loans", "loans": "cards"}
    judge.decide = functools.partial(by_topic, meanings=swap)
    stale = []
    # How soon a swap shows depends on which hits are drawn for an audit, so one stream is luck.
    for first in (96, 300, 500, 700):
        krites = open_cache(shutil.copytree(trained_store, tmp_path / str(first)))
        krites.drain()
        restart_numbering(first)
        stale.append(sum(topic in swap and topic == got for topic, got in ask(krites, 100)))
        served = ask(krites, 40)
        assert served
        assert all(got == swap.get(topic, topic) for topic, got in served)
    assert statistics.mean(stale) <= 20


def test_an_approval_against_the_evidence_waits_for_a_person(open_cache, judge):
    judge.decide = functools.partial(by_topic, meanings={"cards": "loans"})
    krites = open_cache(curated=entries(phrasings=8))
    for _ in range(2):
        krites.lookup("cards odd one")
    krites.drain()
    [case] = krites.waiting()
    assert (case.question, case.why) == ("cards odd one", "disagreement")
    assert krites.lookup("cards odd one") is None


def test_nothing_is_estimated_before_anything_is_checked(open_cache):
    krites = open_cache(curated=entries(phrasings=8), judge=None)
    assert ask(krites, 20)
    assert (krites.stats().wrong, krites.stats().judge_error) == (None, None)


def test_peoples_verdicts_on_sampled_hits_are_taken_as_they_are(open_cache):
    krites = open_cache(curated=entries(phrasings=8), judge=None)
    for question in questions(90) * 2:  # A hit that repeats is always checked.
        krites.lookup(question)
    samples = [case for case in krites.waiting() if case.why == "sample"]
    assert len(samples) > 60
    for case in samples[:20]:
        krites.decide(case.id, None)
    assert krites.stats().wrong is None
    for case in samples[20:]:
        krites.decide(case.id, case.served)
    wrong = krites.stats().wrong
    assert wrong.checked == len(samples)
    assert 20 / 180 <= wrong.low < wrong.share < wrong.high < 0.7


def test_too_few_checks_give_the_counts_and_no_estimate(open_cache):
    krites = open_cache(curated=entries(phrasings=8), judge=None)
    hits = [hit for hit in map(krites.lookup, questions(30)) if hit][:16]
    for at, hit in enumerate(hits):
        krites.decide(hit.id, None if at < 6 else hit.curated_id)
    stats = krites.stats()
    assert (stats.wrong, stats.reviewed, stats.reviewed_wrong) == (None, 16, 6)
    assert "People checked 16 and found 6 wrong." in wrong_in_words(stats)


def test_a_judge_s_own_verdicts_do_not_measure_it(open_cache):
    krites = open_cache(curated=entries(phrasings=8))
    ask(krites, 400)
    stats = krites.stats()
    assert stats.judge_error is None
    assert "That relies on the judge." in wrong_in_words(stats)


def test_people_measure_the_judge(open_cache, judge):
    judge.decide = rejecting(0.6)
    krites = open_cache(curated=entries())
    ask(krites, 60)
    assert krites.stats().judge_error is None
    cases = list(krites.verdicts())
    for case in cases:
        krites.decide(case.id, topic_of(case.question))
    erred = sum(case.verdict.match is None for case in cases)
    estimate = krites.stats().judge_error
    assert (estimate.share, estimate.checked) == (erred / len(cases), len(cases))


@pytest.mark.parametrize("lowest", [0.41, 0.51, 0.91])
def test_easy_approvals_do_not_vouch_for_margins_that_were_never_checked(lowest):
    easy = [Trial(lowest + n / 1_000, Result.AGREED, 1.0, None) for n in range(200)]
    slip = Trial(0.1, Result.AGREED, 1.0, None)
    assert needed([slip, *easy]) == pytest.approx(min(lowest, needed([])), abs=0.025)
