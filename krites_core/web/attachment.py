"""A worker's cache, which cannot be opened until the store has told it the app's settings."""

import logging
from collections.abc import Callable

from krites_core import Krites, KritesError
from krites_core.errors import UnavailableError

log = logging.getLogger("krites.web")


class Attachment:
    """`krites` is None until `attach` has worked. After that the cache sees to outages itself."""

    def __init__(self, attach: Callable[[], Krites]) -> None:
        self.krites: Krites | None = None
        self._attach, self._problem = attach, ""

    def try_again(self) -> None:
        if self.krites is None:
            try:
                self.krites = self._attach()
            except KritesError as error:
                if str(error) != self._problem:
                    log.warning("Every lookup misses until the store can be opened: %s", error)
                self._problem = str(error)

    def require(self) -> Krites:
        if self.krites is None:
            raise UnavailableError(self._problem)
        return self.krites

    def close(self) -> None:
        if self.krites:
            self.krites.close()
