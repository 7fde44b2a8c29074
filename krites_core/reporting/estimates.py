"""The error estimates, in the words that every command and page uses."""

from krites_core.monitoring.stats import Stats
from krites_core.types import Estimate


def wrong_in_words(stats: Stats) -> str:
    if stats.wrong is None:
        found = "Too few vetted answers have been checked to estimate how many are wrong."
    else:
        found = f"An estimated {_share(stats.wrong, 'of the vetted answers served were wrong')}"
        found += " That relies on the judge." if stats.audits and not stats.judge_error else ""
    if stats.reviewed:
        found += f" People checked {stats.reviewed:,} and found {stats.reviewed_wrong:,} wrong."
    if stats.audits and stats.wrong is None:
        found += f" The judge checked {stats.audits:,} and turned down {stats.audits_wrong:,}."
    return found


def judge_error_in_words(stats: Stats) -> str:
    if stats.judge_error is None:
        return "People have checked too few of the judge's verdicts to say how often it is wrong."
    return f"An estimated {_share(stats.judge_error, 'of verdicts by the judge are wrong')}"


def _share(estimate: Estimate, what: str) -> str:
    interval = f"likely {estimate.low:.1%} to {estimate.high:.1%}"
    return f"{estimate.share:.1%} {what} ({interval}, from {estimate.checked:,} checks)."
