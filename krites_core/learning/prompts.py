"""Works out from verdicts which system prompts, and sets of tools, curated answers suit.

There is one rule: a prompt suits once each of its sentences leads by three, which means that the
judge approved three more questions than it rejected under prompts with that sentence. So no
sentence is ever trusted unjudged, whatever its language and wherever it stands. Verdicts count
by distinct question, since a judge that errs on a question errs on it every time.
"""

import random
import threading
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from krites_core.forks import PerProcess
from krites_core.language.sentences import forget_texts, opening, outline
from krites_core.policy import Policy
from krites_core.storage.records import StoredVerdict
from krites_core.storage.store import Store
from krites_core.text import plain_form

# A judge that errs 5% of the time gets a wrong prompt this far about once in 7,000 tries.
_ENOUGH = 3
_AUDIT_RATE, _RETRY_RATE = 0.1, 0.02
_CHECKS_PER_SENTENCE = 32
_MOST_SENTENCES = 200_000
# Prompts that are in use are audited, so their verdicts are among the newest.
_NEWEST_VERDICTS = 3_000


class Standing(NamedTuple):
    """What is known of one system prompt.

    suits: curated answers suit it for all its questions, so it can be treated as no prompt.
    check: a confident curated match under it should go to the judge, with the prompt.
    """

    suits: bool
    check: bool


@dataclass(frozen=True, slots=True, eq=False)
class _Check:
    """One verdict on whether a curated answer suits a prompt. `values` is by sentence frame."""

    values: Mapping[str, tuple[str, ...]]
    question: int
    entry: str
    approved: bool


class _Tally(NamedTuple):
    """What some checks add up to.

    side: those that agree with the lead. company: the frames that all of their prompts had.
    """

    lead: int
    side: tuple[_Check, ...]
    company: frozenset[str]


_Family = tuple[str, str]
"""A pool of verdicts, and the opening of a prompt."""


def outline_of(verdict: StoredVerdict) -> str:
    return verdict.outline or outline(verdict.asked.instructions)


class Prompts:
    """Learns from one thread, and answers from any. Only verdicts can suit a prompt."""

    _lock = PerProcess(threading.RLock)

    def __init__(self, policy: Policy) -> None:
        self._shared = policy.share_verdicts
        self._random = random.Random(0)
        self.start_over()

    def start_over(self) -> None:
        """Forgets everything, as when verdicts were removed and the rest will be given again."""
        with self._lock:
            self._checks: dict[tuple[_Family, str], tuple[_Check, ...]] = {}
            self._given: deque[tuple[_Check, _Family, set[str]]] = deque()
            self._size, self._position, self._erasures = 0, 0.0, -1
            forget_texts()

    def catch_up(self, store: Store) -> None:
        """Takes in the store's new verdicts, so that every process knows the same prompts."""
        with self._lock:
            if (erasures := store.erasures()) == self._erasures:
                page = store.verdicts_after(self._position, _NEWEST_VERDICTS)
            else:
                page = store.verdicts_before(None, _NEWEST_VERDICTS)[::-1]
                self.start_over()
                self._erasures = erasures
            for position, verdict in page:
                self.learn(verdict)
                self._position = position

    def standing(self, tenant: str, prompt: str) -> Standing:
        """Does no I/O and waits for nothing."""
        lead = min(self._leads_of(tenant, prompt))
        rate = _AUDIT_RATE if lead >= _ENOUGH else _RETRY_RATE if lead <= -_ENOUGH else 1
        return Standing(lead >= _ENOUGH, self._random.random() < rate)

    def may_come_to_suit(self, tenant: str, prompt: str) -> bool:
        """Whether verdicts favour some of the prompt's sentences, and are against none."""
        leads = self._leads_of(tenant, prompt)
        return min(leads) >= 0 and max(leads) > 0

    def learn(self, verdict: StoredVerdict) -> None:
        """Takes a verdict in the order stored.

        Only a check of a confident match counts. Any other rejection may be about the question,
        and to count approvals without rejections would add up a judge's errors.
        """
        asked, entry = verdict.asked, verdict.audits
        if not asked.instructions or entry is None or verdict.disputed:
            return
        if verdict.match not in (None, entry) or not (outlined := outline_of(verdict)):
            return
        family, approved = self._family(asked.tenant, outlined), verdict.match is not None
        leads = self._leads(family, outlined)
        lowest = min(leads.values())
        # The sentences most in doubt take the blame, so that a twin with one more sentence does
        # not harm its prompt. They also take the credit, or the judge's errors would clear others.
        to_all = lowest >= (0 if approved else _ENOUGH)
        chosen = [sentence for sentence, lead in leads.items() if to_all or lead == lowest]
        keys = {*chosen, *map(opening, chosen)}
        check = _Check(_values(outlined), hash(plain_form(asked.question)), entry, approved)
        for key in keys:
            earlier = self._checks.get((family, key), ())
            self._checks[family, key] = (*earlier[1 - _CHECKS_PER_SENTENCE :], check)
        self._given.append((check, family, keys))
        self._size += len(check.values)
        while self._size > _MOST_SENTENCES:
            self._forget(*self._given.popleft())

    def _forget(self, check: _Check, family: _Family, keys: set[str]) -> None:
        self._size -= len(check.values)
        for key in keys:
            if kept := tuple(at for at in self._checks[family, key] if at is not check):
                self._checks[family, key] = kept
            else:
                del self._checks[family, key]

    def _family(self, tenant: str, outlined: str) -> _Family:
        return "" if self._shared else tenant, opening(outlined)

    def _leads_of(self, tenant: str, prompt: str) -> list[int]:
        outlined = outline(prompt) if self._checks else ""
        return list(self._leads(self._family(tenant, outlined), outlined).values()) or [0]

    def _leads(self, family: _Family, outlined: str) -> dict[str, int]:
        """Each sentence's lead: its own if that is clear or against it, or else its frame's."""
        frames, leads = frozenset(map(opening, outlined.split())), {}
        # Most sentences of a prompt have had the very same checks.
        seen: dict[tuple[_Check, ...], _Tally | None] = {}

        def tally(key: str) -> _Tally | None:
            checks = self._checks.get((family, key), ())
            if checks not in seen:
                # Without a sentence that was always there, the others may mean something else.
                found = _tally(checks) if checks else None
                seen[checks] = found if found and found.company <= frames else None
            return seen[checks]

        for sentence in outlined.split():
            own = tally(sentence)
            lead = own.lead if own else 0
            if ":" in sentence and abs(lead) < _ENOUGH:
                frame, *values = sentence.split(":")
                alike = tally(frame)
                differs = alike and alike.lead != lead and not lead < 0 < alike.lead
                if alike and differs and _admits(alike, frame, values):
                    lead = alike.lead
            leads[sentence] = lead
        return leads


def _values(outlined: str) -> dict[str, tuple[str, ...]]:
    parts = (sentence.split(":") for sentence in outlined.split())
    return {frame: tuple(values) for frame, *values in parts}


def _admits(tally: _Tally, frame: str, values: list[str]) -> bool:
    """Whether each value was checked in its place, or enough different ones were."""
    places = zip(*(check.values[frame] for check in tally.side), strict=False)
    return all(
        value in seen or len(set(seen)) >= _ENOUGH
        for value, seen in zip(values, places, strict=False)
    )


@lru_cache(maxsize=4096)
def _tally(checks: tuple[_Check, ...]) -> _Tally:
    last = {check.question: check for check in checks}
    latest = [check for check in checks if last[check.question] is check]
    lead = 0
    for check in latest:  # Capped as it goes, so that old verdicts can be outvoted.
        lead = max(-2 * _ENOUGH, min(2 * _ENOUGH, lead + (1 if check.approved else -1)))
    approved = {check.entry for check in latest if check.approved}
    overridden = Counter(check.entry for check in latest if check.entry not in approved)
    if max(overridden.values(), default=0) >= _ENOUGH:
        lead = min(lead, _ENOUGH - 1)
    side = tuple(check for check in checks if check.approved == (lead > 0)) or checks
    return _Tally(lead, side, frozenset(side[0].values).intersection(*(at.values for at in side)))
