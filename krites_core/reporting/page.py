"""The figures as HTML: the report's page, and what the console's overview shares with it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import jinja2

from krites_core.monitoring.prices import Money
from krites_core.monitoring.stats import Stats
from krites_core.reporting import figures
from krites_core.reporting.findings import findings
from krites_core.reporting.periods import periods

_MOST_BARS = 92


def environment(*packages: str) -> jinja2.Environment:
    """Jinja, escaping all text, with the report's templates and those of `packages`."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "krites_core.reporting")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "count": "{:,}".format,
        "counted": figures.counted,
        "dollars": figures.dollars,
        "duration": figures.duration,
        "interval": figures.interval,
        "paragraphs": figures.paragraphs,
        "percent": figures.percent,
        "plain": figures.plain,
        "readable": figures.readable,
        "sentence": figures.sentence,
    }
    return templates


def shared_figures(stats: Stats, money: Money) -> dict[str, Any]:
    """The values that the shared tiles and chart are drawn from."""
    return {
        "stats": stats,
        "money": money,
        "totals": figures.Totals.of(stats, money),
        "findings": findings(stats, money),
        "origins": figures.ORIGINS,
        "periods": periods(stats.hours, _MOST_BARS),
        "accuracy": figures.accuracy(stats),
        "money_notes": figures.money_notes(stats, money),
    }


def report_page(stats: Stats, money: Money, lists: Mapping[str, object]) -> str:
    """`lists` holds the report's `most_used`, `unanswered` and `sightings`."""
    template = environment().get_template("report.html")
    return template.render(
        shared_figures(stats, money),
        **lists,
        money_rows=figures.money_rows(stats, money),
        withheld=figures.fix_rows(stats),
        health=figures.health(stats),
        written=datetime.now(UTC),
    )
