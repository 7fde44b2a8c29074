"""What the cache needs of a store. The interface is private, and stores hold no policy.

Each method is atomic, safe across threads, processes and forks, and durable when it returns,
unless it says otherwise. None reads a clock. A store raises `UnavailableError` when it does not
answer within its timeout, `ConfigError` when it can never work as configured, and `StoreError`
for the rest. Once a request has timed out, later ones fail at once until the store answers again;
`maintain` runs every second, off the request path, and may be the probe. A damaged row goes to the
store's fault callback and reads as absent.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal, Protocol, TypeVar, get_args

from krites_core.audiences import Labels, Viewer
from krites_core.errors import ConfigError, StaleEditError, StoreError, UnavailableError
from krites_core.policy import Policy
from krites_core.storage.records import (
    Asked,
    Claim,
    Entry,
    Feedback,
    Keys,
    Neighbour,
    Probe,
    QueuedCase,
    ServedRow,
    Sighting,
    Sizes,
    StoredVerdict,
    Wait,
    Why,
)
from krites_core.types import Curated, Page, Vector, Version

T = TypeVar("T")

FORMAT_VERSION = 2
MAX_SIGHTINGS = 1_000
MAX_VERSIONS = 20
MAX_RETIRED = 10_000
"""How many retired entries keep their versions."""
SPARE_APPLIED = 100_000
"""How many applied keys are remembered, on top of two for each curated entry."""
MAX_FEEDBACK = 100_000
DAY_SECONDS = 24 * 3600
COUNTS_KEPT_SECONDS = 90 * DAY_SECONDS
FURTHEST_DUE_SECONDS = 600
"""An unparked case that is due later than this was put off by a clock that has since gone back."""
ERA = 1 << 50
"""What a process adds to a store's counters each time that it finds the data lost."""
URGENCY = {why: rank for rank, why in enumerate(reversed(get_args(Why)))}

Setting = Literal["id", "embedder", "width", "spread", "policy", "judge_paused", "awaits_copy"]
AFTER_A_LOSS = "after a loss"
"""The setting `awaits_copy` of a store whose data was lost. While a copy is under way, it is the id
of the source; afterwards it is empty."""
OnFault = Callable[[Exception], None]
Counts = Mapping[tuple[int, str], float]
"""Counters by (period, name). A period is the start of an hour, or 0 for all time."""


class DamagedError(StoreError):
    """A record, or a page of a file, cannot be read. Whatever does not depend on it still can."""


class DamageCount:
    """A fault callback that counts the damage it passes on."""

    def __init__(self, on_fault: OnFault) -> None:
        self._on_fault = on_fault
        self.count = 0

    def __call__(self, error: Exception) -> None:
        self.count += isinstance(error, DamagedError)
        self._on_fault(error)


class StoreLostError(UnavailableError):
    """The data that was opened is gone. Calls raise this until `open` is called again."""


def check_format(version: int) -> None:
    """Refuse a store that this release cannot read."""
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"the store has format version {version}, from a newer Krites, and this one reads"
            f" version {FORMAT_VERSION}; upgrade krites-cache. The store was not changed"
        )


def stale_edit(curated_id: str, base: int, latest: int) -> StaleEditError:
    return StaleEditError(
        f"entry {curated_id!r} is at version {latest}, and this edit began from version {base};"
        " nothing was saved, so make the edit again on the latest version"
    )


def batches(items: Iterable[T], size: int = 200) -> Iterator[list[T]]:
    """Small lots, so that one long read or script does not hold up requests."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def held(claim: Claim) -> tuple[str, str]:
    """The key and the token that a store must still have together for the claim to count."""
    return claim.case.asked.key, claim.token


class Store(Protocol):
    """The record, its vector search and its queue. A constructor does no I/O; `open` does."""

    def open(self) -> None:
        """Create the store or bring its format up to date. It may be called again."""

    def exists(self) -> bool:
        """Whether the store has been created. It needs no `open`, and creates nothing."""

    def setting(self, name: Setting) -> str | None:
        """What the store remembers of the app that uses it.

        A store whose data has gone reads None here, and fails other calls until it is opened again.
        """

    def put_setting(self, name: Setting, value: str, *, overwrite: bool) -> str:
        """Write a setting, unless it is set and not to be overwritten. Returns its value after."""

    def put_blob(self, name: str, value: bytes, *, erasures: int) -> None:
        """Keep derived data, unless `erasures()` has moved on. An erasure removes every blob."""

    def blob(self, name: str) -> bytes | None:
        """What `put_blob` kept, if it is still there."""

    def damage_seen(self) -> int:
        """Rises each time that this process leaves out something damaged."""

    def maintain(self, now: float) -> None:
        """Background upkeep: apply `touch` and `bump`, drop what expired, catch the index up."""

    def close(self) -> None:
        """Apply what is buffered, and let go of connections."""

    # The static tier

    def generation(self) -> int:
        """Rises with every `write_curated`, `clear` and `forget`, in any process."""

    def curated(self, ids: Collection[str]) -> dict[str, Curated]:
        """Those of `ids` that exist."""

    def all_curated(self) -> Iterator[Curated]:
        """Every entry, in the order first written."""

    def write_order(self) -> list[str]:
        """The id of every entry, in the order last written."""

    def wording_vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        """The stored vectors for those wording keys that have one."""

    def write_curated(
        self,
        entries: Sequence[Curated],
        vectors: Mapping[str, Vector],
        retire: Collection[str],
        *,
        now: float = 0.0,
        source: str = "",
        bases: Mapping[str, int] | None = None,
        applied: Collection[str] = (),
    ) -> None:
        """Upsert and retire, all or nothing. `vectors` is by wording key, and lacks the unreadable.

        Each real change adds a version, of which an entry keeps `MAX_VERSIONS`. Raises
        `StaleEditError` unless each id in `bases` has that as its latest version number, 0 for
        none. `applied` are `applied_key`s to remember. Retiring an entry also drops its counter,
        `(0, "used:<id>")`.
        """

    def applied(self, keys: Collection[str]) -> set[str]:
        """Those of `keys` that a `write_curated` has applied. A bounded number is remembered."""

    def all_applied(self) -> list[str]:
        """Every applied key, oldest first."""

    def put_versions(self, histories: Sequence[Sequence[Version]]) -> None:
        """Replace entries' histories, each as `versions` gave it, when a store is copied."""

    def versions(self, curated_id: str) -> list[Version]:
        """An entry's versions, newest first, also once it is retired."""

    def search_curated(self, text: str, *, retired: bool, offset: int, limit: int) -> Page[Version]:
        """The latest versions that hold `text`, in any case, in their id, wordings or answer.

        They are of current entries, in the order first written, or else of `retired` ones only.
        """

    def nearest_curated(
        self, vector: Vector, count: int, viewer: Viewer | None = None
    ) -> list[Neighbour]:
        """Up to `count` distinct entries that `viewer` may see, by `audiences.precedence`.

        With no viewer, every entry counts, drafts too.
        """

    # The dynamic tier

    def probe(self, keys: Keys, now: float, audience: Labels = frozenset()) -> Probe:
        """Read a request's exact keys. It writes nothing."""

    def nearest_entries(
        self, partitions: Sequence[str], vector: Vector, floor: float, count: int, now: float
    ) -> list[tuple[Entry, float]]:
        """From each partition, up to `count` live entries at `floor` or nearer, in any order."""

    def put_entry(self, entry: Entry, policy: Policy, now: float, *, unless: str = "") -> bool:
        """Write an entry, unless a live one has the key `unless`, and say whether it did.

        It adds to the `asks` of an entry that it overwrites, and evicts down to `policy.capacity`:
        expired entries first, then the least recently used of the tenant that holds most.
        """

    def remove_entries(self, keys: Collection[str]) -> int:
        """Remove those that exist, and count them."""

    def remove_answers(self, tenant: str, question: str) -> int:
        """Remove a tenant's generated answers to a normalised question, in every scope."""

    def touch(self, key: str) -> None:
        """Count an ask of an entry and make it the most recently used.

        It may be buffered until `maintain`, or until this process next evicts or lists entries.
        """

    def pointers_to(self, curated_ids: Collection[str]) -> list[Entry]:
        """The pointers to these curated entries."""

    def all_entries(self, now: float) -> Iterator[Entry]:
        """Every live entry, least recently used first."""

    # The queue

    def enqueue(self, case: QueuedCase, policy: Policy) -> Literal["queued", "known", "dropped"]:
        """Add a case. One that is already there is `known`, and is bumped instead.

        A known case also takes the new one's `why`, `audits` and weight if that `why` is more
        urgent, and loses its lease if it is one of `FOR_PEOPLE`. Those go last from a full queue.
        In a full queue the tenant that has most cases loses its lowest-ranked one that is not
        leased, which may be the new one; either way the result is `dropped`.
        """

    def bump(self, key: str) -> None:
        """Count another ask of a queued case, which also unparks it once it is due.

        It may be buffered until `maintain`, or until this process next claims or lists cases.
        """

    def claim(
        self,
        policy: Policy,
        now: float,
        lease_until: float,
        *,
        judge: str = "",
        key: str | None = None,
        least_rank: float = 0.0,
    ) -> Claim | Wait:
        """Lease the highest-ranked case that is due, and charge a call to the judge's limits.

        Tenants take turns: the case is from those that have had the fewest calls today. budget.py
        has the limits. A case whose lease ran out is due again. An unparked case starts again at
        no attempts.

        Cases for people, those that `judge` abstained on, and those asked once and ranked under
        `least_rank` are passed over as if they were not there. With `key` only that case is tried,
        and as someone is waiting, the call may run up to a second ahead of the even spacing.
        """

    def calls_today(self, now: float) -> int:
        """How many calls have been charged to the day's limit."""

    def renew(self, claims: Collection[Claim], lease_until: float) -> None:
        """Extend those leases that are still held."""

    def release(
        self, claim: Claim, due: float, *, failed: bool, park: bool = False, abstained: str = ""
    ) -> None:
        """Give a case back until `due`, if the claim is still held. `failed` counts an attempt.

        `abstained` is the id of a judge that is not to be given this case again.
        A parked case waits for review, and is not claimed unless it is bumped and `due` has come.
        """

    def dismiss(self, claim: Claim) -> None:
        """Remove a case that needed no call, if the claim is still held, and refund the charge."""

    def drop_feedback_case(self, asked: Asked) -> bool:
        """Remove the case if it waits for a thumbs-down, and its form has no complaint left."""

    def queued(self, key: str) -> QueuedCase | None:
        """One case."""

    def all_queued(self, offset: int = 0) -> Iterator[QueuedCase]:
        """Every case, read as needed: those `FOR_PEOPLE` in that order, then the most asked, then
        by rank."""

    # Verdicts

    def settle(
        self,
        verdict: StoredVerdict,
        pointer: Entry | None,
        policy: Policy,
        *,
        claim: Claim | None,
        revisions: Mapping[str, str],
        follow_up: QueuedCase | None = None,
    ) -> bool:
        """Record a verdict, and say whether it did.

        Nothing is written if `claim` is given and no longer held, or if a curated entry in
        `revisions` is gone or has another revision. Otherwise the verdict replaces any earlier one,
        the queued case goes, and the question's pointer is written as by `put_entry`, in place of
        the entry that the case `replaces`, or removed if `pointer` is None. Past
        `policy.verdict_capacity` the oldest verdicts of the tenant that holds most go, a judge's
        before any person's. Only a person's verdict can evict a person's.

        A person's verdict ends the complaints on its question's form. `follow_up` is queued in the
        same step.
        """

    def verdict(self, key: str) -> StoredVerdict | None:
        """One verdict."""

    def verdicts_after(self, position: int, count: int) -> list[tuple[int, StoredVerdict]]:
        """Up to `count` current verdicts in the order written, each with its position, from 1.

        Positions may start again when `erasures` changes.
        """

    def verdicts_before(
        self, position: int | None, count: int, offset: int = 0
    ) -> list[tuple[int, StoredVerdict]]:
        """The same, newest first, skipping `offset`. A position of None starts at the newest."""

    def withdraw(self, key: str) -> None:
        """Remove a verdict and its pointer. It counts as an erasure."""

    # What was served

    def add_served(self, rows: Sequence[ServedRow], capacity: int, *, erasures: int) -> list[str]:
        """Keep rows among the latest `capacity`, unless `erasures()` has moved on.

        Returns the hit ids among them that already have a thumbs-down.
        """

    def served(self, curated_id: str | None, offset: int, limit: int) -> Page[ServedRow]:
        """What one entry answered, or all of them, newest first."""

    def served_row(self, hit_id: str) -> ServedRow | None:
        """One served answer."""

    def put_feedback(self, feedback: Feedback, *, decided: bool = False) -> bool | None:
        """Keep it among the latest `MAX_FEEDBACK`, and return what that hit had before.

        It replaces the hit's earlier feedback. The same feedback again changes nothing. A
        thumbs-down that a person has `decided` already is no complaint.
        """

    def all_feedback(self) -> Iterator[tuple[Feedback, bool]]:
        """All the feedback, oldest first, each with its `decided`."""

    # Erasing and counting

    def clear(self) -> None:
        """Remove the dynamic tier, the queue and the sightings."""

    def forget(self, tenant: str) -> None:
        """Erase a tenant's entries, cases, verdicts, sightings, served rows and feedback."""

    def erasures(self) -> int:
        """Changes when `forget` runs or the data is lost, so that what was learned can follow."""

    def add_sighting(self, sighting: Sighting) -> None:
        """Keep it among the latest `MAX_SIGHTINGS`."""

    def sightings(self) -> list[Sighting]:
        """Newest first."""

    def add_counts(self, counts: Counts) -> None:
        """Add to counters. `maintain` drops hours older than `COUNTS_KEPT_SECONDS`."""

    def counts(self, top_uses: int | None = None) -> Counts:
        """Every counter. With `top_uses`, only that many of the entries' own, the highest."""

    def sizes(self, now: float) -> Sizes:
        """How much is stored, counting only live entries."""
