"""What the learner expected of a case, and how its verdict bore that out.

A forecast is stored with the case and then with the verdict, so nothing is replayed at a start.
"""

import json
import re
from enum import IntEnum
from typing import NamedTuple

from krites_core.storage.records import PERSON, StoredVerdict

# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]{{1,40}}")


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class Forecast(NamedTuple):
    """A prediction made before the question's verdict.

    entry, margin: the entry that was served or else the likeliest, and its lead over its rivals.
    expected: the chance that the judge would disagree.
    chance: how likely the case was to be selected.
    origin: how the entry was served, or "" for a miss.
    held: recent rejections of the entry, or of one of `words`, were enough to withhold it.
    words: those of the question that none of the entry's wordings has.
    """

    entry: str
    margin: float
    expected: float
    chance: float = 1.0
    origin: str = ""
    held: bool = False
    words: tuple[str, ...] = ()

    def encode(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "Forecast | None":
        """None for a case that had no forecast, or has one that cannot be read."""
        try:
            fields = json.loads(text)
            numbers = float(fields["margin"]), float(fields["expected"]), float(fields["chance"])
            rest = fields["origin"], fields["held"], tuple(fields["words"])
            return cls(fields["entry"], *numbers, *rest)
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

    @property
    def against(self) -> bool:
        return self.result not in (Result.AGREED, Result.RIGHT)

    @classmethod
    def of(cls, forecast: Forecast, verdict: StoredVerdict) -> "Trial | None":
        """None if the verdict says nothing of that entry."""
        if verdict.match is None and forecast.entry not in verdict.marks:
            return None
        agreed, erred = verdict.match == forecast.entry, None
        if verdict.judge != PERSON:
            against = Result.REPLACED if verdict.match else Result.DISAGREED
            result = Result.AGREED if agreed else against
        else:
            result = Result.RIGHT if agreed else Result.WRONG
            if agreed and verdict.overrules:
                erred = verdict.overrules.match != forecast.entry
        return cls(forecast.margin, result, 1 / forecast.chance, erred)
