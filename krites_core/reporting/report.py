"""What a cache does for its owners: the figures behind `krites stats` and `krites report`."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Self

from krites_core.errors import UnavailableError
from krites_core.monitoring.prices import Money, Prices, money
from krites_core.monitoring.stats import Stats
from krites_core.storage.records import Sighting
from krites_core.text import has_words, normalise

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
        stats = read_stats(krites)
        asks: Counter[str] = Counter()
        for traffic in krites.traffic():
            if has_words(traffic.question):
                asks[traffic.question] += traffic.asks
        for entry in krites.curated():
            # A generated answer stays in its tier after someone has curated its question.
            for wording in (entry.question, *entry.phrasings):
                del asks[normalise(wording)]
        return cls(
            stats,
            money(stats, prices or {}),
            most_used(krites, stats, top),
            [Counted(*pair) for pair in asks.most_common(top)],
            krites.sightings()[:top],
        )

    def html(self) -> str:
        """One page that holds its own styles and charts, runs no script and fetches nothing."""
        # Here, so that importing Krites does not load Jinja.
        from krites_core.reporting.page import report_page

        lists = {name: getattr(self, name) for name in ("most_used", "unanswered", "sightings")}
        return report_page(self.stats, self.money, lists)


def read_stats(krites: "Krites", top: int | None = None) -> Stats:
    """The statistics. Raises if the store is down, so that nobody is shown a page of zeros."""
    stats = krites.stats(top=top)
    if not stats.store_available:
        raise UnavailableError("the store did not answer")
    return stats


def most_used(krites: "Krites", stats: Stats, top: int) -> list[Counted]:
    """The `top` entries by their hits, leaving out those that have been retired."""
    latest = (version for at in stats.curated_uses for version in krites.versions(at)[:1])
    entries = islice((version.entry for version in latest if not version.retired), top)
    return [Counted(entry.question, stats.curated_uses[entry.id], entry.id) for entry in entries]
