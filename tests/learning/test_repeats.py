from datetime import UTC, datetime

import pytest

from krites_core import Curated
from krites_core.learning import Learner
from tests.learning.topics import ask, entries

UNRELATED = "cooking question 1"


@pytest.fixture
def predictions(monkeypatch):
    asked, predict = [], Learner.predict
    monkeypatch.setattr(Learner, "predict", lambda *given: asked.append(1) or predict(*given))
    return asked


def test_repeats_of_a_generated_answer_share_one_prediction(open_cache, predictions):
    krites = open_cache(curated=entries(), judge=None)
    krites.drain()
    krites.update(UNRELATED, "Sunny.")
    assert [krites.lookup(UNRELATED).origin for _ in range(3)] == ["generated"] * 3
    assert len(predictions) == 1


@pytest.mark.parametrize("change", ["an edit", "a start date", "an hour"])
def test_a_repeat_is_predicted_again_after(change, open_cache, clock, predictions):
    later = Curated("rain in short", "Rain.", valid_from=datetime.fromtimestamp(clock() + 0.5, UTC))
    krites = open_cache(curated=[*entries(), *[later] * (change == "a start date")], judge=None)
    krites.drain()
    krites.update(UNRELATED, "Sunny.")
    krites.lookup(UNRELATED)
    if change == "an edit":
        krites.curate([Curated("sport in short", "Football.")])
    else:
        clock.advance(3600 if change == "an hour" else 0.5)
    krites.lookup(UNRELATED)
    assert len(predictions) == 2


def test_drafts_that_arrive_later_outrank_a_repeated_answer(open_cache, judge):
    app, question = open_cache(curated=entries(), judge=None), "fees question 99999"
    app.drain()
    app.update(question, "Generated.")
    assert app.explain(question).hit.origin == "generated"
    judge.draft = lambda entry, count: [f"{entry.id} draft {n}" for n in range(count)]
    assert open_cache().drain(30)
    app.drain()
    assert app.explain(question).hit.origin == "learned"


def test_what_is_learned_later_outranks_a_repeated_answer(open_cache):
    krites, question = open_cache(curated=entries()), "fees question 99999"
    krites.drain()
    krites.update(question, "Generated.")
    assert krites.explain(question).hit.origin == "generated"
    ask(krites, 56)
    assert krites.explain(question).hit.origin == "learned"
