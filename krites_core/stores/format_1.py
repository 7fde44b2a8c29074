"""Reads the records of format 1 as those of today, for both stores' migrations."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from krites_core.storage.records import (
    PERSON,
    QueuedCase,
    StoredVerdict,
    answer_mark,
    form,
    revision,
)
from krites_core.stores import rows
from krites_core.types import Curated

SAVED_AT = 0.0
"""Format 1 did not record when an entry was saved."""
SOURCE = "an earlier release"

_DEFAULT_POLICY = {
    "static_threshold": 0.9,
    "dynamic_threshold": 0.85,
    "grey_floor": 0.3,
    "shortlist": 5,
    "guard": True,
    "max_error": None,
    "capacity": 100_000,
    "ttl_seconds": 604_800,
    "judge_calls_per_day": 5_000,
    "judge_calls_per_second": 5,
    "judge_concurrency": 4,
    "queue_capacity": 10_000,
    "verdict_capacity": 100_000,
}
_ABSTENTION_WEIGHT = 0.25
_ABSTENTIONS = (
    "too long to judge",
    "a local judge cannot tell what suits a system prompt",
    "the model cannot read all of the text",
)


def is_default_policy(stored: str | bytes | None) -> bool:
    """Format 1 stored an app's policy even if it passed none. Such a store gets today's default."""
    with suppress(*rows.DAMAGE):
        return bool(json.loads(stored or "") == _DEFAULT_POLICY)
    return False


def curated(row: Mapping[str, Any]) -> Curated:
    return rows.curated({**row, "conditions": ""})


def case(row: Mapping[str, Any]) -> QueuedCase:
    why = "sample" if row["audits"] else "near miss"
    return rows.case({**row, "audience": "", "why": why, "forecast": "", "abstained": "[]"})


def new_marks(entries: Iterable[Curated]) -> dict[str, str]:
    """From the mark that a judge's verdict on each entry had, to the one it has now."""
    return {revision(entry): answer_mark(entry) for entry in entries}


def verdict(row: Mapping[str, Any], marks: Mapping[str, str]) -> StoredVerdict | QueuedCase:
    """A verdict, or a case again where a judge's abstention was stored as a rejection."""
    added = {"stands_alone": False, "disputed": False, "overrules": None}
    old = rows.verdict({**row, **added, "audience": "", "forecast": "", "form": ""})
    asked = old.asked
    if old.match is None and old.judge != PERSON and old.reason in _ABSTENTIONS:
        return QueuedCase(
            asked, _ABSTENTION_WEIGHT, old.decided_at, asks=old.asks, abstained=(old.judge,)
        )
    return replace(
        old,
        marks={at: marks.get(mark, mark) for at, mark in old.marks.items()},
        form=form(asked.question, asked.instructions, asked.tenant) if old.judge == PERSON else "",
    )
