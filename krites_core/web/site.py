"""The server's shared state, and the FastAPI dependencies that hand it to a route."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from krites_core import Krites, KritesError
from krites_core.errors import UnavailableError
from krites_core.monitoring.prices import Prices
from krites_core.web.access import Tokens
from krites_core.web.sessions import Sessions
from krites_core.web.uploads import Uploads
from krites_core.web.users import Users

log = logging.getLogger("krites.web")


class Attachment:
    """A worker's cache. It needs the app's settings from the store, so an outage delays it.

    `krites` is None until `attach` has worked. After that the cache handles outages itself.
    """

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


@dataclass(frozen=True, slots=True)
class Site:
    attachment: Attachment
    tokens: Tokens
    uploads: Uploads
    prices: Prices

    @property
    def krites(self) -> Krites:
        """Raises `UnavailableError` if the store has never answered."""
        return self.attachment.require()

    @property
    def users(self) -> Users:
        return Users(self.krites.records)

    @property
    def sessions(self) -> Sessions:
        return Sessions(self.krites.records, self.tokens)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


# Both are async, since FastAPI would give a plain function a thread of its own.
async def _site(request: Request) -> Site:
    return site_of(request)


async def _krites(request: Request) -> Krites:
    return site_of(request).krites


TheSite = Annotated[Site, Depends(_site)]
Cache = Annotated[Krites, Depends(_krites)]
