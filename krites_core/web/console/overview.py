"""Overview: what the cache has done, and what needs attention."""

from dataclasses import dataclass

from fastapi import APIRouter, Request
from starlette.responses import Response

from krites_core import Stats
from krites_core.monitoring.prices import money
from krites_core.reporting import figures
from krites_core.reporting.figures import counted
from krites_core.reporting.page import shared_figures
from krites_core.reporting.report import most_used, read_stats
from krites_core.web import words
from krites_core.web.rendering import page
from krites_core.web.site import TheSite

router = APIRouter()

_TOP = 6
# More are read than shown, as some may have been retired.
_READ = 100


@dataclass(frozen=True, slots=True)
class Concern:
    """Something that needs attention, and the screen that deals with it, if one does."""

    title: str
    advice: str
    address: str = ""
    action: str = ""


@router.get("/")
def overview(request: Request, site: TheSite) -> Response:
    stats = read_stats(site.krites, _READ)
    amounts = money(stats, site.prices)
    return page(
        request,
        "overview.html",
        **shared_figures(stats, amounts),
        money_rows=figures.money_rows(stats, amounts, words.MONEY),
        most_used=most_used(site.krites, stats, _TOP),
        concerns=_concerns(stats, has_gaps=site.krites.has_gaps()),
    )


def _concerns(stats: Stats, *, has_gaps: bool) -> list[Concern]:
    found = []
    if complaints := stats.for_review.get("feedback", 0):
        title = f"{counted(complaints, 'answer')} got a thumbs-down"
        found.append(Concern(title, "These come first in review.", "/review", "Review"))
    if others := sum(stats.for_review.values()) - complaints:
        title = f"{counted(others, 'question')} waiting for a verdict"
        advice = "Each verdict helps similar questions too."
        found.append(Concern(title, advice, "/review", "Review"))
    if stats.judge_paused:
        found.append(Concern("The judge is paused", figures.sentence(stats.judge_paused)))
    for title, fix in figures.fix_rows(stats):
        found.append(Concern(title, f"For your developers: {fix}"))
    if stats.faults:
        title = f"The cache has had {counted(sum(stats.faults.values()), 'fault')}"
        advice = f"For your developers: {figures.breakdown(stats.faults)}. The app's log has more."
        found.append(Concern(title, advice))
    if has_gaps:
        advice = "See which come up most, and give them an answer."
        found.append(Concern("Some questions get no vetted answer", advice, "/gaps", "Find gaps"))
    return found
