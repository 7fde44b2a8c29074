"""Why a match must not be served: it may be wrong, or it does not suit the call."""

from typing import Literal

from krites_core.language import leans_on_earlier_turns
from krites_core.language.guard import doubt, doubt_learned
from krites_core.lookup.facts import Facts, Match
from krites_core.policy import Policy
from krites_core.request import Obstacle
from krites_core.storage.hit_ids import entry_digest
from krites_core.storage.records import PERSON, StoredVerdict
from krites_core.storage.verdicts import rejects
from krites_core.types import Curated

Withheld = Obstacle | Literal["system prompt"]


def objection(match: Match, facts: Facts, policy: Policy) -> str | None:
    """Why the match may be the wrong answer, in plain words, or None."""
    if match.rule == "exact generated question":
        return None
    if match.rule == "exact curated question":
        return "a person rejected it" if _taken_back(match.entry, facts.verdict) else None
    if match.entry and (said := _said_against(match, match.entry, facts, policy)):
        return said
    if match.is_approved:
        return None
    if policy.guard:
        question, (wording, *others) = facts.asked.question, match.wordings
        if match.origin == "learned":
            difference = doubt_learned(question, match.wordings)
        else:
            difference = doubt(question, wording, others)
        if difference:
            return f"the guard doubts it: {difference}"
    if match.entry and facts.prediction and facts.prediction.opposes(match.entry.id):
        return "verdicts on similar questions are against it"
    return None


def _taken_back(entry: Curated | None, verdict: StoredVerdict | None) -> bool:
    """Whether a person has turned down this entry after it was served.

    Any other rejection may be older than the wording, which an owner then added on purpose.
    """
    if entry is None or verdict is None or verdict.judge != PERSON:
        return False
    return verdict.audits == entry.id and verdict.match != entry.id


def _said_against(match: Match, entry: Curated, facts: Facts, policy: Policy) -> str | None:
    """What a customer, a person or the judge has said against this answer to this question."""
    complaints = facts.probe.complaints
    if complaints and match.origin != "curated" and entry_digest(entry.id) in complaints:
        return "it got a thumbs-down, and waits for review"
    verdict = facts.verdict
    if verdict is None:
        return None
    by_person = verdict.judge == PERSON
    # The paper's policy, which has no guard, trusts the threshold over the judge.
    if not (policy.guard or by_person or facts.probe.by_person or match.is_approved):
        return None
    if rejects(verdict, entry):
        return "a verdict rejects it"
    if verdict.disputed:
        return "the judge's approval is in doubt, and waits for review"
    if by_person and verdict.match not in (None, entry.id):
        return "a person chose another entry"
    return None


def may_get_curated(facts: Facts, policy: Policy) -> bool:
    """False for a call that no verdict could make a curated answer suit."""
    obstacle = facts.request.obstacle
    return obstacle is None or (obstacle == "history" and policy.turns != "first")


def withheld(match: Match, facts: Facts, policy: Policy) -> Withheld | None:
    """What about the call keeps this curated answer from it, or None."""
    if match.entry is None:
        return None
    if not may_get_curated(facts, policy):
        return facts.request.obstacle
    # Pointers are kept apart by system prompt, so each was approved under this one.
    if not facts.suits_prompt and match.origin != "promoted":
        return "system prompt"
    if facts.request.obstacle == "history" and policy.turns == "verified":
        return None if _stands_alone(match, match.entry, facts) else "history"
    return None


def _stands_alone(match: Match, entry: Curated, facts: Facts) -> bool:
    if verdict := facts.verdict:
        return verdict.stands_alone and verdict.match == entry.id
    guess = facts.prediction
    if guess is None or not guess.stands_alone:
        return False
    return not leans_on_earlier_turns(facts.asked.question, guess.wordings or match.wordings)
