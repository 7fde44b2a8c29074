import numpy as np

from krites_core.reporting.evaluation.calibration import loosest_cut


def test_a_few_right_answers_show_no_small_error_rate():
    assert loosest_cut([], [], 0.02) is None
    assert loosest_cut(range(80), [False] * 80, 0.02) is None
    assert loosest_cut(range(81), [False] * 81, 0.02) == 0


def test_the_cut_stops_where_errors_begin():
    assert loosest_cut(range(200), [True] * 100 + [False] * 100, 0.02) == 100


def test_a_cut_takes_all_of_a_tied_score_or_none():
    assert loosest_cut([1] * 300, [False] * 200 + [True] * 100, 0.02) is None


def test_the_true_error_above_the_cut_is_seldom_over_the_bound():
    random = np.random.default_rng(0)
    errors = []
    for _ in range(200):
        scores = random.random(2_000)
        cut = loosest_cut(scores, random.random(2_000) < 0.2 * (1 - scores) ** 2, 0.02)
        errors.append(0.2 * (1 - cut) ** 2 / 3)
    assert np.mean(np.array(errors) > 0.02) <= 0.15
    assert np.median(errors) > 0.012
