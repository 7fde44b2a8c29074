"""`krites stats` and `krites report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from krites_core import Report, Stats
from krites_core.cli.common import (
    DEFAULT_STORE,
    JsonOption,
    StoreOption,
    attach,
    print_json,
    say,
    section,
    table,
)
from krites_core.reporting import figures
from krites_core.reporting.figures import percent, plain
from krites_core.reporting.periods import periods

_MOST_PERIODS = 14

TopOption = Annotated[
    int, typer.Option(min=0, metavar="N", help="Rows in each list of questions; 0 shows no text.")
]
PriceOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODEL=INPUT,OUTPUT",
        help="A model's US dollars per million input and output tokens. May be repeated.",
    ),
]


def stats(
    store: StoreOption = DEFAULT_STORE,
    top: TopOption = 5,
    price: PriceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show hits, wrong answers, money, the queue and the top questions.

    Examples:
      krites stats
      krites stats --price my-model=0.25,1.25
      krites stats --json | jq .curated_share
    """
    found = _read(store, top, price)
    totals = found.stats
    if as_json:
        fields = asdict(found)
        shares = {"curated_share": totals.curated_share}
        print_json(fields.pop("stats") | shares | fields)
        return
    _print_lookups(totals)
    section("Accuracy", [(remark,) for remark in figures.accuracy(totals)])
    withheld = figures.fix_rows(totals)
    section("Withheld", [(text,) for title, fix in withheld for text in (title, f"  {fix}")])
    section("Money", figures.money_rows(totals, found.money))
    for remark in figures.money_notes(totals, found.money):
        say(f"  {remark}")
    for title, rows in figures.health(totals).items():
        section(title, rows)
    for title, counted in (
        ("Most used curated entries", found.most_used),
        ("Frequent questions with no curated answer", found.unanswered),
    ):
        section(title, [(f"{row.count:,}", plain(row.question, 100)) for row in counted])
    section(
        "What shadow mode would have served",
        [(at.origin, plain(at.question, 45), plain(at.answer, 45)) for at in found.sightings],
    )


def report(
    store: StoreOption = DEFAULT_STORE,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = Path("krites-report.html"),
    top: TopOption = 10,
    price: PriceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the statistics as one HTML page with charts.

    The page holds users' questions, unless --top is 0.

    Examples:
      krites report
      krites report --output weekly.html --top 25
    """
    output.write_text(_read(store, top, price).html(), encoding="utf-8")
    if as_json:
        print_json({"output": str(output)})
    else:
        say(f"Wrote {output}")


def _read(store: str, top: int, price: list[str] | None) -> Report:
    prices = parse_prices(price)
    with attach(store) as krites:
        return Report.of(krites, top=top, prices=prices)


def parse_prices(given: list[str] | None) -> dict[str, tuple[float, float]]:
    """What `--price` gave, by model."""
    return dict(map(_price, given or ()))


def _price(given: str) -> tuple[str, tuple[float, float]]:
    try:
        model, pair = given.rsplit("=", 1)
        per_input, per_output = map(float, pair.split(","))
    except ValueError:
        problem = f"{given!r} is not MODEL=INPUT,OUTPUT, such as my-model=0.25,1.25"
        raise typer.BadParameter(problem, param_hint="--price") from None
    return model, (per_input, per_output)


def _print_lookups(totals: Stats) -> None:
    counts = {origin: totals.hits.get(origin, 0) for origin in figures.ORIGINS}
    counts |= {f"shadow, {origin}": count for origin, count in sorted(totals.shadow_hits.items())}
    counts["miss"] = totals.misses
    say(f"Lookups: {totals.lookups:,}; curated share: {percent(totals.curated_share)}", bold=True)
    table(
        [(name, f"{count:,}", percent(count, totals.lookups)) for name, count in counts.items()],
        indent=2,
    )
    section(
        f"Curated share over time (UTC{', with shadow hits' if totals.shadow_hits else ''})",
        [
            (at.label, percent(at.curated, at.lookups), f"of {at.lookups:,}")
            for at in periods(totals.hours, _MOST_PERIODS)
            if at.lookups
        ],
    )
