import pytest

from krites_core import ConfigError, Curated, KritesError, Verdict
from krites_core.curation.logs import LoggedQuestion as Row
from krites_core.reporting.evaluation.calibration import calibrate
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import Workload


def pairs(embedder, kind, count, cosine, *, same):
    """Questions that the guard cannot tell apart, unless `kind` is "negated"."""
    rows = []
    for at in range(count):
        first = f"Can I pay {kind} bill {at}?"
        second = first.replace("pay", "not pay") if kind == "negated" else first.lower()
        embedder.place(second, near=first, cosine=cosine)
        rows += [Row(first, first), Row(second, first if same else second)]
    return rows


@pytest.fixture
def log(embedder):
    near = pairs(embedder, "gas", 100, 0.955, same=True)
    near += pairs(embedder, "water", 20, 0.885, same=True)
    return near + pairs(embedder, "phone", 40, 0.805, same=False)


def recommend(embedder, log, max_error, **options):
    return calibrate(Workload([], log, {}), Remembering(embedder), max_error, **options)


def test_thresholds_stop_above_the_wrong_hits(embedder, log):
    found = recommend(embedder, log, 0.02)
    assert (found.static_threshold, found.dynamic_threshold) == (0.95, 0.88)
    assert [(s.threshold, s.hits, s.wrong) for s in found.steps] == [
        (0.8, 0.5, 0.25),
        (0.88, 0.375, 0),
        (0.95, 0.3125, 0),
    ]
    assert recommend(embedder, log, 0.4).dynamic_threshold == 0.8


def test_too_little_evidence_recommends_exact_matches(embedder, log):
    assert recommend(embedder, log, 0.001).dynamic_threshold == 1
    assert recommend(embedder, [Row("Alone", "a")], 0.02).dynamic_threshold == 1


def test_look_alikes_that_the_guard_stops_do_not_count(embedder, log):
    log += pairs(embedder, "negated", 30, 0.99, same=False)
    assert recommend(embedder, log, 0.02).dynamic_threshold == 0.88
    assert recommend(embedder, log, 0.02, guard=False).dynamic_threshold == 1


def test_a_judge_stands_in_for_classes(embedder, log, judge):
    workload = Workload([], [Row(row.question) for row in log], None)
    with pytest.raises(ConfigError, match="--judge"):
        calibrate(workload, Remembering(embedder), 0.02)
    judge.decide = lambda case: Verdict(None if "phone" in case.question else case.candidates[0].id)
    assert calibrate(workload, Remembering(embedder), 0.02, judge=judge).dynamic_threshold == 0.88


def test_the_grey_floor_keeps_nearly_all_of_what_the_judge_could_approve(embedder):
    cosines = [0.705] * 18 + [0.455, 0.205]
    log = [Row(embedder.place(f"q{at}", near="FAQ", cosine=c), "a") for at, c in enumerate(cosines)]
    workload = Workload([Curated("FAQ", "Yes.", "a")], log, {"a": "a"})
    assert calibrate(workload, Remembering(embedder), 0.02).grey_floor == 0.45


def test_failed_judge_call_costs_one_pair_and_a_dead_judge_is_an_error(embedder, log, judge):
    def fails_once(case):
        if len(judge.cases) == 5:
            raise RuntimeError
        return Verdict(None)

    judge.decide = fails_once
    assert recommend(embedder, log, 0.02, judge=judge).pairs == 159
    judge.decide = lambda case: 1 / 0
    with pytest.raises(KritesError, match="judge keeps failing: ZeroDivisionError"):
        recommend(embedder, log, 0.02, judge=judge)


def test_failing_embedder_is_an_error_that_says_so(embedder, log):
    embedder.embed = lambda texts: 1 / 0
    with pytest.raises(KritesError, match="the embedder failed"):
        recommend(embedder, log, 0.02)
