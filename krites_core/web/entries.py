"""Finding and adding one curated entry, for a route."""

import secrets
from dataclasses import replace

from starlette.exceptions import HTTPException

from krites_core import Curated, Krites, Version
from krites_core.audiences import labels
from krites_core.text import normalise

_RIVALS_READ = 200


def history(krites: Krites, curated_id: str) -> list[Version]:
    """An entry's versions, newest first. Raises a 404 if it has none."""
    if versions := krites.versions(curated_id):
        return versions
    raise HTTPException(404, "There is no vetted answer with that id.")


def current(krites: Krites, curated_id: str | None) -> Version | None:
    """An entry's newest version, which may be its retirement."""
    return next(iter(krites.versions(curated_id)), None) if curated_id else None


def rival(krites: Krites, entry: Curated) -> str | None:
    """The id of an entry that answers the same question, for the same audience and days."""
    question = normalise(entry.question)
    for version in krites.search(question, limit=_RIVALS_READ).items:
        other = version.entry
        same_days = other.starts_at < entry.ends_at and entry.starts_at < other.ends_at
        same_people = labels(other.audience) == labels(entry.audience)
        asks_it = question in map(normalise, (other.question, *other.phrasings))
        if same_days and same_people and asks_it and not (other.draft or entry.draft):
            return other.id
    return None


def add_new(krites: Krites, entry: Curated, source: str) -> Curated:
    """Add an entry. Its id is a hash of its question, so it gets a suffix if that has been used."""
    if current(krites, entry.id):
        entry = replace(entry, id=f"{entry.id}-{secrets.token_hex(3)}")
    krites.edit(entry, base=None, source=source)
    return entry
