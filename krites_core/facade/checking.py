"""The methods of `Krites` about checks: questions with the answer that each should get.

Krites never learns from a check. So a check that passes shows how a real question would fare.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field

from krites_core.audiences import encode, labels
from krites_core.conditions import Audience
from krites_core.curation import names
from krites_core.curation.fields import parse_audience
from krites_core.curation.files.columns import Column
from krites_core.curation.files.reading import read_rows
from krites_core.errors import ConfigError
from krites_core.facade.base import Facade, usable
from krites_core.facade.explanation import explain
from krites_core.request import Request
from krites_core.runtime import Runtime
from krites_core.storage import codec
from krites_core.storage.contract import Record, RecordKey, lots, walk
from krites_core.storage.records import owner, wordings
from krites_core.storage.rehearsal import rehearsal
from krites_core.text import MAX_QUESTION_CHARS, checked_name, digest, flaw, normalise
from krites_core.types import Curated

MAX_CHECKS = 1_000

_CHECK = "check"
_COLUMNS = [
    Column("question", names.FAQ_QUESTION, required=True),
    Column("expected", ["expected", "expected(id|answer|entry)"], required=True),
    Column("audience", ["audience"]),
    Column("locale", ["locale"]),
]


@dataclass(frozen=True, slots=True)
class Check:
    """A question, and the id of the curated entry that it should get, or None.

    tenant: who wrote the question, so that `forget` can erase it. The check runs with no tenant.
    """

    question: str
    expected: str | None
    _: KW_ONLY
    audience: Audience = field(default_factory=dict, hash=False)
    tenant: str = ""

    @property
    def id(self) -> str:
        return digest(normalise(self.question), encode(labels(self.audience)))

    @property
    def request(self) -> Request:
        return usable(Request(self.question, audience=self.audience, reuse_generated=False))


@dataclass(frozen=True, slots=True)
class CheckResult:
    """`got` is the id of the entry that was served, or None.

    `rule` and `reason` are as in `Explanation`, and are "" if it passed.
    """

    check: Check
    got: str | None
    rule: str = ""
    reason: str = ""

    @property
    def passed(self) -> bool:
        return self.got == self.check.expected


def read_checks(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[Check]:
    """Read the columns `question` and `expected`, and `audience` or `locale` if there is one."""
    checks = []
    for row in read_rows(path, _COLUMNS, encoding=encoding):
        if problem := flaw(question := row.text("question") or "", MAX_QUESTION_CHARS):
            raise row.error(f"the question {problem}")
        try:
            audience = parse_audience(row.text("audience") or "")
        except ConfigError as error:
            raise row.error(str(error)) from None
        audience |= {"locale": locale} if (locale := row.text("locale")) else {}
        expected = (row.text("expected") or "").strip()
        checks.append(Check(question, expected or None, audience=audience))
    if not checks:
        raise ConfigError(f"{path}: it holds no checks")
    return checks


class Checking(Facade):
    def check(self, checks: Iterable[Check] | None = None) -> list[CheckResult]:
        """Run these checks, or else the store's own, with no system prompt. It changes nothing."""
        return _results(self._ready, self.checks() if checks is None else checks)

    def checks(self) -> list[Check]:
        """The checks that the store keeps, newest first."""
        records = walk(self._ready.store.backend, _CHECK, reverse=True)
        return [codec.decode(Check, record.body) for record in records if record.body]

    def keep_checks(self, checks: Iterable[Check]) -> None:
        """Keep checks in the store. Each replaces one with the same question and audience."""
        given = {check.id: check for check in checks if check.request}
        for check in given.values():
            checked_name(check.expected or "", "expected id")
        if len(given.keys() | {check.id for check in self.checks()}) > MAX_CHECKS:
            raise ConfigError(
                f"a store keeps {MAX_CHECKS:,} checks at most; `krites check` runs a longer file"
            )
        records = (
            Record(RecordKey(_CHECK, at), codec.encode(check), check.tenant and owner(check.tenant))
            for at, check in given.items()
        )
        self._ready.store.backend.commit(list(records), journal=False, patient=True)

    def drop_check(self, check_id: str) -> None:
        key = RecordKey(_CHECK, checked_name(check_id, "check id"))
        self._ready.store.backend.commit(delete=[key], journal=False, patient=True)

    def would_break(
        self, entries: Sequence[Curated], retired: Sequence[str] = ()
    ) -> list[CheckResult]:
        """The kept checks that pass now, and would fail after this change. It changes nothing."""
        runtime = self._ready
        if not (checks := self.checks() if entries or retired else []):
            return []
        texts = {key: text for entry in entries for key, text in wordings(entry).items()}
        vectors = runtime.store.wording_vectors(texts)
        for keys in lots(key for key in texts if key not in vectors):
            embedded = zip(keys, runtime.embedding.of_many([texts[at] for at in keys]), strict=True)
            vectors |= {key: vector for key, vector in embedded if vector is not None}
        passing = [each.check for each in self.check(checks) if each.passed]
        changed = rehearsal(runtime.store, entries, vectors, retired)
        parts = runtime.embedding.embedder, None, runtime.policy, runtime.monitor, runtime.clock
        after = Runtime(changed, *parts, runtime.timeout_seconds)
        after.embedding = after.reader.embedding = runtime.embedding
        return [each for each in _results(after, passing) if not each.passed]


def _results(runtime: Runtime, checks: Iterable[Check]) -> list[CheckResult]:
    return [_result(runtime, check, warm=at > 0) for at, check in enumerate(checks)]


def _result(runtime: Runtime, check: Check, *, warm: bool) -> CheckResult:
    """Runs one check. The slower `explain` is used for a failure, and for the first check, which
    has to load the embedder and the learner."""
    if warm:
        match = runtime.reader.find(check.request, runtime.clock())[1].match
        if (match.entry.id if match and match.entry else None) == check.expected:
            return CheckResult(check, check.expected)
    found = explain(runtime, check.request, warm=warm)
    if (got := found.hit.curated_id if found.hit else None) == check.expected:
        return CheckResult(check, got)
    if check.expected and not runtime.store.curated([check.expected]):
        reason = f"There is no entry with the id {check.expected!r}."
        return CheckResult(check, got, "no such entry", reason)
    return CheckResult(check, got, found.rule, found.reason)
