"""Chooses the cases that are worth a verdict: those that teach the most, repeat, or check a hit."""

import zlib
from typing import NamedTuple

from krites_core.learning.prediction import Assessment, Prediction
from krites_core.storage.records import Asked
from krites_core.text import digest
from krites_core.types import Hit

# Most wrong hits have a margin under this, so these are the audits that teach.
_NARROW_MARGIN = 0.5
_CLOSELY_AUDITED_SHARE, _AUDITED_SHARE = 0.3, 0.04
_EXPLORED_SHARE = 0.03
_FEW_TRIALS, _MANY_TRIALS = 100, 1_000
_URGENT_WEIGHT, _AUDIT_WEIGHT, _LEAST_WEIGHT = 2.0, 0.5, 0.05


class Selection(NamedTuple):
    """A case to queue. `weight` is its rank, and `forecast` is to be stored with its verdict."""

    weight: float
    forecast: str


def select(
    asked: Asked, prediction: Prediction, served: Hit | None, *, repeated: bool
) -> Selection | None:
    assessment = prediction.assessment
    audited = served.curated_id if served else None
    if not (audited or prediction.in_reach):
        return None
    if assessment is None:
        return None if audited else Selection(_LEAST_WEIGHT, "")
    if audited:
        urgent = repeated or assessment.is_suspect(audited)
        chance = 1.0 if urgent else _audited_share(assessment, audited)
    else:
        chance = 1.0 if repeated or _teaches(prediction, assessment) else _EXPLORED_SHARE
    if _draw(asked) >= chance:
        return None
    if served and audited:
        forecast = assessment.forecast(audited, chance, served.origin)
        return Selection(_URGENT_WEIGHT if urgent else _AUDIT_WEIGHT, forecast.encode())
    if assessment.best is None:
        return Selection(_LEAST_WEIGHT, "")
    forecast = assessment.forecast(assessment.best, chance)
    # The nearer a miss came to being served, the likelier its approval.
    return Selection(min(max(0.3 + forecast.margin, _LEAST_WEIGHT), 1.0), forecast.encode())


def _audited_share(assessment: Assessment, curated_id: str) -> float:
    # At first nothing else says how often hits are wrong.
    is_early = assessment.evidence.trials < _FEW_TRIALS
    is_narrow = assessment.around.margin(curated_id) < _NARROW_MARGIN
    return _CLOSELY_AUDITED_SHARE if is_early or is_narrow else _AUDITED_SHARE


def _teaches(prediction: Prediction, assessment: Assessment) -> bool:
    """Any miss that might have an answer and, once much is known, only one where an entry leads."""
    if assessment.evidence.trials < _MANY_TRIALS:
        return prediction.promising
    return assessment.best is not None and assessment.around.margin(assessment.best) > 0


def _draw(asked: Asked) -> float:
    """A number from 0 to 1 that depends on the question alone, so that no state is shared."""
    return zlib.crc32(digest("selection", asked.question).encode()) / 2**32
