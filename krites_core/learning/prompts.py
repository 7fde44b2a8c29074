"""Works out from verdicts which system prompts curated answers suit."""

import random
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from krites_core.language.passages import Passages
from krites_core.language.sentences import Cue, Sentence, forget_texts, sentences
from krites_core.language.template import Fit, Sample, Template
from krites_core.policy import Policy
from krites_core.storage.records import StoredVerdict
from krites_core.text import plain_form

_AUDIT_RATE = 0.1
_RETRY_RATE = 0.02
_SAMPLES_PER_FAMILY = 64
_MOST_FAMILIES = 5_000
_MOST_SENTENCES = 200_000
# After this many verdicts with no request between them, as at a start, rebuilding waits for one.
_IDLE_VERDICTS = 16


class Standing(NamedTuple):
    """What is known of one system prompt.

    suits: curated answers suit it for all its questions, so it can be treated as no prompt.
    check: a confident curated match under it should go to the judge, with the prompt.
    """

    suits: bool
    check: bool


class _Family:
    """The latest verdicts on prompts that open with the same instructions.

    A new verdict makes a new family, so a request never sees one half updated.
    """

    def __init__(self, samples: tuple[Sample, ...], idle: int) -> None:
        self.samples = samples
        self.idle = idle
        self.size = sum(len(sample.sentences) for sample in samples)
        self._template = Template(samples) if idle < _IDLE_VERDICTS else None

    def template(self) -> Template:
        self.idle = 0
        self._template = self._template or Template(self.samples)
        return self._template


class Prompts:
    """Learns from one thread, and answers `standing` from any. Only verdicts can suit a prompt."""

    def __init__(self, policy: Policy) -> None:
        self._shared = policy.share_verdicts
        self._families: OrderedDict[tuple[str, int], _Family] = OrderedDict()
        self._sentences = 0
        self._passages = Passages()
        self._random = random.Random(0)

    def standing(self, tenant: str, prompt: str) -> Standing:
        """Does no I/O and waits for nothing."""
        read = sentences(prompt) if self._families else ()
        key = self._key(tenant, read)
        if (family := self._families.get(key)) is None:
            return Standing(suits=False, check=True)
        self._passages.meet(key, read)
        template = family.template()
        if (fit := template.fit(read, partial(self._passages.habit, key))) is not Fit.NO:
            check = fit is Fit.ON_TRIAL or self._random.random() < _AUDIT_RATE
            return Standing(suits=True, check=check)
        check = not template.refuses(read) or self._random.random() < _RETRY_RATE
        return Standing(suits=False, check=check)

    def may_come_to_suit(self, tenant: str, prompt: str) -> bool:
        """Whether verdicts favour prompts that open like this one, and do not refuse it."""
        read = sentences(prompt) if self._families else ()
        family = self._families.get(self._key(tenant, read))
        return bool(
            family and family.template().leans_in_favour and not family.template().refuses(read)
        )

    def learn(self, verdict: StoredVerdict) -> None:
        """Takes a verdict in the order stored.

        Only a check of a confident match counts. Any other rejection may be about the question,
        and to count approvals without rejections would add up a judge's errors.
        """
        asked = verdict.asked
        if not asked.instructions or verdict.audits is None or verdict.disputed:
            return
        if verdict.match not in (None, verdict.audits):
            return
        read = sentences(asked.instructions)
        question = hash(plain_form(asked.question))
        sample = Sample(read, question, verdict.audits, approved=verdict.match is not None)
        key = self._key(asked.tenant, read)
        if sample.approved:
            self._passages.approve(key, read)
        old = self._families.get(key) or _Family((), _IDLE_VERDICTS)
        kept = [at for at in old.samples if (at.question, at.sentences) != (question, read)]
        self._families[key] = family = _Family((*kept, sample)[-_SAMPLES_PER_FAMILY:], old.idle + 1)
        self._families.move_to_end(key)
        self._sentences += family.size - old.size
        while len(self._families) > _MOST_FAMILIES or self._sentences > _MOST_SENTENCES:
            self._sentences -= self._families.popitem(last=False)[1].size

    def start_over(self) -> None:
        """Forgets everything, as when verdicts were removed and the rest will be given again."""
        self._families = OrderedDict()
        self._sentences = 0
        self._passages = Passages()
        forget_texts()

    def _key(self, tenant: str, read: Sequence[Sentence]) -> tuple[str, int]:
        opening = tuple(sentence.frame for sentence in read[:3] if sentence.cue == Cue.STRONG)
        return "" if self._shared else tenant, hash(opening)
