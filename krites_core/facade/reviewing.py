"""The methods of `Krites` about verdicts, feedback and the judge's drafts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from krites_core.audiences import labels, may_see
from krites_core.conditions import Audience
from krites_core.curation.logs import LoggedQuestion
from krites_core.errors import ConfigError, KritesError
from krites_core.facade.base import Facade, as_request, count, usable
from krites_core.facade.explanation import Explanation, explain
from krites_core.facade.teaching import Lesson, Teacher
from krites_core.judging.judges import AutoJudge, as_judge
from krites_core.judging.review import Review
from krites_core.lookup.history import Served
from krites_core.request import Request
from krites_core.storage.hit_ids import is_hit_id
from krites_core.storage.layout import VERDICT
from krites_core.storage.records import QueuedCase, draft_mark
from krites_core.text import MAX_QUESTION_CHARS, Tenant, checked_name, flaw, normalise, tenant_name
from krites_core.types import Curated, Page, Verdict, Version

_QUICKLY_LEARNED = 1_000


class Reviewing(Facade):
    def feedback(self, hit_id: str, *, helpful: bool) -> None:
        """Record a thumbs-up or -down on a hit. Raises `ConfigError` if `hit_id` is not a hit's.

        A thumbs-down drops a generated answer. For a curated one it puts the question first in
        line for review, and until then stops a promoted or learned match for that tenant.
        """
        if not isinstance(helpful, bool):
            raise ConfigError(f"helpful is {type(helpful).__name__}; pass True or False")
        self._ready.history.feedback(hit_id, helpful, self._runtime.clock())

    def served(
        self, curated_id: str | None = None, *, offset: int = 0, limit: int = 50
    ) -> Page[Served]:
        """The questions that one entry answered, or that any did, newest first."""
        entry = None if curated_id is None else checked_name(curated_id, "curated id")
        return self._ready.history.page(entry, count(offset, "offset"), count(limit, "limit"))

    def drain(self, timeout: float | None = None, *, wait_for_retries: bool = True) -> bool:
        """Block until this cache's judge has no work left, and return True.

        Returns False at the timeout, and at once if the daily limit is spent, judging is paused, or
        only retries are left and `wait_for_retries` is false. With no judge it returns True.
        """
        runtime = self._runtime
        try:
            worker = self._ready.worker
        except KritesError:
            return runtime.worker is None
        done = worker is None or worker.drain(timeout, wait_for_retries=wait_for_retries)
        with runtime.monitor.surviving("learning"):
            runtime.history.flush()
            runtime.learn()
        return done

    def teach(
        self,
        questions: Iterable[str | LoggedQuestion],
        *,
        max_calls: int | None = None,
        tenant: Tenant = "",
        audience: Audience | None = None,
        judge: object = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Lesson:
        """Learn from past questions, by having the judge decide those that teach most. It blocks.

        max_calls: the budget. It takes the place of the policy's daily limit.
        judge: one to use in place of this cache's.

        Questions that have a verdict are skipped, so teaching again goes on where it stopped.
        """
        runtime = self._ready
        if isinstance(questions, str):
            raise ConfigError("questions is one string; pass a list of them, or read_log(path)")
        chosen = as_judge(judge) or runtime.judge
        if chosen is None or isinstance(chosen, AutoJudge):
            raise ConfigError("teaching needs a judge; pass judge=, such as the app's chat model")
        tenant = checked_name(tenant_name(tenant), "tenant")
        budget = None if max_calls is None else count(max_calls, "max_calls")
        texts = (each.question if isinstance(each, LoggedQuestion) else each for each in questions)
        requests = [
            Request(normalise(text), tenant=tenant, audience=audience, reuse_generated=False)
            for text in texts
            if not _unfit(text)
        ]
        return Teacher(runtime, chosen, budget).teach(requests, progress or (lambda *_: None))

    def drafted_phrasings(self, curated_id: str) -> tuple[str, ...]:
        """What the judge drafted for an entry. Drafts teach, and never match exactly."""
        store = self._ready.store
        entry = store.curated([checked_name(curated_id, "curated id")]).get(curated_id)
        drafted = store.drafts().get(curated_id)
        if not (entry and drafted and drafted.mark == draft_mark(entry)):
            return ()
        return drafted.without((entry.question, *entry.phrasings)).phrasings

    def keep_drafts(
        self, curated_id: str, phrasings: Sequence[str], *, source: str = "", author: str = ""
    ) -> Version:
        """Make drafted phrasings the entry's own."""
        self._check_drafted(curated_id, phrasings)
        signature = checked_name(source, "source"), checked_name(author, "author")
        version = self._ready.catalog.add_phrasings(curated_id, phrasings, *signature)
        self._drop_drafts(curated_id, phrasings)
        return version

    def remove_drafts(self, curated_id: str, phrasings: Sequence[str]) -> None:
        """Drop drafted phrasings, and keep them out of the entry's later drafts."""
        self._check_drafted(curated_id, phrasings)
        self._drop_drafts(curated_id, phrasings)

    def _check_drafted(self, curated_id: str, phrasings: Sequence[str]) -> None:
        if isinstance(phrasings, str):
            raise ConfigError("phrasings is one string; pass a list of them")
        if not set(phrasings) <= set(self.drafted_phrasings(curated_id)):
            raise ConfigError(
                f"a phrasing is not, or is no longer, a draft of entry {curated_id!r}"
            )

    def _drop_drafts(self, curated_id: str, phrasings: Sequence[str]) -> None:
        self._ready.store.change_drafts(curated_id, lambda drafted: drafted.without(phrasings))
        self._runtime.learn()

    def waiting(self, *, offset: int = 0) -> Iterator[Review]:
        """The queue: thumbs-downs, approvals in doubt, the most asked, then the most telling."""
        self._ready.history.flush()
        yield from self._runtime.reviewer.waiting(count(offset, "offset"))

    def verdicts(self, *, offset: int = 0) -> Iterator[Review]:
        """The cases that have a verdict, newest first."""
        yield from self._ready.reviewer.decided(count(offset, "offset"))

    def search_verdicts(self, text: str = "", *, offset: int = 0, limit: int = 50) -> Page[Review]:
        """The decided cases whose question holds each word of `text`, newest first."""
        store, reviewer = self._ready.store, self._runtime.reviewer
        offset, limit = count(offset, "offset"), count(limit, "limit")
        if words := checked_name(text, "search text").casefold().split():
            keys = store.decided_with(words)
            return Page([reviewer.one(key) for key in keys[offset : offset + limit]], len(keys))
        return Page(list(islice(reviewer.decided(offset), limit)), store.backend.count(VERDICT))

    def may_answer(self, case: Review, entry: Curated) -> bool:
        """Whether `decide` would accept this entry: it is live, and for the asker's audience."""
        asker = self._ready.store.snapshot.viewer(
            case.question, labels(case.audience), self._runtime.clock()
        )
        return may_see(entry, asker.for_verdicts())

    def case(self, case_id: str) -> Review:
        """One case, waiting or decided. Raises `ConfigError` if there is none."""
        return self._ready.reviewer.one(case_id)

    def decide(
        self,
        case: str | Review | Request,
        match: str | None,
        *,
        reason: str = "",
        all_tenants: bool = False,
        stands_alone: bool = False,
        by: str = "",
        seen: str | None = None,
    ) -> str:
        """Give a person's verdict, a curated id or None, and return the case's id.

        It stands until a person changes it, whatever the question's capitals, spacing or final
        punctuation. `case` is a `Review`, a case's id, a hit's id, or any request.

        by: the person's name, which is kept with the verdict.
        seen: `Review.seen` of the case as the person saw it; a `Review` brings its own. Raises
            `StaleEditError` if someone else has decided since, or the entry has been edited.
        """
        if isinstance(case, Review):
            seen = seen or case.seen
            case = case.id
        checked_name(by, "reviewer's name")
        since = self._ready.store.generation()
        found, verdict = self._case_to_decide(case, seen), Verdict(match, reason, stands_alone)
        self._runtime.reviewer.decide(
            found, verdict, since, all_tenants=all_tenants, by=by, seen=seen
        )
        self._learn_if_quick()
        return found.asked.key

    def undo(self, case_id: str, *, seen: str | None = None) -> None:
        """Take back a case's last verdict by a person. What was there before it returns."""
        self._ready.reviewer.undo(case_id, seen)
        self._learn_if_quick()

    def explain(
        self,
        question: str | Request,
        *,
        scope: str = "",
        tenant: Tenant = "",
        audience: Audience | None = None,
    ) -> Explanation:
        """What `lookup` would serve, and why. It changes nothing."""
        request = as_request(question, scope, tenant_name(tenant), audience)
        return explain(self._ready, usable(request))

    def _learn_if_quick(self) -> None:
        """Update the learner now, unless the store has thousands of verdicts.

        After an undo the learner reads them all again, which is then left to the background. The
        verdict on the question itself applies at once in either case.
        """
        if not self._runtime.store.verdicts_before(None, 1, _QUICKLY_LEARNED):
            self._runtime.learn()

    def _case_to_decide(self, case: str | Request, seen: str | None = None) -> QueuedCase:
        runtime = self._ready
        if isinstance(case, Request):
            runtime.start_learning()
            facts, outcome = runtime.reader.find(usable(case), runtime.clock())
            if outcome.match and outcome.match.rule == "exact curated question":
                raise ConfigError(
                    "that is a curated entry's own question; edit or retire the entry"
                )
            entry = outcome.match.entry if outcome.match else None
            return runtime.reviewer.case_for(
                runtime.history.with_vector(facts.asked), entry.id if entry else None
            )
        if not is_hit_id(case):
            return runtime.reviewer.load(case, was_seen=bool(seen))
        if (served := runtime.history.find(case)) is None:
            raise ConfigError(
                "that hit is not in the history of served curated answers. If another process has"
                " only just served it, try again in two seconds"
            )
        return runtime.reviewer.case_for(runtime.history.with_vector(served[0]), served[1])


def _unfit(question: object) -> bool:
    """A log may hold empty or huge lines, which no lookup would have used either."""
    if not isinstance(question, str):
        raise ConfigError(f"a question is {type(question).__name__}, not text")
    return flaw(question, MAX_QUESTION_CHARS) is not None
