"""The limits on judge calls, which all the processes of a store share.

Calls are counted by the UTC day of the process that makes them, so processes whose clocks are on
either side of midnight each spend their own day's calls, and neither resets the other's count.
"""

from collections.abc import Callable
from typing import NamedTuple

from krites_core.policy import Policy
from krites_core.storage.records import Wait
from krites_core.stores.base import DAY_SECONDS

DAYS_KEPT = 7
"""Counts of days further than this from today are dropped."""

_RESERVE = 0.5
_HEAD_START_SECONDS = 1.0
_CLOCK_SLACK_SECONDS = 60.0


class Spent(NamedTuple):
    """Today's calls, those of them for the tenant that is next, and the earliest next call."""

    calls: int
    own_calls: int
    next_call_at: float


def day_of(now: float) -> int:
    return int(now // DAY_SECONDS)


def allow_call(
    spent: Spent, tenants: Callable[[], int], policy: Policy, now: float, *, awaited: bool
) -> float | Wait:
    """The new `next_call_at` if a call may be made now, or else how long to wait.

    `tenants` counts those that the store knows. One that has had its equal share leaves a reserve
    for the others: half the day's calls at midnight, shrinking to none as the day ends.
    """
    if (limit := policy.judge_calls_per_day) is not None:
        midnight, left = (day_of(now) + 1) * DAY_SECONDS, limit - spent.calls
        if left <= 0:
            return Wait("daily", midnight)
        released_at = midnight - DAY_SECONDS * left / (_RESERVE * limit)
        if now < released_at and (count := tenants()) > 1 and spent.own_calls * count >= limit:
            return Wait("daily", released_at)
    if policy.judge_calls_per_second is None:
        return now
    gap, allowed_at = 1 / policy.judge_calls_per_second, spent.next_call_at
    # A time this far off was set by a clock that has since gone back.
    if allowed_at > now + gap + _CLOCK_SLACK_SECONDS:
        return now + gap
    if now < (start := allowed_at - _HEAD_START_SECONDS * awaited):
        return Wait("rate", start)
    return max(now, allowed_at) + gap
