"""The nearest verdicts that people gave, from which a judge learns the owner's standard."""

import threading
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from krites_core.forks import PerProcess
from krites_core.policy import Policy
from krites_core.storage import verdicts
from krites_core.storage.records import Asked, StoredVerdict, form
from krites_core.storage.store import Store
from krites_core.text import plain_form
from krites_core.types import Curated, Precedent

_SHOWN = 4
_LATEST = 1_000
_MAX_CHARS = 500


class NearVerdicts(NamedTuple):
    """`of_others` are the questions among the precedents that other tenants asked."""

    precedents: tuple[Precedent, ...] = ()
    of_others: tuple[str, ...] = ()

    def without_quotes(self, reason: str) -> str:
        """A reason is kept under its own tenant, where another's `forget` would not reach it."""
        said = plain_form(reason)
        return "" if any(plain_form(each) in said for each in self.of_others) else reason


class Precedents:
    """Keeps people's latest verdicts in memory, and reads them again when they change."""

    _lock = PerProcess(threading.Lock)

    def __init__(self, store: Store, policy: Policy) -> None:
        self._store, self._policy = store, policy
        self._state: object = None
        self._latest: list[StoredVerdict] = []

    def near(self, asked: Asked, candidates: Sequence[Curated]) -> NearVerdicts:
        if (vector := asked.vector) is None:
            return NearVerdicts()
        scored = [
            (float(np.dot(each.asked.vector, vector)), each)
            for each in self._current()
            if each.asked.vector is not None and self._may_teach(each, asked.tenant)
        ]
        by_question: dict[str, list[Precedent]] = {}
        of_others = []
        for _, verdict in sorted(scored, key=lambda pair: -pair[0]):
            question = verdict.asked.question
            if question not in by_question and (said := _said(verdict, asked, candidates)):
                by_question[question] = said
                of_others += [question] if verdict.asked.tenant != asked.tenant else []
                if len(by_question) == _SHOWN:
                    break
        return NearVerdicts(tuple(chain.from_iterable(by_question.values())), tuple(of_others))

    def _may_teach(self, verdict: StoredVerdict, tenant: str) -> bool:
        theirs = verdict.asked
        return (
            self._policy.share_verdicts
            or theirs.tenant == tenant
            or verdict.form == theirs.shared_form
        )

    def _current(self) -> list[StoredVerdict]:
        newest = self._store.verdicts_before(None, 1, by_people=True)
        state = self._store.erasures(), [(at, verdict.decided_at) for at, verdict in newest]
        with self._lock:
            if state != self._state:
                page = self._store.verdicts_before(None, _LATEST, by_people=True)
                self._latest = [each for _, each in page if len(each.asked.question) <= _MAX_CHARS]
                self._state = state
            return self._latest


def _said(verdict: StoredVerdict, asked: Asked, candidates: Sequence[Curated]) -> list[Precedent]:
    """What a verdict says of these entries. Under another prompt, only an approval says much."""
    theirs = verdict.asked
    if approved := [entry for entry in candidates if verdicts.approves(verdict, entry)]:
        return [Precedent(theirs.question, approved[0].id, True)]
    rejected = [entry for entry in candidates if verdicts.rejects(verdict, entry)]
    if rejected and form(theirs.question, asked.instructions, None) == theirs.shared_form:
        return [Precedent(theirs.question, entry.id, False) for entry in rejected]
    return []
