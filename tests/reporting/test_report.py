from dataclasses import replace
from html.parser import HTMLParser

import pytest

from krites_core import Curated, Estimate, KritesError, Request, Usage
from krites_core.reporting.periods import periods
from krites_core.reporting.report import Counted, Report

RESET = Curated("How do I reset my password?", "Use the link.", "reset")
LOCK = Curated("How do I lock my card?", "Switch on Lock.", "lock")
MARKUP = """</td><script>alert(1)</script><img src="x" onerror='y'> {{ 7 * 7 }}"""


class Page(HTMLParser):
    def __init__(self, krites):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(Report.of(krites).html())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def bar_heights(self, look):
        bars = [at for tag, at in self.elements if tag == "rect" and "y" in at]
        return [float(at["height"]) for at in bars if at["class"] == look]


def ask(krites, question, times=1, **keys):
    for _ in range(times):
        if krites.lookup(question, **keys) is None:
            krites.update(question, "An answer.", **keys)


def test_the_most_used_entries_are_ranked_and_retired_ones_left_out(make):
    gone = Curated("Old?", "Old.", "gone")
    krites = make(curated=[RESET, LOCK, gone])
    for entry, times in ((RESET, 1), (LOCK, 2), (gone, 3)):
        ask(krites, entry.question, times)
    krites.retire("gone")
    assert Report.of(krites).most_used == [
        Counted(LOCK.question, 2, "lock"),
        Counted(RESET.question, 1, "reset"),
    ]


def test_unanswered_questions_are_summed_over_tenants_until_someone_curates_them(make):
    krites = make()
    ask(krites, "Pensions?", 3)
    ask(krites, "Mortgages?", 2, tenant="north")
    ask(krites, "Mortgages?", 2, tenant="south")
    krites.close()
    krites = make()
    assert Report.of(krites, top=1).unanswered == [Counted("Mortgages?", 4)]
    krites.curate([Curated("Do you lend?", "No.", phrasings=["Mortgages?"])])
    assert Report.of(krites).unanswered == [Counted("Pensions?", 3)]


def test_text_with_no_words_is_no_unanswered_question(make):
    krites = make()
    for text, times in (("??", 3), ("0171 555 0100", 2), ("Mortgages?", 1)):
        ask(krites, text, times)
    assert Report.of(krites).unanswered == [Counted("Mortgages?", 1)]


def test_estimates_come_with_their_intervals_and_withheld_matches_with_the_fix(make):
    krites = make(curated=[RESET])
    krites.begin(Request(RESET.question, obstacle="tools"), wait=False)
    report = Report.of(krites)
    assert "Too few vetted answers have been checked" in report.html()
    assert "1 vetted answer withheld: tools" in report.html()
    assert "Let the model choose" in report.html()
    wrong, judge = Estimate(0.012, 0.004, 0.031, 250), Estimate(0.05, 0.02, 0.09, 80)
    html = replace(report, stats=replace(report.stats, wrong=wrong, judge_error=judge)).html()
    assert "1.2% of the vetted answers served were wrong (likely 0.4% to 3.1%" in html
    assert "5.0% of verdicts by the judge are wrong (likely 2.0% to 9.0%" in html


def test_a_store_that_does_not_answer_gives_no_report_of_zeros(make):
    krites = make()
    krites.close()
    with pytest.raises(KritesError):
        Report.of(krites)


def test_an_empty_store_says_what_to_do(make):
    page = Page(make())
    assert "No lookups yet" in page.text
    assert "krites import" in page.text


def test_bars_are_as_tall_as_their_shares(make, clock):
    krites = make(curated=[RESET])
    ask(krites, RESET.question)
    ask(krites, "Mortgages?", 3)
    clock.advance(3_600)
    ask(krites, RESET.question)
    page = Page(krites)
    whole = page.bar_heights("miss")[0]
    assert page.bar_heights("curated") == [whole / 4, whole]
    assert page.bar_heights("generated") == [whole / 2]


def test_shadow_hits_are_never_shown_as_served(make):
    watcher = make(curated=[RESET], shadow=True)
    ask(watcher, RESET.question)
    page = Page(watcher)
    assert "Nothing was served" in page.text
    assert "Would be answered100.0%" in page.text
    assert RESET.answer in page.text
    watcher.close()
    ask(live := make(), RESET.question)
    page = Page(live)
    assert "Answered from the cache50.0%" in page.text
    assert page.bar_heights("curated pale") == page.bar_heights("curated")


def test_the_page_keeps_text_as_text_and_fetches_nothing(make):
    krites = make(curated=[Curated(f"A {MARKUP}", MARKUP, MARKUP)], shadow=True)
    krites.lookup(f"A {MARKUP}")
    krites.finish(Request(f"B {MARKUP}\u202e"), "An answer.", usage=Usage("<script>", 1, 1))
    page = Page(krites)
    assert page.text.count(MARKUP) == 4
    assert "\u202e" not in page.text
    assert not {"script", "img", "link"} & {tag for tag, _ in page.elements}
    assert not {"src", "href", "onerror"} & {name for _, at in page.elements for name in at}
    assert "url(" not in page.text


@pytest.mark.parametrize(
    ("hours", "count"), [(0, 1), (13, 14), (14, 1), (5 * 24, 6), (89 * 24, 13)]
)
def test_periods_widen_to_fit_and_lose_no_lookup(make, clock, hours, count):
    krites = make()
    krites.lookup("First?")
    clock.advance(hours * 3_600)
    krites.lookup("Last?")
    found = periods(krites.stats().hours, 14)
    assert len(found) == count
    assert sum(period.lookups for period in found) == 2
