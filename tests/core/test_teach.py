import pytest

from krites_core import ConfigError, JudgeError
from tests.core.faq import HONEY, origin, policy


@pytest.fixture
def log(embedder):
    return [
        embedder.place(f"Honey question {n}", near=HONEY.question, cosine=0.7) for n in range(10)
    ]


@pytest.fixture
def teach_with(make):
    return lambda **fields: make(
        curated=[HONEY], judge=None, policy=policy(max_error=None, **fields)
    )


def test_past_questions_are_promoted_and_nothing_is_counted_as_traffic(krites, log):
    lesson = krites.teach([*log[:3], *log[:3], HONEY.question, " ", "Where do I park?"])
    assert (lesson.questions, lesson.known, lesson.approved, lesson.stopped) == (5, 1, 3, None)
    assert (krites.stats().lookups, krites.served().total) == (0, 0)
    assert [origin(krites.lookup(text)) for text in log[:3]] == ["promoted"] * 3


def test_it_keeps_to_its_budget_and_goes_on_from_there(teach_with, judge, log):
    krites, seen = teach_with(judge_calls_per_day=2), []
    first = krites.teach(log, max_calls=7, judge=judge, progress=lambda *at: seen.append(at))
    assert (first.judge_calls, len(judge.cases), first.stopped) == (7, 7, "the budget is spent")
    assert seen[-1] == (7, 10)
    second = krites.teach(log, max_calls=7, judge=judge)
    assert (second.known, second.judge_calls, second.stopped) == (7, 3, None)
    assert sorted(case.question for case in judge.cases) == log


def test_with_no_budget_the_daily_limit_holds(teach_with, judge, log):
    lesson = teach_with(judge_calls_per_day=5).teach(log, judge=judge)
    assert (len(judge.cases), "today's limit" in lesson.stopped) == (5, True)


def test_a_judge_that_refuses_stops_it_with_the_cause(teach_with, judge, log):
    def refuse(case):
        raise JudgeError("the spend limit is reached", permanent=True)

    judge.decide = refuse
    lesson = teach_with().teach(log, judge=judge)
    assert (lesson.failed, "spend limit" in lesson.stopped) == (True, True)


def test_it_needs_a_judge_and_a_list(teach_with, judge, log):
    with pytest.raises(ConfigError, match="needs a judge"):
        teach_with().teach(log)
    with pytest.raises(ConfigError, match="one string"):
        teach_with().teach("chats.csv", judge=judge)
