"""A report's figures in words, the same in the terminal and on the page."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from krites_core.monitoring.prices import Money
from krites_core.monitoring.stats import Stats
from krites_core.reporting.estimates import judge_error_in_words, wrong_in_words
from krites_core.types import Estimate

Row = tuple[str, str]

ORIGINS = {
    "curated": "matched a curated question",
    "promoted": "a verdict approved a curated answer",
    "learned": "a predicted curated answer",
    "generated": "the model's earlier answer",
}
_FEW_RACES = 10
_MONEY = {
    "saved_by_generated": "Saved by generated hits",
    "saved_by_curated": "Saved by curated hits (estimate)",
    "saved_in_shadow": "Shadow hits would save (estimate)",
    "spent_on_misses": "Spent on the model",
    "spent_on_judge": "Spent on the judge",
}
# Controls, line separators, bidirectional overrides and lone surrogates. Joiners stay, since
# Persian, Indic scripts and emoji need them.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A browser keeps the other direction marks within their element, and Hebrew and Arabic need them.
_UNREADABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202d\u202e\ud800-\udfff]")


def plain(text: object, limit: int | None = None) -> str:
    """Text on one line, cut to `limit`, with controls spelled out so that nothing obeys them."""
    return _spelled_out(_UNSAFE, str(text), limit)


def readable(text: str, limit: int | None = None) -> str:
    """`plain` for a page, where line breaks become spaces and direction marks stay."""
    return _spelled_out(_UNREADABLE, " ".join(text[: limit and 4 * limit].split()), limit)


def paragraphs(text: str) -> str:
    """`readable`, with its line breaks and spaces."""
    return "\n".join(_spelled_out(_UNREADABLE, line.expandtabs()) for line in text.splitlines())


def _spelled_out(controls: re.Pattern[str], text: str, limit: int | None = None) -> str:
    shown = controls.sub(lambda found: ascii(found[0])[1:-1], text)
    return shown if limit is None or len(shown) <= limit else f"{shown[: limit - 1]}…"


def sentence(text: str) -> str:
    """A message with a capital letter and a full stop."""
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole else "n/a"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "n/a"
    units = (("days", 86_400), ("h", 3_600), ("min", 60), ("s", 1), ("ms", 0.001))
    name, size = next((unit for unit in units if seconds >= unit[1]), units[-1])
    return f"{seconds / size:.3g} {name}"


def breakdown(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) or "none"


@dataclass(frozen=True, slots=True)
class Totals:
    """The headline figures. While `watching`, in shadow mode, they are what would have been."""

    watching: bool
    hits: Mapping[str, int]
    served: int
    curated: int
    saved: float | None

    @classmethod
    def of(cls, stats: Stats, money: Money) -> Self:
        watching = bool(stats.shadow_hits and not stats.hits)
        hits = stats.shadow_hits if watching else stats.hits
        live = [money.saved_by_generated, money.saved_by_curated]
        parts = [money.saved_in_shadow] if watching else live
        saved = None if None in parts else sum(filter(None, parts))
        served = sum(hits.values())
        return cls(watching, hits, served, served - hits.get("generated", 0), saved)


def interval(estimate: Estimate) -> str:
    return f"likely {percent(estimate.low)} to {percent(estimate.high)}"


def accuracy(stats: Stats) -> list[str]:
    """How often vetted answers and the judge are wrong, and what customers said, as sentences."""
    found = [wrong_in_words(stats)]
    if stats.judge_calls or stats.judge_error:
        found.append(judge_error_in_words(stats))
    if any(stats.feedback.values()):
        up, down = (stats.feedback.get(kind, 0) for kind in ("helpful", "unhelpful"))
        found.append(f"Customers gave {up:,} thumbs-up and {down:,} thumbs-down.")
    return found


def fix_rows(stats: Stats) -> list[Row]:
    """Why vetted answers did not reach customers, and what a developer can do about it."""
    withheld = [
        (f"{counted(stats.withheld[reason], 'vetted answer')} withheld: {reason}", sentence(fix))
        for reason, fix in stats.fixes.items()
    ]
    return withheld + _race_rows(stats)


def _race_rows(stats: Stats) -> list[Row]:
    """What to change if the judge's verdicts mostly miss the customer who asked."""
    won, refused, lost, skipped = (
        stats.races.get(each, 0) for each in ("won", "refused", "lost", "skipped")
    )
    rows, run = [], won + refused + lost
    if lost >= _FEW_RACES and lost > won + refused:
        fix = (
            'Use a quicker judge, or Policy(first_ask="wait"). That matters most for a stream,'
            " where the judge races the first token."
        )
        rows.append((f"The judge was too late in {lost:,} of {counted(run, 'race')}", fix))
    if skipped >= _FEW_RACES and skipped > run:
        fix = "Raise judge_concurrency, judge_calls_per_second or judge_calls_per_day in Policy."
        rows.append((f"The judge had no room for {counted(skipped, 'question')}", fix))
    return rows


def money_rows(stats: Stats, money: Money, labels: Mapping[str, str] = _MONEY) -> list[Row]:
    """`labels` names each field of `Money`."""
    if not stats.shadow_hits:
        hidden = ["saved_in_shadow"]
    else:
        hidden = [] if stats.hits else ["saved_by_generated", "saved_by_curated"]
    return [(labels[at], dollars(getattr(money, at))) for at in labels if at not in hidden]


def money_notes(stats: Stats, money: Money) -> list[str]:
    notes = ["US dollars at list prices. Estimates count each answer as an average model call."]
    if money.unpriced:
        notes.append(
            f"Unpriced, and so left out: {', '.join(map(repr, money.unpriced))}."
            " Give a price with --price MODEL=INPUT,OUTPUT."
        )
    if stats.lookups and "generated" not in stats.tokens:
        notes.append("No model call has reported its tokens.")
    if stats.judge_calls and "judge" not in stats.tokens:
        notes.append("The judge has reported no tokens.")
    return notes


def health(stats: Stats) -> dict[str, list[Row]]:
    audited = f"{percent(stats.audits_wrong, stats.audits)} of {stats.audits:,} audits"
    queue = f"{stats.queue_depth:,}"
    if stats.queue_age_seconds is not None:
        queue += f", the oldest for {duration(stats.queue_age_seconds)}"
    return {
        "Cache": [
            ("Lookup time, median", duration(stats.median_seconds)),
            ("Lookup time, 99th percentile", duration(stats.p99_seconds)),
            ("Curated entries", f"{stats.curated_entries:,}"),
            ("Dynamic entries", f"{stats.dynamic_entries:,}"),
            ("Faults", breakdown(stats.faults)),
        ],
        "Judging": [
            ("Cases waiting", queue),
            ("Cases dropped", f"{stats.queue_drops:,}"),
            ("Judge calls", breakdown(stats.judge_calls)),
            *([("Races with the model", breakdown(stats.races))] if stats.races else []),
            *([("Judge paused", stats.judge_paused)] if stats.judge_paused else []),
            ("Verdicts kept", f"{stats.verdicts:,}"),
            ("Audits that found a wrong answer", audited if stats.audits else "no audits"),
        ],
    }
