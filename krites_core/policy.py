"""The settings that decide what is served, what is judged, and how much is kept."""

import json
import math
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

from krites_core.errors import ConfigError


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """Thresholds are cosine similarities. docs/operating.md explains each field.

    Raises `ConfigError` for a value out of range.
    """

    static_threshold: float = 0.9
    dynamic_threshold: float = 0.85
    grey_floor: float = 0.3
    shortlist: int = 5
    guard: bool = True
    max_error: float | None = 0.02
    first_ask: Literal["background", "race", "wait"] = "race"
    wait_seconds: float = 2.0
    turns: Literal["verified", "first", "any"] = "verified"
    share_answers: bool = False
    share_verdicts: bool = True
    draft_phrasings: int = 12
    served_capacity: int = 100_000
    capacity: int = 100_000
    ttl_seconds: float | None = 7 * 24 * 3600
    judge_calls_per_day: int | None = 50_000
    judge_calls_per_second: float | None = 20
    judge_concurrency: int = 16
    queue_capacity: int = 10_000
    verdict_capacity: int = 100_000
    as_published: bool = False
    """Set by `Policy.paper`: the threshold outranks the judge, and every answer is stored."""

    def __post_init__(self) -> None:
        for name in ("static_threshold", "dynamic_threshold", "grey_floor"):
            self._check(name, Real, 0, 1, "a number from 0 to 1")
        for name in ("shortlist", "capacity", "judge_concurrency", "verdict_capacity"):
            self._check(name, Integral, 1, math.inf, "a whole number, 1 or more")
        for name in ("queue_capacity", "served_capacity", "draft_phrasings"):
            self._check(name, Integral, 0, math.inf, "a whole number, 0 or more")
        self._check("wait_seconds", Real, 0, 3_600, "a number from 0 to 3600")
        self._choose("first_ask", "background", "race", "wait")
        self._choose("turns", "verified", "first", "any")
        for name in ("guard", "share_answers", "share_verdicts", "as_published"):
            self._choose(name, False, True)
        tiny, huge = 1e-9, 1e18
        optional = (
            ("max_error", Real, tiny, 1 - tiny, "a number between 0 and 1"),
            ("ttl_seconds", Real, tiny, huge, "a number above 0"),
            ("judge_calls_per_day", Integral, 0, huge, "a whole number, 0 or more"),
            ("judge_calls_per_second", Real, tiny, huge, "a number above 0"),
        )
        for name, kind, low, high, wanted in optional:
            if getattr(self, name) is not None:
                self._check(name, kind, low, high, f"{wanted}, or None")

    def _check(self, name: str, kind: type, low: float, high: float, wanted: str) -> None:
        value: Any = getattr(self, name)
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        if not (is_number and low <= value <= high):
            raise ConfigError(f"Policy {name}={value!r} is out of range; use {wanted}")

    def _choose(self, name: str, *choices: object) -> None:
        if (value := getattr(self, name)) not in choices:
            listed = " or ".join(map(repr, choices))
            raise ConfigError(f"Policy {name}={value!r} is not known; use {listed}")

    def expiry(self, now: float) -> float | None:
        """When a dynamic entry that is written now expires."""
        return None if self.ttl_seconds is None else now + self.ttl_seconds

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=lambda number: number.item())

    @classmethod
    def from_json(cls, text: str) -> "Policy":
        """A stored policy. Fields that a later release added are ignored."""
        known = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in json.loads(text).items() if name in known})

    @classmethod
    def paper(cls, threshold: float, **overrides: Any) -> "Policy":
        """The paper's policy: one threshold, the nearest entry only, no guard and no limits."""
        paper: dict[str, Any] = {
            "static_threshold": threshold,
            "dynamic_threshold": threshold,
            "grey_floor": 0.0,
            "shortlist": 1,
            "guard": False,
            "as_published": not overrides.get("guard"),
            "max_error": None,
            "first_ask": "background",
            "share_answers": True,
            "share_verdicts": False,
            "draft_phrasings": 0,
            "ttl_seconds": None,
            "judge_calls_per_day": None,
            "judge_calls_per_second": None,
        }
        return cls(**paper | overrides)
