"""What every route is given."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from krites_core import Krites
from krites_core.monitoring.prices import Prices
from krites_core.web.access import Tokens
from krites_core.web.attachment import Attachment
from krites_core.web.sessions import Sessions
from krites_core.web.uploads import Uploads
from krites_core.web.users import Users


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
