"""The notices shown after a change. Each asks the cache who now gets the answer."""

import time
from collections.abc import Sequence
from dataclasses import replace

from krites_core import Curated, Explanation, Krites, Request
from krites_core.conditions import Audience
from krites_core.reporting.figures import counted
from krites_core.request import split_instructions
from krites_core.web import words


def vetted(
    krites: Krites,
    question: str,
    tenant: str = "",
    audience: Audience | None = None,
    instructions: str = "",
) -> Explanation:
    """Which vetted answer a question gets, or why none. The model's answers do not count."""
    prompt, tools = split_instructions(instructions)
    request = Request(question, "", tenant, audience=audience, system_prompt=prompt, tools=tools)
    return krites.explain(replace(request, reuse_generated=False))


def why_not(krites: Krites, found: Explanation, entry: Curated) -> str:
    """Why a question did not get this entry, or "" if it did."""
    if found.hit and found.hit.curated_id == entry.id:
        return ""
    if held := _held_back(entry):
        return held
    if found.hit:
        other = krites.versions(found.hit.curated_id or "")[0].entry
        return f"The answer to {words.quoted(other.question)} is served instead."
    return words.reason(found)


def who_gets(krites: Krites, entry: Curated) -> str:
    """Who gets an entry for its own question, or why nobody does."""
    if why := why_not(krites, vetted(krites, entry.question, "", entry.audience), entry):
        return f"Nobody gets it now. {why}"
    until = f", until {words.day(entry.valid_until)}" if entry.valid_until else ""
    return f"It now goes to {words.people(entry.audience)}{until}."


def who_gets_it_for(
    krites: Krites, entry: Curated, asked: Sequence[tuple[str, str, Audience]]
) -> tuple[str, Explanation | None]:
    """A sentence on whether these questions get an entry, and why the first that fails does not.

    Each item of `asked` is a question, its tenant and its audience.
    """
    explained = [vetted(krites, *each) for each in asked]
    left = [(why, found) for found in explained if (why := why_not(krites, found, entry))]
    if not left:
        which = "That question now gets" if len(asked) == 1 else "Those questions now get"
        return f"{which} this answer, for {words.people(entry.audience)}.", None
    which = "that question" if len(asked) == 1 else counted(len(left), "question")
    return f"It is not served for {which}. {left[0][0]}", left[0][1]


def _held_back(entry: Curated) -> str:
    now = time.time()
    if entry.draft:
        return "It is a draft: untick Draft to publish it."
    if entry.valid_from and now < entry.starts_at:
        return f"Its first day is {words.day(entry.valid_from)}."
    if entry.valid_until and now >= entry.ends_at:
        return f"Its last day was {words.day(entry.valid_until)}."
    return ""
