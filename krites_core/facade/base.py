"""The base class of the parts of `Krites`, and the argument checks that they share."""

import functools
from numbers import Integral

from krites_core.conditions import Audience
from krites_core.errors import ConfigError
from krites_core.monitoring.monitor import Monitor
from krites_core.request import Request
from krites_core.runtime import Runtime
from krites_core.search.indexes.base import Index
from krites_core.storage.backends import Location
from krites_core.storage.store import Store, store_at
from krites_core.text import MAX_QUESTION_CHARS, flaw

TOOL_TIMEOUT_SECONDS = 10.0


class Facade:
    _runtime: Runtime

    @property
    def _ready(self) -> Runtime:
        """The runtime. Raises `KritesError` if it is closed, or its store has never answered."""
        self._runtime.check_ready()
        return self._runtime


def as_request(
    question: str | Request, scope: str, tenant: str, audience: Audience | None
) -> Request:
    if isinstance(question, Request):
        return question
    return Request(question, scope, tenant, audience=audience)


def usable(request: Request) -> Request:
    """Raises `ConfigError` if the question is empty, too long or not valid text."""
    if problem := flaw(request.question, MAX_QUESTION_CHARS):
        raise ConfigError(f"the question {problem}")
    return request


def monitored_store(
    location: Location,
    monitor: Monitor,
    timeout_seconds: float,
    index: Index | None = None,
    *,
    may_be_read_only: bool = False,
) -> Store:
    """The store at `location`, not yet opened, with its faults going to `monitor`."""
    return store_at(
        location,
        index=index,
        timeout_seconds=timeout_seconds,
        on_fault=functools.partial(monitor.fault, "store"),
        may_be_read_only=may_be_read_only,
    )


def count(value: int, name: str) -> int:
    if not isinstance(value, Integral) or not 0 <= value < 2**53:
        raise ConfigError(f"{name}={value!r} is out of range; use a whole number, 0 or more")
    return int(value)
