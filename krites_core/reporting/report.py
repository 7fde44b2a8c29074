"""What a cache does for its owners: the figures behind `krites stats` and `krites report`."""

import heapq
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from krites_core.errors import UnavailableError
from krites_core.records import Sighting
from krites_core.reporting.prices import Money, Prices, money
from krites_core.reporting.stats import Stats
from krites_core.text import normalise

if TYPE_CHECKING:
    from krites_core.cache import Krites


@dataclass(frozen=True, slots=True)
class Counted:
    """A question, and how often it came up."""

    question: str
    count: int
    curated_id: str | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """A cache's statistics, with money and the questions that matter most.

    most_used: curated entries, by the hits that they gave or in shadow mode would have.
    unanswered: stored questions that have no curated answer, by asks, over all tenants.
    sightings: the latest answers that shadow mode would have served.
    """

    stats: Stats
    money: Money
    most_used: list[Counted]
    unanswered: list[Counted]
    sightings: list[Sighting]

    @classmethod
    def of(cls, krites: "Krites", *, top: int = 10, prices: Prices | None = None) -> Self:
        """Read both tiers once, and keep `top` rows of each list. Raises if the store is down.

        `prices` gives a model's dollars for a million input and a million output tokens.
        """
        stats = krites.stats()
        if not stats.store_available:
            raise UnavailableError("the store did not answer")
        asks: Counter[str] = Counter()
        for traffic in krites.traffic():
            asks[traffic.question] += traffic.asks
        used = []
        for entry in krites.curated():
            if uses := stats.curated_uses.get(entry.id):
                used.append(Counted(entry.question, uses, entry.id))
            # A generated answer stays in its tier after someone has curated its question.
            for wording in (entry.question, *entry.phrasings):
                del asks[normalise(wording)]
        return cls(
            stats,
            money(stats, prices or {}),
            heapq.nlargest(top, used, key=lambda row: row.count),
            [Counted(*pair) for pair in asks.most_common(top)],
            krites.sightings()[:top],
        )

    def html(self) -> str:
        """One page that holds its own styles and charts, runs no script and fetches nothing."""
        from krites_core.reporting.page import render

        return render(self)
