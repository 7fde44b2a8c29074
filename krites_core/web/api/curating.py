"""The admin's routes for curated entries. An id may hold slashes, so it always ends a path."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from krites_core import ConfigError
from krites_core.web.api.shapes import (
    Done,
    EntryJson,
    Input,
    ListingJson,
    Name,
    Output,
)
from krites_core.web.entries import history
from krites_core.web.limits import Limit, Offset
from krites_core.web.site import Cache

router = APIRouter(tags=["curating"])

_SOURCE = "HTTP API"

Base = Annotated[
    int, Query(ge=1, description="The version number that was read. 409 if there is a newer one.")
]


class VersionJson(Output):
    number: int
    entry: EntryJson
    retired: bool
    saved_at: float
    source: str
    author: str


class Batch(Input):
    entries: list[EntryJson]
    retire_missing: bool = False
    dry_run: bool = False


class ChangesJson(Output):
    added: list[str]
    changed: list[str]
    unchanged: list[str]
    retired: list[str]


class Tenant(Input):
    tenant: Name


@router.get("/curated", response_model=ListingJson[VersionJson])
def search(
    krites: Cache, q: str = "", retired: bool = False, offset: Offset = 0, limit: Limit = 50
) -> Any:
    """The latest version of each entry that has the words of `q`."""
    return krites.search(q, retired=retired, offset=offset, limit=limit)


@router.post("/curated", status_code=201, response_model=VersionJson)
def add(krites: Cache, entry: EntryJson) -> Any:
    """Add an entry. 409 if its id is taken."""
    return krites.edit(entry.curated(), base=None, source=_SOURCE)


@router.get("/curated/{id:path}", response_model=VersionJson)
def read(krites: Cache, id: str) -> Any:
    """An entry's latest version."""
    return history(krites, id)[0]


@router.put("/curated/{id:path}", response_model=VersionJson)
def edit(krites: Cache, id: str, base: Base, entry: EntryJson) -> Any:
    """Replace an entry."""
    if entry.id not in (None, id):
        raise ConfigError("the body's id is not the path's; leave it out")
    history(krites, id)
    return krites.edit(entry.model_copy(update={"id": id}).curated(), base=base, source=_SOURCE)


@router.delete("/curated/{id:path}", response_model=VersionJson)
def retire(krites: Cache, id: str, base: Annotated[int | None, Query(ge=1)] = None) -> Any:
    """Stop serving an entry. Its versions stay."""
    history(krites, id)
    return krites.retire(id, base=base, source=_SOURCE)


@router.get("/versions/{id:path}", response_model=ListingJson[VersionJson])
def versions(krites: Cache, id: str) -> Any:
    """All the versions that are kept of an entry, newest first."""
    found = history(krites, id)
    return {"items": found, "total": len(found)}


@router.post("/restore/{id:path}", response_model=VersionJson)
def restore(krites: Cache, id: str, number: int, base: Base, widen: bool = False) -> Any:
    """Put version `number` back, as a new version. One for a wider audience needs `widen`."""
    history(krites, id)
    return krites.restore(id, number, base=base, widen=widen, source=_SOURCE)


@router.post("/sync", response_model=ChangesJson)
def sync(krites: Cache, batch: Batch) -> Any:
    """Add or replace many entries by id, all or none."""
    entries = [entry.curated() for entry in batch.entries]
    return krites.sync(
        entries, retire_missing=batch.retire_missing, dry_run=batch.dry_run, source=_SOURCE
    )


@router.post("/forget")
def forget(krites: Cache, given: Tenant) -> Done:
    """Erase a tenant's questions, generated answers and verdicts."""
    krites.forget(given.tenant)
    return Done()
