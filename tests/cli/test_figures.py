from pathlib import Path

import pytest

from krites_core import Request, Usage
from tests.cli.sample import HOSTILE, HOSTILE_SHOWN, RESET, on_every_store
from tests.redis_server import wait_until


@pytest.fixture
def busy(app):
    app.lookup(RESET.question)
    app.lookup("Mortgages?")
    app.finish(Request("Mortgages?"), "No.", usage=Usage("house-model", 1_000, 100))
    app.lookup("Mortgages?")
    app.lookup("Mortgages?")
    return app


@on_every_store
def test_stats_follow_a_running_app(run, busy):
    def stats():
        return run("stats", "--json", "--price", "house-model=2,10").json

    wait_until(lambda: stats()["unanswered"][0]["count"] == 3, "the app's asks")
    wait_until(lambda: stats()["lookups"] == 4, "the app's counters")
    found = stats()
    assert (found["hits"], found["curated_share"]) == ({"curated": 1, "generated": 2}, 0.25)
    assert found["most_used"] == [{"question": RESET.question, "count": 1, "curated_id": "reset"}]
    assert found["money"]["saved_by_generated"] == pytest.approx(0.006)


def test_stats_in_words_name_estimates_and_unpriced_models(run, busy):
    busy.update(HOSTILE, "An answer.")
    busy.close()
    out = run("stats").out
    assert out.startswith("Lookups: 4; curated share: 25.0%")
    assert "Saved by curated hits (estimate) unknown" in " ".join(out.split())
    assert "Unpriced, and so left out: 'house-model'" in out
    assert HOSTILE_SHOWN in out


def test_stats_say_what_was_withheld_and_that_there_is_no_estimate_yet(run, app):
    app.begin(Request(RESET.question, obstacle="schema"), wait=False)
    app.close()
    out = run("stats").out
    assert "Too few vetted answers have been checked" in out
    assert "1 vetted answer withheld: schema\n    The call expects structured output" in out


def test_stats_of_an_unused_store(run, app):
    assert run("stats").out.startswith("Lookups: 0;")


@pytest.mark.parametrize("price", ["m", "m=1", "m=1,2,3", "m=a,b", "m=-1,2", "m=nan,1"])
def test_a_bad_price_is_refused(run, app, price):
    result = run("stats", "--price", price)
    assert result.code != 0
    assert "price" in result.err


@on_every_store
def test_report_writes_one_page(run, busy):
    assert run("report", "--json").json == {"output": "krites-report.html"}
    assert "Curated entries" in Path("krites-report.html").read_text()


def test_top_zero_leaves_out_every_question(run, busy):
    busy.close()
    run("report", "-o", "with.html")
    run("report", "-o", "without.html", "--top", 0)
    assert "Mortgages?" in Path("with.html").read_text()
    assert "Mortgages?" not in Path("without.html").read_text() + run("stats", "--top", 0).out
