"""Chooses the cases that are worth a verdict: those that teach the most, repeat, or check a hit."""

import zlib
from typing import NamedTuple

from krites_core.learning.prediction import Prediction
from krites_core.storage.records import Asked
from krites_core.text import digest
from krites_core.types import Hit

# Below this the judge would almost surely find no answer.
_HOPELESS_MARGIN = -0.15
# A hit is audited with this many times its chance of being wrong, and any case with at least this.
_AUDITS_PER_ERROR, _LEAST_CHANCE = 10, 0.04
_URGENT_WEIGHT, _AUDIT_WEIGHT, _LEAST_WEIGHT = 2.0, 0.5, 0.05


class Selection(NamedTuple):
    """A case to queue. `weight` is its rank, and `forecast` is to be stored with its verdict."""

    weight: float
    forecast: str


def select(
    asked: Asked, prediction: Prediction, served: Hit | None, *, repeated: bool
) -> Selection | None:
    if served and (audited := served.curated_id):
        # At first nothing else says how often hits are wrong, so the least is 30% and then falls.
        least = max(30 / (100 + len(prediction.reliability)), _LEAST_CHANCE)
        chance = min(max(_AUDITS_PER_ERROR * prediction.wrong(audited), least), 1)
        if not repeated and _draw(asked) >= chance:
            return None
        forecast = prediction.forecast(audited, 1 if repeated else round(chance, 3), served.origin)
        return Selection(_URGENT_WEIGHT if repeated else _AUDIT_WEIGHT, forecast)
    if not prediction.in_reach:
        return None
    margin = prediction.margin(prediction.best)
    if not (repeated or margin > _HOPELESS_MARGIN or _draw(asked) < _LEAST_CHANCE):
        return None
    # The nearer a miss came to being served, the likelier its approval.
    weight = min(max(0.3 + margin, _LEAST_WEIGHT), 1.0)
    return Selection(weight, prediction.forecast(prediction.best))


def _draw(asked: Asked) -> float:
    """A number from 0 to 1 that depends on the question alone, so that no state is shared."""
    return zlib.crc32(digest("selection", asked.question).encode()) / 2**32
