"""Finding and adding one curated entry, for a route."""

import secrets
from dataclasses import replace

from starlette.exceptions import HTTPException

from krites_core import Curated, Krites, StaleEditError, Version


def history(krites: Krites, curated_id: str) -> list[Version]:
    """An entry's versions, newest first. Raises a 404 if it has none."""
    if versions := krites.versions(curated_id):
        return versions
    raise HTTPException(404, "There is no vetted answer with that id.")


def current(krites: Krites, curated_id: str | None) -> Version | None:
    """An entry's newest version, which may be its retirement."""
    return next(iter(krites.versions(curated_id)), None) if curated_id else None


def with_free_id(krites: Krites, entry: Curated) -> Curated:
    """A new entry's id is a hash of its question, so it gets a suffix if that has been used."""
    latest = current(krites, entry.id)
    if latest and (latest.retired or latest.entry != entry):
        return replace(entry, id=f"{entry.id}-{secrets.token_hex(3)}")
    return entry


def add_new(krites: Krites, entry: Curated, **signed: str) -> None:
    """A form that is sent twice adds its entry once."""
    try:
        krites.edit(entry, base=None, **signed)
    except StaleEditError:
        if history(krites, entry.id)[0].entry != entry:
            raise
