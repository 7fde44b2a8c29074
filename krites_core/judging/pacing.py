"""Spreads the daily limit over the day, so that the morning's weak cases do not use it up."""

from krites_core.storage.layout import DAY_SECONDS
from krites_core.storage.store import Store

_FREE_CALLS = 100
_FREE_SHARE = 0.1
# Running this share of the limit ahead of the day raises the bar by one rank.
_SHARE_PER_RANK = 0.05


def least_rank(store: Store, daily_limit: int | None, now: float) -> float:
    """The rank that a case needs to be judged now. It is 0 while spending keeps to the day's pace.

    A tenth of the limit, and at least a hundred calls, are there from midnight. The rest come
    evenly, so cases that were held back get their turn when traffic drops.
    """
    if daily_limit is None or daily_limit <= _FREE_CALLS:
        return 0.0
    free = max(_FREE_CALLS, _FREE_SHARE * daily_limit)
    pace = free + (daily_limit - free) * (now % DAY_SECONDS) / DAY_SECONDS
    return max(store.calls_today(now) - pace, 0.0) / (_SHARE_PER_RANK * daily_limit)
