"""Renders a report as HTML."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import jinja2

from krites_core.reporting import figures
from krites_core.reporting.periods import periods

if TYPE_CHECKING:
    from krites_core.reporting.report import Report

_MOST_BARS = 92


def render(report: "Report") -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("krites_core.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "dollars": figures.dollars,
        "duration": figures.duration,
        "percent": figures.percent,
        "plain": figures.plain,
    }
    stats, money = report.stats, report.money
    return environment.get_template("report.html").render(
        report=report,
        stats=stats,
        money=money,
        origins=figures.ORIGINS,
        periods=periods(stats.hours, _MOST_BARS),
        money_rows=figures.money_rows(stats, money),
        money_notes=figures.money_notes(stats, money),
        health=figures.health(stats),
        written=datetime.now(UTC),
    )
