"""The log of verdicts on each question. `verdicts.holding` works out what holds from it.

A verdict is only ever added, so nobody writes over another's. `withdraw` takes the last person's
out again, with all that it did.
"""

import heapq
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from krites_core.audiences import Labels
from krites_core.policy import Policy
from krites_core.storage import layout
from krites_core.storage.base import Transaction, fence_records
from krites_core.storage.contract import Record, RecordKey
from krites_core.storage.dynamic import DynamicTier
from krites_core.storage.follower import ERASURE, Changed, View
from krites_core.storage.layout import CASE, COMPLAINT, ENTRY, FEEDBACK, RULING, VERDICT
from krites_core.storage.records import (
    PERSON,
    Asked,
    Claim,
    Entry,
    Feedback,
    QueuedCase,
    StoredVerdict,
    owner,
    revision,
    topic,
)
from krites_core.storage.static import StaticTier
from krites_core.storage.verdicts import approves, case_of, holding, promote

_MAX_LOG, _MAX_RULINGS = 50, 200

Log = list[StoredVerdict]
Check = Callable[[Log], None]
"""Sees people's verdicts on the question just before a write, and raises to refuse it."""


class _Decided(View):
    """The decided questions in lower case, by key and oldest first. Only a search loads them."""

    kinds = (VERDICT,)

    def _reset(self) -> None:
        self.questions: dict[str, str] = {}

    def _apply(self, changed: Changed) -> None:
        for key, record in changed.items():
            self.questions.pop(key.name, None)
            with suppress(ValueError, TypeError, LookupError):
                question = json.loads(record.body if record else "")[-1]["asked"]["question"]
                self.questions[key.name] = question.casefold()


class VerdictLog(StaticTier, DynamicTier):
    def _set_up(self) -> None:
        super()._set_up()
        self._decided = _Decided(self._background)

    _people_added = False

    def settle(
        self,
        verdict: StoredVerdict,
        pointer: Entry | None,
        policy: Policy,
        *,
        claim: Claim | None,
        revisions: Mapping[str, str],
        follow_up: QueuedCase | None = None,
        since: int | None = None,
        check: Check | None = None,
    ) -> bool:
        """Add a verdict to its question's log, and say whether it did.

        Nothing is written if `claim` is no longer held, if an entry in `revisions` is gone or has
        another revision, or if the tenant was forgotten after the generation `since`. Otherwise the
        case goes, or gives way to `follow_up`. `pointer` takes the place of the answer that the
        case `replaces`; with None, the question's pointer goes. A person's verdict also ends the
        complaints on the question.
        """
        asked, by_person = verdict.asked, verdict.judge == PERSON
        case_key, entry_key, log_key, complaint_key = _keys(asked)
        verdict = replace(verdict, form=verdict.form or asked.form) if by_person else verdict

        def work(step: Transaction) -> list[Record] | None:
            step.expect_fences()  # So that no edit can come after the snapshot is read.
            people = [complaint_key, *_ruling_keys(asked, verdict.form)] if by_person else []
            found = step.read(case_key, entry_key, log_key, *people)
            waiting, filed = self._waiting(found.get(case_key)), self.snapshot.filed(revisions)
            if (
                (claim and not (waiting and waiting.token == claim.token))
                or {each.entry.id: revision(each.entry) for each in filed} != revisions
                or step.is_fenced(since, owner(asked.tenant))
            ):
                return None
            numbers = {each.entry.id: each.number for each in filed}
            new = replace(
                verdict, versions={at: numbers[at] for at in verdict.marks if at in numbers}
            )
            if by_person:
                rulings = self._rulings(found, _ruling_keys(asked), asked.audience)
                if check:
                    check(rulings)
                # One tenant's rulings and those for all are merged by time, and clocks differ.
                others = (each.decided_at + 1e-6 for each in rulings if each.form != new.form)
                new = replace(new, decided_at=max([new.decided_at, *others]))
                complaints = self.decoded(dict[str, str], found.get(complaint_key)) or {}
                new = replace(new, why=waiting.case.why if waiting else None, complaints=complaints)
                ruling = self._log(found.get(RecordKey(RULING, new.form)))
                step.puts.append(layout.ruling_record(new.form, [*ruling, new][-_MAX_RULINGS:]))
                step.deletes.append(complaint_key)
            step.puts.append(layout.verdict_record(_appended(self._log(found.get(log_key)), new)))
            step.deletes += [case_key, entry_key]
            if pointer:
                step.puts.append(self._over(found.get(entry_key), pointer))
                replaced = waiting.case.replaces if waiting else ""
                step.deletes += [RecordKey(ENTRY, replaced)] if replaced else []
            if follow_up:
                self._add_case(step, follow_up)
            return [found[case_key]] if case_key in found else []

        self.finish_import()
        if (ended := self.transact(work)) is None:
            return False
        self._drop_prompts(ended)
        if pointer:
            self._entry_added(pointer, policy, verdict.decided_at)
        self._people_added = self._people_added or by_person
        self.grew(VERDICT, policy.verdict_capacity, trim=self._trim_verdicts)
        return True

    def withdraw(self, key: str, policy: Policy, now: float, *, check: Check | None = None) -> bool:
        """Take back the last verdict that a person gave, and say whether there was one.

        What it had ended comes back: the verdict before it with its pointer, the complaints and the
        case. If no verdict is left, the question waits for one.
        """

        def work(step: Transaction) -> bool:
            log = self._log(step.get(RecordKey(VERDICT, key)))
            if not (places := [at for at, each in enumerate(log) if each.judge == PERSON]):
                return False
            undone = log.pop(places[-1])
            asked, ruling_key = undone.asked, RecordKey(RULING, undone.form)
            case_key, entry_key, log_key, complaint_key = _keys(asked)
            thumbs = [RecordKey(FEEDBACK, hit_id) for hit_id in undone.complaints]
            found = step.read(case_key, complaint_key, *_ruling_keys(asked, undone.form), *thumbs)
            if check:
                check(self._rulings(found, _ruling_keys(asked), asked.audience))
            ruling = self._log(found.get(ruling_key))
            if own := [at for at, each in enumerate(ruling) if each.asked.key == key]:
                del ruling[own[-1]]
            self._rewrite_ruling(step, ruling_key, ruling)
            step.deletes += [log_key, entry_key]
            step.puts += [layout.verdict_record(log)] if log else []

            given = self.values(Feedback, (found[at] for at in thumbs if at in found))
            retracted = {each.hit_id for each in given if each.helpful}
            complaints = {at: of for at, of in undone.complaints.items() if at not in retracted}
            complaints |= self.decoded(dict[str, str], found.get(complaint_key)) or {}
            if complaints:
                step.puts.append(
                    layout.complaint_record(asked.form, owner(asked.tenant), complaints)
                )

            held = holding(log)
            entry = self.snapshot.get(held.match) if held and held.match else None
            if held and entry and approves(held, entry) and not (held.disputed or complaints):
                step.puts.append(layout.entry_record(promote(asked, entry, policy, now)))
            why = "feedback" if complaints else None if undone.why == "feedback" else undone.why
            if (why or not log) and case_key not in found:
                case = replace(case_of(undone), queued_at=now)
                self._add_case(step, replace(case, why=why or case.why))
            step.puts += fence_records(ERASURE)
            return True

        return self.transact(work)

    def explain_verdict(self, key: str, decided_at: float, reason: str) -> None:
        """Give its reason to a judge's verdict that was recorded without one."""

        def work(step: Transaction) -> None:
            record = step.get(RecordKey(VERDICT, key))
            log = self._log(record)
            if record and log and log[-1].judge != PERSON and log[-1].decided_at == decided_at:
                log[-1] = replace(log[-1], reason=reason)
                step.puts.append(layout.verdict_record(log)._replace(sort=record.sort))

        self.transact(work, durable=False)

    # Reading

    def verdict(self, key: str) -> StoredVerdict | None:
        """What holds for a question, by its own log."""
        return holding(self._log(self.read(VERDICT, [key]).get(key)))

    def decided_with(self, words: Sequence[str]) -> list[str]:
        """The keys of the decided questions that hold all these lower-case words, newest first."""
        self._background.read(patient=True)
        with self._decided.current():
            found = [*self._decided.questions.items()]
        for word in words:
            found = [pair for pair in found if word in pair[1]]
        return [key for key, _ in reversed(found)]

    def rulings(self, asked: Asked) -> Log:
        """People's verdicts that cover a question, however it was typed. The last counts most."""
        keys = _ruling_keys(asked)
        return self._rulings(self._follower.read(keys, patient=True), keys, asked.audience)

    def verdicts_after(self, position: float, count: int) -> list[tuple[float, StoredVerdict]]:
        """What holds for up to `count` questions, in the order last decided, with positions.

        Positions are above 0. They may start again when `erasures` changes.
        """
        return self._page(_at(position, "~") if position else None, count, 0, None, reverse=False)

    def verdicts_before(
        self, position: float | None, count: int, offset: int = 0, *, by_people: bool = False
    ) -> list[tuple[float, StoredVerdict]]:
        """The same, newest first, skipping `offset`. A position of None starts at the newest."""
        after = None if position is None else _at(position, "")
        return self._page(after, count, offset, PERSON if by_people else None, reverse=True)

    def _page(
        self, after: Record | None, count: int, offset: int, tag: str | None, *, reverse: bool
    ) -> list[tuple[float, StoredVerdict]]:
        found: list[tuple[float, StoredVerdict]] = []
        while wanted := count - len(found):
            page = self.backend.scan(
                VERDICT, tag=tag, after=after, offset=offset, limit=wanted, reverse=reverse
            )
            found += [(at.sort or 0.0, held) for at in page if (held := holding(self._log(at)))]
            if len(page) < wanted:
                break
            after, offset = page[-1], 0
        return found

    def by_people(self, asked: Asked) -> StoredVerdict | None:
        """What holds of `rulings`."""
        return self._by_people(self.rulings(asked))

    def _log(self, record: Record | None) -> Log:
        log = self.decoded(Log, record) or []
        for verdict in log:
            layout.add_vector(verdict.asked, record)
        return log

    def _rulings(
        self, found: Mapping[RecordKey, Record], keys: Iterable[RecordKey], audience: Labels
    ) -> Log:
        """A verdict covers requests that have all of its audience, and the narrower counts more."""
        records = sorted((found[key] for key in keys if key in found), key=lambda at: at.version)
        merged = heapq.merge(*map(self._log, records), key=lambda each: each.decided_at)
        covering = [each for each in merged if each.asked.audience <= audience]
        return sorted(covering, key=lambda each: len(each.asked.audience))

    def _by_people(self, rulings: Log) -> StoredVerdict | None:
        """What holds of these, without the entries that have since become another question."""
        if (held := holding(rulings)) is None:
            return None
        entries = self.snapshot.entries(held.marks)
        lapsed = {at for at, entry in entries.items() if held.marks[at] != topic(entry)}
        marks = {at: mark for at, mark in held.marks.items() if at not in lapsed}
        return replace(held, match=None if held.match in lapsed else held.match, marks=marks)

    # Removing

    def _trim_verdicts(self, capacity: int) -> int:
        """Judges' verdicts go first, so a person's gives way only to another person's."""
        by_people, self._people_added = self._people_added, False
        if (held := self.evict(VERDICT, capacity, spared=PERSON)) > capacity and by_people:
            held = self.evict(VERDICT, capacity, remove=self._drop_logs)
        return held

    def _drop_logs(self, records: Sequence[Record]) -> None:
        def drop(key: RecordKey) -> None:
            def work(step: Transaction) -> None:
                forms = {each.form for each in self._log(step.get(key)) if each.form}
                for at, record in step.read(*(RecordKey(RULING, form) for form in forms)).items():
                    others = [each for each in self._log(record) if each.asked.key != key.name]
                    self._rewrite_ruling(step, at, others)
                step.deletes.append(key)

            self.transact(work)

        for record in records:
            drop(record.key)

    def _rewrite_ruling(self, step: Transaction, key: RecordKey, ruling: Log) -> None:
        step.deletes.append(key)
        step.puts += [layout.ruling_record(key.name, ruling)] if ruling else []


def _keys(asked: Asked) -> tuple[RecordKey, RecordKey, RecordKey, RecordKey]:
    """Where a question's case, pointer, log and complaints are."""
    case, entry, log = (RecordKey(kind, asked.key) for kind in (CASE, ENTRY, VERDICT))
    return case, entry, log, RecordKey(COMPLAINT, asked.form)


def _ruling_keys(asked: Asked, *others: str) -> set[RecordKey]:
    return {RecordKey(RULING, form) for form in (asked.form, asked.shared_form, *others)}


def _at(position: float, name: str) -> Record:
    """Where a scan goes on from. Of the records at this position, `name` sorts first or last."""
    return Record(RecordKey(VERDICT, name), "", sort=position)


def _appended(log: Log, new: StoredVerdict) -> Log:
    """Only a person's verdict can be taken back, so a judge's that follow each other become one."""
    log = [*log, new]
    if len(log) > 1 and PERSON not in (log[-2].judge, new.judge):
        log[-2:] = filter(None, [holding(log[-2:])])
    if len(log) > _MAX_LOG:
        log[:2] = filter(None, [holding(log[:2])])
    return log
