"""Finding and adding one curated entry, for a route."""

import secrets
from dataclasses import replace

from starlette.exceptions import HTTPException

from krites_core import ConfigError, Curated, Krites, Version
from krites_core.audiences import labels
from krites_core.text import normalise


class TakenError(ConfigError):
    """The entry `existing` already has one of the wordings."""

    def __init__(self, existing: str) -> None:
        super().__init__("this question, or a phrasing, already has an answer for this audience")
        self.existing = existing


def history(krites: Krites, curated_id: str) -> list[Version]:
    """An entry's versions, newest first. Raises a 404 if it has none."""
    if versions := krites.versions(curated_id):
        return versions
    raise HTTPException(404, "There is no vetted answer with that id.")


def current(krites: Krites, curated_id: str | None) -> Version | None:
    """An entry's newest version, which may be its retirement."""
    return next(iter(krites.versions(curated_id)), None) if curated_id else None


def rival(krites: Krites, entry: Curated) -> str | None:
    """The id of another entry that has one of its wordings, for the same audience and days."""
    own, people = _wordings(entry), labels(entry.audience)
    for other in () if entry.draft else krites.curated():
        same_days = other.starts_at < entry.ends_at and entry.starts_at < other.ends_at
        live = same_days and not other.draft and other.id != entry.id
        if live and own & _wordings(other) and labels(other.audience) == people:
            return other.id
    return None


def _wordings(entry: Curated) -> set[str]:
    return set(map(normalise, (entry.question, *entry.phrasings)))


def add_new(krites: Krites, entry: Curated, source: str) -> Curated:
    """Add an entry. Its id is a hash of its question, so it gets a suffix if that has been used."""
    if latest := current(krites, entry.id):
        if latest.entry == entry and not latest.retired:
            return entry  # The form was sent twice.
        entry = replace(entry, id=f"{entry.id}-{secrets.token_hex(3)}")
    if existing := rival(krites, entry):
        raise TakenError(existing)
    krites.edit(entry, base=None, source=source)
    return entry
