"""Runs the synchronous request path for async callers."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from krites_core.errors import UnavailableError
from krites_core.forks import PerProcess
from krites_core.monitoring.monitor import Monitor

T = TypeVar("T")

_THREADS = 64
# A request reads the store, embeds, and writes, each within the timeout.
_TIMEOUTS_PER_REQUEST = 3


class Offload:
    """The threads are the cache's own. In the event loop's few, a slow cache would hold up the
    app's other work, and too few callers would be in flight to fill a batch of embeddings."""

    _pool = PerProcess(lambda: ThreadPoolExecutor(_THREADS, "krites-async"))

    def __init__(self, monitor: Monitor, timeout_seconds: float) -> None:
        self._monitor = monitor
        self._seconds = _TIMEOUTS_PER_REQUEST * timeout_seconds

    async def run(self, work: Callable[[], T]) -> T | None:
        """The result, or None if it does not come in time."""
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        with self._monitor.surviving("async"):
            try:
                async with asyncio.timeout(self._seconds):
                    return await loop.run_in_executor(self._pool, context.run, work)
            except TimeoutError:
                raise UnavailableError(f"a request took over {self._seconds:g} s") from None
        return None
