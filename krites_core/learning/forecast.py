"""What the learner expected of a case, and how its verdict bore that out.

A forecast is stored with the case and then with the verdict, so nothing is replayed at a start.
"""

import json
from enum import IntEnum
from typing import NamedTuple

from krites_core.storage.records import PERSON, StoredVerdict


class Forecast(NamedTuple):
    """A prediction made before the question's verdict.

    entry, margin: the entry that was served or else the likeliest, and its lead over its rivals.
    chance: how likely the case was to be selected.
    origin: how the entry was served, or "" for a miss.
    """

    entry: str
    margin: float
    chance: float = 1.0
    origin: str = ""

    def encode(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "Forecast | None":
        """None for a case that had no forecast, or has one that cannot be read."""
        try:
            fields = json.loads(text)
            margin, chance = float(fields["margin"]), float(fields["chance"])
            return cls(fields["entry"], margin, chance, fields["origin"])
        except (ValueError, KeyError, TypeError):
            return None


class Result(IntEnum):
    """What a verdict said of the forecast entry.

    A judge AGREED, DISAGREED by finding no answer at all, or REPLACED it with another entry. Its
    own errors mostly look like DISAGREED. A person found the entry RIGHT or WRONG.
    """

    AGREED = 0
    DISAGREED = 1
    REPLACED = 2
    RIGHT = 3
    WRONG = 4


class Trial(NamedTuple):
    """A forecast beside its verdict.

    weight: how many questions it stands for, as only some were selected.
    judge_erred: for an entry that a person found right, whether a judge had turned it down.
    """

    margin: float
    result: Result
    weight: float
    judge_erred: bool | None
    entry: str = ""
    origin: str = ""

    @property
    def against(self) -> bool:
        return self.result not in (Result.AGREED, Result.RIGHT)

    @classmethod
    def of(cls, verdict: StoredVerdict) -> "Trial | None":
        """None if the verdict had no forecast, or says nothing of its entry."""
        forecast = Forecast.decode(verdict.forecast)
        if not forecast or (verdict.match is None and forecast.entry not in verdict.marks):
            return None
        agreed, erred = verdict.match == forecast.entry, None
        if verdict.judge != PERSON:
            against = Result.REPLACED if verdict.match else Result.DISAGREED
            result = Result.AGREED if agreed else against
        else:
            result = Result.RIGHT if agreed else Result.WRONG
            if agreed and verdict.overrules:
                erred = verdict.overrules.match != forecast.entry
        entry, margin, chance, origin = forecast
        return cls(margin, result, 1 / chance, erred, entry, origin)
