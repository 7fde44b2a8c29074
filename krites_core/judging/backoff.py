"""When to call a failing judge again."""

from krites_core.errors import JudgeError

MAX_ATTEMPTS = 4
PARKED_SECONDS = 3_600.0
_MAX_PAUSE_SECONDS = 30.0
_MAX_RETRY_AFTER_SECONDS = 300.0
_OUTAGE_ROUNDS = 12


class UnusableVerdictError(JudgeError):
    """The judge replied with something other than a candidate or none."""


def retry_delay(attempts: int) -> float:
    """For one case, after its nth failure."""
    return PARKED_SECONDS if attempts >= MAX_ATTEMPTS else 0.25 * 2.0 ** (attempts - 1)


class Backoff:
    """For the judge as a whole, so that an outage does not spend the day's calls."""

    def __init__(self) -> None:
        self.until = 0.0
        self._rounds = 0

    @property
    def outage(self) -> bool:
        """Whether one call at a time is enough, to find out when the judge is back."""
        return self._rounds >= _OUTAGE_ROUNDS

    def succeeded(self) -> None:
        self._rounds = 0

    def failed(self, error: BaseException, attempts: int, started_at: float, now: float) -> None:
        """A few bad cases must not slow down the rest, so only signs of an outage count.

        An unusable reply shows that the judge is up, and a retry's failure may be its case's fault.
        Calls that were under way together fail together, and count as one round.
        """
        if isinstance(error, UnusableVerdictError) or getattr(error, "usage", None):
            self._rounds = 0
        elif started_at >= self.until and (attempts == 1 or self.outage):
            self._rounds = min(self._rounds + 1, 100)
            self.until = now + min(0.03 * 1.5**self._rounds, _MAX_PAUSE_SECONDS)
        if isinstance(error, JudgeError) and error.retry_after_seconds:
            asked = min(error.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS)
            self.until = max(self.until, now + asked)
