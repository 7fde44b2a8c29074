"""Lookups over time, in periods wide enough to show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from krites_core.monitoring.stats import Hour

_HOURS = (1, 24, 7 * 24)


@dataclass(slots=True)
class Period:
    """`hits` and `shadow_hits` are by origin."""

    label: str
    lookups: int = 0
    hits: Counter[str] = field(default_factory=Counter)
    shadow_hits: Counter[str] = field(default_factory=Counter)

    @property
    def curated(self) -> int:
        """The lookups that got a curated answer, or in shadow mode would have."""
        both = self.hits + self.shadow_hits
        return both.total() - both["generated"]


def periods(hours: Sequence[Hour], most: int) -> list[Period]:
    """At most `most` periods in UTC, empty ones included: hours if they fit, or days, or weeks."""
    if not hours:
        return []
    for width in (3_600 * count for count in _HOURS):
        steps = range(hours[0].start // width, hours[-1].start // width + 1)
        if len(steps) <= most:
            break
    pattern = "%d %b %H:00" if width < 86_400 else "%d %b"
    found = {
        step: Period(datetime.fromtimestamp(step * width, UTC).strftime(pattern))
        for step in steps[-most:]
    }
    for hour in hours:
        if period := found.get(hour.start // width):
            period.lookups += hour.lookups
            period.hits.update(hour.hits)
            period.shadow_hits.update(hour.shadow_hits)
    return list(found.values())
