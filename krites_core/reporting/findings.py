"""An owner's questions about a cache, answered in plain words for the console and the report."""

from typing import NamedTuple

from krites_core.monitoring.prices import Money
from krites_core.monitoring.stats import Stats
from krites_core.reporting.estimates import wrong_in_words
from krites_core.reporting.figures import Totals, counted, dollars, percent


class Finding(NamedTuple):
    question: str
    figure: str
    detail: str


def findings(stats: Stats, money: Money) -> list[Finding]:
    totals = Totals.of(stats, money)
    return [_vetted(stats, totals), _wrong(stats), _judge(stats, totals, money)]


def _vetted(stats: Stats, totals: Totals) -> Finding:
    got, saved = ("would get", "would save") if totals.watching else ("got", "saved")
    detail = f"{totals.curated:,} of {counted(stats.lookups, 'question')}."
    if totals.saved:
        detail += f" With reused answers, that {saved} about {dollars(totals.saved)}."
    return Finding(
        f"How many {got} a vetted answer?", percent(totals.curated, stats.lookups), detail
    )


def _wrong(stats: Stats) -> Finding:
    found, down = stats.reviewed_wrong, stats.feedback.get("unhelpful", 0)
    detail = wrong_in_words(stats) + (f" Customers gave {down:,} a thumbs-down." if down else "")
    # Do not show an estimate of zero once people have found wrong answers.
    if stats.wrong and (round(stats.wrong.share, 3) or not found):
        figure = f"About {percent(stats.wrong.share)}"
    elif found or stats.audits_wrong:
        figure = f"{found:,} found" if found else f"{stats.audits_wrong:,} in doubt"
    else:
        figure = "None found yet" if stats.reviewed or stats.audits else "Not known yet"
    return Finding("How many of those were wrong?", figure, detail)


def _judge(stats: Stats, totals: Totals, money: Money) -> Finding:
    """A "Yes" counts only the judge's approvals. "Probably" also counts learned hits."""
    question = "Does the judge pay?"
    if not (calls := sum(stats.judge_calls.values())):
        detail = "No judge has been called. One can approve answers that are worded differently."
        return Finding(question, "No judge", detail)
    approved, learned = totals.hits.get("promoted", 0), totals.hits.get("learned", 0)
    gain = f"Verdicts gave {approved:,} questions a vetted answer, and learning {learned:,} more."
    if raced := sum(stats.races.values()) - stats.races.get("skipped", 0):
        in_time = raced - stats.races.get("lost", 0)
        gain += f" The judge was in time for {in_time:,} of {raced:,} askers."
    cost = money.spent_on_judge
    saved = money.saved_in_shadow if totals.watching else money.saved_by_curated
    if cost is None or saved is None:
        lacking = "the judge" if cost is None else "the model"
        detail = f"{gain} That took {counted(calls, 'call')}. What {lacking} costs is not known."
        return Finding(question, "Not known", detail)
    each = saved / max(totals.served if totals.watching else totals.curated, 1)
    worth = each * (approved + learned)
    figure = "Yes" if each * approved >= cost else "Probably" if worth >= cost else "Not in money"
    detail = f"{gain} That spared about {dollars(worth)}, and the judge cost {dollars(cost)}."
    return Finding(question, figure, detail)
