"""Keeps the adapter's own troubles from failing a call or flooding the log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger("krites.langchain")


class UncacheableError(Exception):
    """A call has to go around the cache. The message is logged, so it holds no user text."""


class Faults:
    """Logs each kind of trouble once."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._seen:
            self._seen.add(message)
            _log.warning("Not cached: %s", message)

    @contextmanager
    def tolerated(self, doing: str) -> Iterator[None]:
        """Log and swallow what the block raises. Others' messages may quote a prompt."""
        try:
            yield
        except UncacheableError as error:
            self.warn(str(error))
        except Exception as error:
            self.warn(f"{type(error).__name__} while {doing}")
