import pytest

from krites_core import ConfigError, Curated, JudgeError, KritesError, Policy
from krites_core.curation.logs import LoggedQuestion as Row
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.replay import policies, replay, summarise
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import Workload, by_protocol, with_curated
from krites_core.types import Case
from tests.learning.topics import TOPICS, TopicEmbedder, entries, questions, topic_of


@pytest.fixture
def workload(embedder):
    loose = embedder.place("loose", near="curated", cosine=0.8)
    stream = [
        Row("curated", "a"),
        Row(loose, "a"),
        Row(embedder.place("close to loose", near=loose, cosine=0.95), "a"),
        Row("other", None),
        Row("other", None),
        Row(embedder.place("look-alike", near="other", cosine=0.95), None),
        Row(embedder.place("not curated", near="curated", cosine=0.99), "b"),
    ]
    return with_curated(stream, [Curated("curated", "The answer.")])


def test_each_request_is_scored_by_the_class_of_its_answer(workload, embedder):
    outcomes = replay(workload, Policy.paper(0.9), Oracle(workload), embedder)
    assert [(o.origin, o.wrong, o.judge_calls) for o in outcomes] == [
        ("curated", False, 0),
        (None, False, 1),
        ("promoted", False, 1),
        (None, False, 1),
        ("generated", False, 0),
        ("generated", True, 1),
        ("curated", True, 0),
    ]
    summary = summarise(outcomes, labelled=True)
    figures = summary.hits, summary.curated, summary.wrong, summary.ceiling, summary.judge_calls
    assert figures == (5 / 7, 3 / 7, 2 / 7, 3 / 7, 4 / 7)
    assert summarise(outcomes, labelled=False).wrong is None


@pytest.mark.parametrize(("first_ask", "origin"), [("race", "promoted"), ("background", None)])
def test_the_first_asker_gets_the_verdict_of_a_race(workload, embedder, first_ask, origin):
    outcomes = replay(workload, Policy(first_ask=first_ask), Oracle(workload), embedder)
    assert (outcomes[1].origin, outcomes[1].judge_calls) == (origin, 1)


def test_the_plain_cache_promotes_nothing(workload, embedder):
    outcomes = replay(workload, policies(0.9, 0.02, Policy())["plain"], Oracle(workload), embedder)
    assert outcomes[2].origin == "generated"
    assert not any(outcome.judge_calls for outcome in outcomes)


def test_a_replay_repeats_exactly_and_ignores_the_judges_limits():
    workload = with_curated([Row(q, topic_of(q)) for q in questions(100)], entries())
    policy = Policy(max_error=0.05, judge_calls_per_day=1)
    first, second = (replay(workload, policy, Oracle(workload), TopicEmbedder()) for _ in "12")
    assert first == second
    assert summarise(first, labelled=True).learned > 0.2


def test_a_judge_that_stops_ends_the_replay(workload, embedder, judge):
    def refuse(case):
        raise JudgeError("bad key", permanent=True)

    judge.decide = refuse
    with pytest.raises(KritesError, match="the judge stopped"):
        replay(workload, Policy.paper(0.9), judge, embedder)


def test_a_cache_fault_is_not_reported_as_misses(workload, embedder):
    embed = embedder.embed
    embedder.embed = lambda texts: 1 / 0 if "other" in texts else embed(texts)
    with pytest.raises(KritesError, match="void"):
        replay(workload, Policy.paper(0.9), None, embedder)


def test_each_text_is_embedded_once_for_all_policies(workload, embedder):
    remembering = Remembering(embedder)
    for policy in policies(0.9, 0.02, Policy()).values():
        replay(workload, policy, Oracle(workload), remembering)
    assert sorted(embedder.texts) == sorted({row.question for row in workload.stream})


def test_the_protocol_curates_the_largest_classes_by_their_shortest_question(embedder):
    sizes = {"large": 450, "medium": 300, "small": 150, None: 100}
    log = [Row(f"{name} {'x' * at}", name) for name, size in sizes.items() for at in range(size)]
    workload = by_protocol(log, 3, Remembering(embedder))
    assert len(workload.stream) == 800
    assert list(workload.classes.values()) == ["large", "medium"]
    history = set(log) - set(workload.stream)
    shortest = min((row.question for row in history if row.label == "large"), key=len)
    assert workload.curated[0].question == shortest
    assert by_protocol(log, 4, Remembering(embedder)).stream != workload.stream


def test_a_log_without_classes_is_curated_by_groups_of_similar_questions(embedder):
    log = [Row(embedder.place(f"common {at}", near="common", cosine=0.95)) for at in range(90)]
    workload = by_protocol(log + [Row(f"rare {at}") for at in range(10)], 0, Remembering(embedder))
    assert [topic_of(entry.question) for entry in workload.curated] == ["common"]
    assert workload.classes is None


def test_curated_entries_outside_every_class_are_refused():
    with pytest.raises(ConfigError, match="no curated entry belongs"):
        with_curated([Row("a question", "a class")], entries())


def test_a_noisy_oracle_errs_at_its_rate_each_way():
    stream = [Row(q, topic_of(q)) for q in questions(4_000, TOPICS[:2])]
    oracle = Oracle(Workload(entries(), stream, {"cards": "cards"}), error=0.1)
    cards = entries(["cards"])
    approved = [oracle.judge(Case(row.question, cards)).match is not None for row in stream]
    assert sum(approved[::2]) == pytest.approx(1_800, abs=60)
    assert sum(approved[1::2]) == pytest.approx(200, abs=60)
