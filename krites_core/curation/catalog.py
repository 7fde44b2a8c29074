"""Writes curated entries, and ends or rechecks the pointers and generated answers near them.

A write that builds on what is stored names the version that it read. If another process has saved
one since, the store refuses it: an import then starts again, and a person's edit is handed back.
"""

import math
import socket
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from krites_core.audiences import as_audience, labels
from krites_core.curation.changes import (
    Changes,
    Difference,
    differences,
    earlier_ids,
    plan,
    with_phrasings,
)
from krites_core.curation.conflicts import find_conflicts, shared_wordings
from krites_core.curation.faq import Faq
from krites_core.curation.files.table import listing
from krites_core.errors import ConfigError, StaleEditError, TakenError, UnavailableError
from krites_core.monitoring.monitor import log
from krites_core.search.embedding import Embedding
from krites_core.storage import verdicts
from krites_core.storage.records import QueuedCase, applied_key, wordings
from krites_core.storage.store import Store
from krites_core.types import Curated, Vector, Version

T = TypeVar("T")
Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""

_BATCH = 256
_ATTEMPTS = 25
_AT_START = "curated="
_NEAR = 0.6
"""A generated answer to a question this near an entry may repeat what the entry used to say."""


@dataclass
class Catalog:
    store: Store
    embedding: Embedding
    submit: Callable[[QueuedCase, int], object]
    clock: Callable[[], float]

    def __post_init__(self) -> None:
        self._started_at = self.clock()
        self._starts = self.store.table("start", float)
        """For each `curated=` source, when the latest app that gave it started."""
        self._places = self.store.table("places", list[str])
        """By file name, the last machine and path of each `curated=` file that has it."""

    def sync(
        self,
        entries: Iterable[Curated],
        *,
        retire_missing: bool = False,
        dry_run: bool = False,
        compare: bool = False,
        progress: Progress | None = None,
        source: str = "",
        author: str = "",
    ) -> Changes:
        faq = as_faq(entries)
        if retire_missing and faq.proposals:
            raise ConfigError(
                f"{faq.source} holds proposals, so --retire-missing would retire all your other"
                " entries"
            )
        vectors: dict[str, Vector] = {}
        origin = source or faq.source

        def attempt() -> Changes:
            given = {*(entry.id for entry in faq.entries), *faq.additions}
            named = bool(faq.source) and not faq.proposals
            everything = self.store.all_curated() if named or retire_missing or compare else ()
            others = [entry for entry in everything if entry.id not in given]
            looked_up = others if named or retire_missing else ()
            latest = self.store.latest_versions([*given, *(entry.id for entry in looked_up)])
            wanted, changes = self._plan(faq, latest)
            if retire_missing:
                changes.retired.extend(entry.id for entry in others)
                others = []
            else:
                changes.duplicates.extend(self._duplicates(wanted, changes.added))
                sources = (origin, _AT_START + origin)
                rest = (at for at in latest.values() if at.entry.id not in given)
                changes.missing.extend(at.entry.id for at in rest if at.source in sources)
            written = _written(wanted, changes)
            tier = [*others, *wanted.values()]
            if compare:
                self._embed(tier, vectors, progress)
            else:  # With no vectors, only wordings that are the same are found.
                sharing = () if retire_missing else self._sharing(wanted.values())
                tier = [*(one for one in sharing if one.id not in given), *wanted.values()]
            changes.conflicts.extend(find_conflicts(tier, vectors if compare else {}, wanted))
            if not dry_run and (written or changes.retired):
                self._embed(written, vectors, progress)
                self._write(written, vectors, changes.retired, latest, origin, author)
            return changes

        return _until_fresh(attempt)

    def _plan(self, faq: Faq, latest: Mapping[str, Version]) -> tuple[dict[str, Curated], Changes]:
        """An entry that comes back from retirement counts as changed."""
        live = {at: version.entry for at, version in latest.items() if not version.retired}
        wanted, changes = plan(faq, live)
        revived = [at for at in changes.added if at in latest]
        for at in revived:
            edits = differences(latest[at].entry, wanted[at])
            changes.differences[at] = [Difference("status", "retired", "brought back"), *edits]
        changes.added[:] = [at for at in changes.added if at not in latest]
        changes.changed.extend(revived)
        return wanted, changes

    def _stored_vectors(self, entries: Iterable[Curated]) -> dict[str, Vector]:
        return self.store.wording_vectors({key for entry in entries for key in wordings(entry)})

    def _sharing(self, entries: Iterable[Curated]) -> list[Curated]:
        return self.store.snapshot.holding({key for entry in entries for key in wordings(entry)})

    def _duplicates(self, wanted: Mapping[str, Curated], added: Sequence[str]) -> list[str]:
        """A file that gains ids or audiences leaves its earlier entries behind, for everyone."""
        answers = earlier_ids(wanted[at] for at in added)
        ids = [at for at in answers if at not in wanted]
        found = self.store.curated(ids) if ids else {}
        return [at for at in ids if at in found and found[at].answer in answers[at]]

    def start_last(self) -> None:
        """Count as later than every app that has started so far, whatever their clocks said."""
        starts = [math.nextafter(at, math.inf) for _, at in self._starts.items()]
        self._started_at = max([self._started_at, *starts])

    def apply_at_start(self, entries: Iterable[Curated], progress: Progress | None) -> list[str]:
        """Make the store follow `curated=`, unless an app that started later says otherwise.

        An entry that a person has since edited or retired stays as they left it, until `curated=`
        gives it in a form that it never had. A file's deleted rows are retired.

        While the embedder is down, entries are written without vectors, and are matched exactly.
        Returns the ids of those that wait for `add_vectors`.
        """
        faq = as_faq(entries)
        if faq.additions:
            raise ConfigError(f"{faq.source} adds phrasings to other entries; use `krites import`")
        source, vectors = self._source_of(faq), dict[str, Vector]()
        self._starts.update(source, lambda at: max(at or -math.inf, self._started_at))

        def attempt() -> None:
            keys = {entry.id: applied_key(entry) for entry in faq.entries}
            stored = {entry.id: entry for entry in self.store.all_curated()}
            differing = [entry for entry in faq.entries if stored.get(entry.id) != entry]
            is_whole = faq.source and faq.entries and not faq.proposals
            absent = [at for at in stored if at not in keys] if is_whole else []
            latest = self.store.latest_versions([*(entry.id for entry in differing), *absent])
            known = self.store.applied(keys.values())
            later = {name for name, at in self._starts.items() if at > self._started_at}
            if faq.source and source in later:
                return

            def is_ours(at: str) -> bool:
                if at in latest and latest[at].source.startswith(_AT_START):
                    return latest[at].source not in later
                return at not in latest or keys[at] not in known

            ours = replace(faq, entries=[entry for entry in differing if is_ours(entry.id)])
            wanted, changes = self._plan(ours, latest)
            written = _written(wanted, changes)
            gone = [at for at in absent if at in latest and latest[at].source == source]
            new = [key for key in keys.values() if key not in known]
            if written or gone or new:
                with suppress(UnavailableError):
                    self._embed(written, vectors, progress)
                self._write(written, vectors, gone, latest, source, applied=new)
            if ids := [at for at in self._duplicates(wanted, changes.added) if at not in keys]:
                log.warning(
                    "Krites still serves %s, which curated= now gives under other ids. Retire them"
                    " with `krites import --retire-missing`",
                    listing(ids, 5),
                )
            live = [entry for entry in (stored | wanted).values() if entry.id not in gone]
            if written and (conflicts := find_conflicts(live, {}, wanted)):
                log.warning(
                    "Krites: with curated=, these entries answer one question differently, and only"
                    " one of each pair is served for it: %s. Retire the other, or give both one id",
                    listing([" and ".join(conflict.ids) for conflict in conflicts], 5),
                )

        _until_fresh(attempt)
        entries_now = self.store.curated([entry.id for entry in faq.entries]).values()
        return [at.id for at in entries_now if len(self._stored_vectors([at])) < len(wordings(at))]

    def _source_of(self, faq: Faq) -> str:
        """The source under which a `curated=` file's entries are saved.

        A deployment may move a file, and two apps may give theirs one name, or in containers one
        path. So a file in a new place is taken for an earlier one by the rows that they share: any,
        if it has the same path, and otherwise most of the smaller one's.
        """
        here, given = f"{socket.gethostname()}:{faq.path}", {entry.id for entry in faq.entries}

        def source(number: int) -> str:
            return _AT_START + faq.source + (f" ({number + 1})" if number else "")

        def with_here(known: list[str] | None) -> list[str]:
            if known and here in known:
                return known
            places = known or [here]
            live = self.store.latest_versions([entry.id for entry in self.store.all_curated()])
            for number, place in enumerate(places):
                theirs = {at for at, version in live.items() if version.source == source(number)}
                shared, same_path = len(theirs & given), place.partition(":")[2] == faq.path
                most = shared > min(len(theirs), len(given)) / 2
                if most or (same_path and (shared or not theirs)):
                    return [*places[:number], here, *places[number + 1 :]]
            return [*(known or [""]), here]

        if not faq.path:
            return source(0)
        return source((self._places.update(faq.source, with_here) or [here]).index(here))

    def add_vectors(self, ids: Collection[str], progress: Progress | None = None) -> None:
        """Embed what `apply_at_start` left waiting, as it stands now, and keep any edits since."""
        vectors: dict[str, Vector] = {}

        def attempt() -> None:
            latest = self.store.latest_versions(ids)
            entries = [latest[at].entry for at in ids if at in latest and not latest[at].retired]
            had = self._stored_vectors(entries)
            self._embed(entries, vectors, progress)
            new = vectors.keys() - had.keys()
            if gaining := [entry for entry in entries if not new.isdisjoint(wordings(entry))]:
                self._write(gaining, vectors, (), latest, _AT_START)
                self.store.remove_answers_near([vectors[key] for key in new], _NEAR)

        _until_fresh(attempt)

    def edit(self, entry: Curated, base: int | None, source: str, author: str) -> Version:
        [entry] = as_faq([entry]).entries
        latest = self._latest(entry.id)
        if base is None and latest and not latest.retired:
            raise StaleEditError(
                f"there is already an entry with the id {entry.id!r}; edit that one, or give this"
                " one another id"
            )
        self._check(entry.id, latest, base)
        return self._save(entry, latest, source, author)

    def restore(
        self,
        curated_id: str,
        number: int,
        base: int | None,
        source: str,
        author: str,
        *,
        widen: bool,
    ) -> Version:
        versions = self.store.versions(curated_id)
        if not versions:
            raise ConfigError(f"there is no entry with the id {curated_id!r}")
        found = next((each for each in versions if each.number == number), None)
        if found is None:
            raise ConfigError(
                f"entry {curated_id!r} has no version {number}; it keeps versions"
                f" {versions[-1].number} to {versions[0].number}"
            )
        self._check(curated_id, versions[0], base)
        if not widen and _widens(found.entry, versions[0].entry):
            raise ConfigError(
                f"version {number} of entry {curated_id!r} is for a wider audience, so it was not"
                " restored. If those people should get it, pass widen=True or --widen"
            )
        return self._save(found.entry, versions[0], source, author)

    def add_phrasings(
        self, curated_id: str, phrasings: Sequence[str], source: str, author: str
    ) -> Version:
        if isinstance(phrasings, str):
            raise ConfigError("phrasings is one string; pass a list of them")

        def attempt() -> Version:
            latest = self._latest(curated_id)
            if latest is None or latest.retired:
                raise ConfigError(f"there is no entry with the id {curated_id!r}")
            return self._save(with_phrasings(latest.entry, phrasings), latest, source, author)

        return _until_fresh(attempt)

    def retire(self, curated_id: str, base: int | None, source: str, author: str) -> Version | None:
        def attempt() -> None:
            latest = self.store.latest_versions([curated_id])
            self._check(curated_id, latest.get(curated_id), base)
            self._write([], {}, [curated_id], latest, source, author)

        _until_fresh(attempt)
        return self._latest(curated_id)

    def _latest(self, curated_id: str) -> Version | None:
        return next(iter(self.store.versions(curated_id)), None)

    def _check(self, curated_id: str, latest: Version | None, base: int | None) -> None:
        number = latest.number if latest else 0
        if base is not None and base != number:
            raise StaleEditError(
                f"entry {curated_id!r} is at version {number}, and this change began from version"
                f" {base}. Nothing was saved: look at the latest version, and make the change again"
            )

    def _save(self, entry: Curated, latest: Version | None, source: str, author: str) -> Version:
        """Write the version after `latest`, unless it would be the same."""
        before = latest.entry if latest and not latest.retired else None
        if latest and before == entry:
            return latest
        self._refuse_a_second_answer(entry, before)
        vectors: dict[str, Vector] = {}
        self._embed([entry], vectors, None)
        now = self._write(
            [entry], vectors, [], {entry.id: latest} if latest else {}, source, author
        )
        return Version(latest.number + 1 if latest else 1, entry, False, now, source, author)

    def _refuse_a_second_answer(self, entry: Curated, before: Curated | None) -> None:
        """A clash that was there before does not stand in the way of other edits."""
        for other in self._sharing([entry]):
            earlier = shared_wordings(before, other) if before else []
            if new := [text for text in shared_wordings(entry, other) if text not in earlier]:
                raise TakenError(
                    f"entry {other.id!r} already answers {new[0][:80]!r} for the same audience and"
                    " days. Nothing was saved: take that wording out of one of them",
                    other.id,
                )

    def _write(
        self,
        entries: Sequence[Curated],
        vectors: Mapping[str, Vector],
        retire: Collection[str],
        latest: Mapping[str, Version],
        source: str,
        author: str = "",
        applied: Collection[str] = (),
    ) -> float:
        """`latest` has the versions that the write was worked out from."""
        now, after = self.clock(), {entry.id: entry for entry in entries}
        ids = [*after, *retire]
        before = {at: latest[at].entry for at in ids if at in latest and not latest[at].retired}
        restated = [at for at in ids if _statement(before.get(at)) != _statement(after.get(at))]
        sides = (side[at] for at in restated for side in (before, after) if at in side)
        keys = {key for entry in sides for key in wordings(entry)}
        near = self.store.wording_vectors(keys) | {k: vectors[k] for k in keys if k in vectors}
        bases = {at: latest[at].number if at in latest else 0 for at in ids}
        self.store.write_curated(
            entries,
            vectors,
            retire,
            now=now,
            source=source,
            author=author,
            bases=bases,
            applied=applied,
        )
        self._review_pointers([at for at in before if before[at] != after.get(at)])
        self.store.remove_answers_near(list(near.values()), _NEAR)
        return now

    def _embed(
        self, entries: Sequence[Curated], vectors: dict[str, Vector], progress: Progress | None
    ) -> None:
        """Fill `vectors`, by wording key. A wording that the store has is not embedded again."""
        texts = {key: text for entry in entries for key, text in wordings(entry).items()}
        if unknown := [key for key in texts if key not in vectors]:
            vectors |= self.store.wording_vectors(unknown)
        missing = [key for key in unknown if key not in vectors]
        for start in range(0, len(missing), _BATCH):
            keys = missing[start : start + _BATCH]
            embedded = zip(keys, self.embedding.of_many([texts[key] for key in keys]), strict=True)
            vectors.update((key, vector) for key, vector in embedded if vector is not None)
            if progress:
                progress(start + len(keys), len(missing))

    def _review_pointers(self, curated_ids: Collection[str]) -> None:
        """End the pointers that no longer lead anywhere, and have the judge look again.

        A lookup makes the same checks, so a crash before this step serves nothing stale.
        """
        since = self.store.generation()
        pointers = self.store.pointers_to(curated_ids) if curated_ids else []
        entries, dead = self.store.curated({pointer.curated_id or "" for pointer in pointers}), []
        for pointer in pointers:
            entry = entries.get(pointer.curated_id or "")
            if entry is None or not verdicts.leads_to(pointer, entry):
                dead.append(pointer.asked.key)
            if entry and not verdicts.approves(self.store.verdict(pointer.asked.key), entry):
                weight, now = verdicts.weight(1.0), self.clock()
                self.submit(QueuedCase(pointer.asked, weight, now, asks=pointer.asks), since)
        if dead:
            self.store.remove_entries(dead)


def _written(wanted: Mapping[str, Curated], changes: Changes) -> list[Curated]:
    unchanged = set(changes.unchanged)
    return [entry for at, entry in wanted.items() if at not in unchanged]


def _statement(entry: Curated | None) -> object:
    """What an entry tells whom, and when. More ways to ask it do not change that."""
    if entry is None or entry.draft:
        return None
    return entry.question, entry.answer, entry.audience, entry.valid_from, entry.valid_until


def _widens(entry: Curated, current: Curated) -> bool:
    """Whether `entry` is for anyone that `current` is not for."""
    old, new = (as_audience(labels(each.audience)) for each in (current, entry))
    return any(key not in new or not {*new[key]} <= {*values} for key, values in old.items())


def _until_fresh(attempt: Callable[[], T]) -> T:
    for _ in range(_ATTEMPTS - 1):
        with suppress(StaleEditError):
            return attempt()
    return attempt()


def as_faq(entries: Iterable[Curated]) -> Faq:
    """Entries as a file that has every column. Of several with one id, the last stands."""
    by_id = {}
    for entry in entries:
        if not isinstance(entry, Curated):
            raise ConfigError(f"expected Curated(question, answer), got {type(entry).__name__}")
        by_id[entry.id] = entry
    found = list(by_id.values())
    return replace(entries, entries=found) if isinstance(entries, Faq) else Faq(found, [], 0, False)
