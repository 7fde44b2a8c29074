"""What a backend does: it keeps records, a journal of their changes, and counters.

A backend holds no rule, and never looks into a body or at a clock. Each method is atomic, and safe
across threads, processes and forks. Any `str` will do as a name, a tag or a body, and any short
one as a tenant.

A backend raises `UnavailableError` when it does not answer in time, `ConfigError` when it can never
work as configured, and `StoreError` for the rest. A commit that raises may still have been applied.
After one timeout, calls on the request path fail at once until the backend answers again. Those are
`read` and `commit` without `patient`. All other calls always try, and so end an outage.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from krites_core.errors import ConfigError, StoreError, UnavailableError

T = TypeVar("T")

FORMAT_VERSION = 3
ABSENT = 0
"""The version of a key that has no record."""
LOT = 200
"""How many records one call should carry. Every other writer waits while a commit lasts."""

OnFault = Callable[[Exception], None]


class DamagedError(StoreError):
    """A record, or a page of a file, cannot be read. Whatever does not depend on it still can."""


class StoreLostError(UnavailableError):
    """The data that was opened is gone or replaced. Calls raise this until `open` runs again."""


class RecordKey(NamedTuple):
    """`kind` is a short ASCII word, and `name` is unique within it."""

    kind: str
    name: str


class Record(NamedTuple):
    """One stored thing.

    body: JSON. It is "" if a scan skipped it, or if the record failed its checksum. The backend
        reports damage to its fault callback, and the record can still be replaced or deleted.
    tags: what `scan` and `count` can find it by, besides its tenant.
    sort: its place in a scan, from 0 up. None on writing puts it at the end, by using the commit's
        position plus a fraction that keeps the order within the commit.
    expires_at: only for `scan(expired_by=)`. An expired record is read like any other.
    uses: a count that `add` raises without changing the version.
    version: the position of the commit that wrote it. It is ignored on writing.
    """

    key: RecordKey
    body: str
    tenant: str = ""
    tags: tuple[str, ...] = ()
    sort: float | None = None
    expires_at: float | None = None
    vector: bytes | None = None
    uses: int = 0
    version: int = ABSENT


class Position(NamedTuple):
    """A place in the journal. Numbers rise by one; the random stamp tells two histories apart."""

    number: int
    stamp: str


class JournalPage(NamedTuple):
    """The keys changed up to `position`, in the order last changed.

    Each has its current record, which may be newer than `position`, or None if it has none.
    """

    position: Position
    records: Mapping[RecordKey, Record | None]


class Fetched(NamedTuple):
    """What one `read` saw. `records`, which lacks the keys that have none, is as of `head`.

    `changes` may go past `head`. It is None if no `after` was given, or if the journal no longer
    holds that position: it was trimmed, or a backup was restored. A follower must then start over.
    """

    records: Mapping[RecordKey, Record]
    head: Position
    changes: JournalPage | None


class Contents(NamedTuple):
    """A whole store, on its way into another. Each record has a `sort`, and new ones that are put
    at the end must come after `position`."""

    records: Iterable[Record]
    counters: Mapping[str, float]
    position: int


class Backend(Protocol):
    """A constructor does no I/O; `open` does."""

    read_only: bool
    """Whether it was opened on a folder that cannot be written."""

    def open(self, *, create: bool = True) -> str | None:
        """Create the store or bring its format up to date, and return its id.

        It may be called again. Without `create`, a store that does not exist gives None.
        """

    def close(self) -> None:
        """Let go of connections."""

    def read(
        self,
        keys: Collection[RecordKey] = (),
        *,
        after: Position | None = None,
        kinds: Collection[str] = (),
        limit: int = LOT,
        patient: bool = False,
    ) -> Fetched:
        """Read `keys`, and what the `limit` commits past `after` did to `kinds`, in one trip."""

    def scan(
        self,
        kind: str,
        *,
        tag: str | None = None,
        tenant: str | None = None,
        expired_by: float | None = None,
        after: Record | None = None,
        offset: int = 0,
        limit: int = LOT,
        reverse: bool = False,
        bodies: bool = True,
    ) -> list[Record]:
        """List records by `sort`, from past `after`. Ties keep a fixed order.

        Give at most one of `tag`, `tenant` and `expired_by`; the last lists by expiry instead.
        Without `bodies`, records come with no body and no vector.
        """

    def count(self, kind: str, *, tag: str | None = None) -> int:
        """How many records there are. It may pass over an index, so keep it off requests."""

    def holders(self, kind: str) -> dict[str, int]:
        """How many records each tenant holds. It costs as much as `count`."""

    def kinds(self) -> list[str]:
        """The kinds that have records."""

    def commit(
        self,
        put: Sequence[Record] = (),
        delete: Collection[RecordKey] = (),
        expect: Mapping[RecordKey, int] | None = None,
        *,
        journal: bool = True,
        durable: bool = True,
        patient: bool = False,
    ) -> int | None:
        """Delete, then put, if each key in `expect` has that version. Returns the new version.

        On a conflict it writes nothing and returns None. Without `journal`, followers are not told
        the keys. Without `durable`, a server may answer before its disk has the commit.
        """

    def add(
        self,
        counts: Mapping[str, float] | None = None,
        used: Mapping[RecordKey, int] | None = None,
        drop: Collection[str] = (),
    ) -> None:
        """Add to counters, and remove those in `drop`.

        The records in `used` gain that many `uses`, and move to the end in the order given. Their
        versions stay, and followers are not told.
        """

    def counters(self) -> dict[str, float]:
        """Every counter, by name."""

    def trim(self, keep: int) -> None:
        """Drop all but the latest `keep` commits from the journal. Call it about once a second."""

    def skip(self, number: int) -> None:
        """Move the journal past position `number` and empty it, so that followers start over.

        Records that are copied in keep their `sort`, and later ones must still come after them.
        """

    def scrub(self) -> None:
        """Remove erased bytes from the backend's own log, where it can."""


def check_format(version: int) -> None:
    """Refuse a store that this release cannot read."""
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"the store has format version {version}, from a newer Krites, and this one reads"
            f" version {FORMAT_VERSION}; upgrade krites-cache. The store was not changed"
        )


def lots(items: Iterable[T], size: int = LOT) -> Iterator[list[T]]:
    """Small lots, so that one long read or commit does not hold up requests."""
    rest = iter(items)
    while lot := list(islice(rest, size)):
        yield lot


def walk(
    backend: Backend,
    kind: str,
    *,
    tag: str | None = None,
    tenant: str | None = None,
    reverse: bool = False,
    bodies: bool = True,
) -> Iterator[Record]:
    """A whole scan, read a lot at a time. A record that moves meanwhile may come twice."""
    last = None
    while lot := backend.scan(
        kind, tag=tag, tenant=tenant, after=last, reverse=reverse, bodies=bodies
    ):
        yield from lot
        last = lot[-1]


def purge(
    backend: Backend,
    kind: str,
    *,
    tag: str | None = None,
    tenant: str | None = None,
    expired_by: float | None = None,
    journal: bool = True,
) -> int:
    """Delete all that such a scan finds, a lot at a time, and say how many that was."""
    deleted = 0
    while lot := backend.scan(kind, tag=tag, tenant=tenant, expired_by=expired_by, bodies=False):
        seen = {record.key: record.version for record in lot}
        if backend.commit(delete=seen, expect=seen, journal=journal, patient=True):
            deleted += len(seen)
    return deleted
