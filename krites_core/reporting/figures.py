"""A report's figures in words, the same in the terminal and on the page."""

import re
from collections.abc import Mapping

from krites_core.reporting.prices import Money
from krites_core.reporting.stats import Stats

Row = tuple[str, str]

ORIGINS = {
    "curated": "matched a curated question",
    "promoted": "a verdict approved a curated answer",
    "learned": "a curated answer, predicted from verdicts",
    "generated": "the model's earlier answer",
}
# Controls, line separators, bidirectional overrides and lone surrogates. Joiners stay, since
# Persian, Indic scripts and emoji need them.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def plain(text: object, limit: int | None = None) -> str:
    """Text on one line, cut to `limit`, with controls spelled out so that nothing obeys them."""
    shown = _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return shown if limit is None or len(shown) <= limit else f"{shown[: limit - 1]}…"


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


def money_rows(stats: Stats, money: Money) -> list[Row]:
    rows = [
        ("Saved by generated hits", money.saved_by_generated),
        ("Saved by curated hits (estimate)", money.saved_by_curated),
        ("Shadow hits would save (estimate)", money.saved_in_shadow),
        ("Spent on the model", money.spent_on_misses),
        ("Spent on the judge", money.spent_on_judge),
    ]
    if not stats.shadow_hits:
        del rows[2]
    elif not stats.hits:
        del rows[:2]
    return [(label, dollars(amount)) for label, amount in rows]


def money_notes(stats: Stats, money: Money) -> list[str]:
    notes = ["US dollars at list prices. An estimate values each hit at the mean generated call."]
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
            ("Verdicts kept", f"{stats.verdicts:,}"),
            ("Audited error of learned hits", audited if stats.audits else "no audits"),
        ],
    }
