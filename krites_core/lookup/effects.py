"""What follows from a lookup, as values. The engine carries them out."""

from dataclasses import dataclass

from krites_core.judging.shortlist import in_line
from krites_core.language import leans_on_earlier_turns
from krites_core.lookup.facts import Facts, Match
from krites_core.lookup.objections import may_get_curated
from krites_core.policy import Policy
from krites_core.storage.hit_ids import entry_digest
from krites_core.storage.records import Why
from krites_core.storage.verdicts import approves, in_grey_zone, leads_to, rejects, undecided
from krites_core.text import has_words
from krites_core.types import Curated


@dataclass(frozen=True, slots=True)
class Touch:
    """Count a use of the dynamic entry that was served."""

    key: str


@dataclass(frozen=True, slots=True)
class Promote:
    """Write the pointer again for an approval that has outlived it."""

    entry: Curated


@dataclass(frozen=True, slots=True)
class DropPointer:
    """Remove the question's pointer, which leads nowhere now."""


@dataclass(frozen=True, slots=True)
class Submit:
    """Queue the question for a verdict.

    audits: the curated id that was served, or would have been.
    optional: the learner may skip it, if it would teach nothing.
    """

    why: Why
    audits: str | None = None
    optional: bool = False


@dataclass(frozen=True, slots=True)
class CheckPrompt:
    """Ask the judge whether this entry still answers the question under the system prompt."""

    curated_id: str


Effect = Touch | Promote | DropPointer | Submit | CheckPrompt


def effects_of(
    facts: Facts, policy: Policy, served: Match | None, held: Match | None
) -> list[Effect]:
    """`held` is a curated match that was withheld from the call."""
    effects: list[Effect | None] = [Touch(served.row.asked.key)] if served and served.row else []
    if may_get_curated(facts, policy):
        submit, check, confident = _submit(facts, policy, served, held), None, held or served
        if facts.checks_prompt and confident and confident.entry:
            check = CheckPrompt(confident.entry.id)
            # Until the prompt is known to suit, the two are one case, and only the check teaches.
            if not (facts.suits_prompt or (submit and submit.why == "feedback")):
                submit = None
        effects += [_mend_pointer(facts), submit, check]
    return [effect for effect in effects if effect]


def _mend_pointer(facts: Facts) -> Promote | DropPointer | None:
    pointer, verdict = facts.probe.pointer, facts.probe.verdict
    target = facts.target(pointer)
    if pointer and target and leads_to(pointer, target):
        return None
    entry = facts.target(verdict)
    in_doubt = facts.probe.complaints or (verdict and verdict.disputed)
    if entry and approves(verdict, entry) and not (in_doubt or rejects(facts.verdict, entry)):
        return Promote(entry)
    return DropPointer() if pointer else None


def _submit(
    facts: Facts, policy: Policy, served: Match | None, held: Match | None
) -> Submit | None:
    probe, verdict, question = facts.probe, facts.verdict, facts.asked.question
    entry = served.entry if served else None
    if probe.complaints and not probe.queued:
        known = [entry, *facts.entries.values(), *(near.entry for near in facts.nearest or ())]
        blamed = (each.id for each in known if each and entry_digest(each.id) in probe.complaints)
        return Submit("feedback", next(blamed, None))
    approved = facts.target(verdict)
    if approved and approves(verdict, approved):
        return None
    # With no learner to sample hits, one through another question's pointer is a near miss too.
    borrowed = served is not None and served.rule == "similar promoted question"
    if served and entry and not (borrowed and facts.prediction is None):
        if served.is_approved:  # The entry's answer was edited after the verdict.
            return Submit("near miss") if verdict else None
        if verdict is None and served.rule != "exact curated question":
            return Submit("sample", entry.id, optional=True)
        return None
    if held and held.entry and facts.suits_prompt and not rejects(verdict, held.entry):
        return Submit("near miss", held.entry.id)  # Only a verdict can say that it stands alone.
    later_turn = facts.request.obstacle == "history" and policy.turns == "verified"
    if later_turn and leans_on_earlier_turns(question):
        return None
    # An entry that the judge would not be shown is no reason to ask it again.
    nearest, size = facts.nearest or (), policy.shortlist
    shown = in_line((), nearest, facts.prediction, size)[:size]
    left = [near for near in undecided(nearest, verdict) if near.entry.id in shown]
    if has_words(question) and in_grey_zone(policy, left):
        return Submit("near miss", optional=verdict is None and held is None)
    return None
