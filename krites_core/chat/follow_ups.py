"""Recognises English questions that point back at something said earlier."""

import re

_LONGEST = 2000
_CONTINUES = re.compile(
    r"^(?:(?:ok|okay|oh|so|and|but|thanks|great) )*(?:(?:what|how) about|what if|and|or|same)\b"
    r"|^(?:yes|yeah|yep|no|nope) ,"
    r"|\byou (?:just )?(?:said|mentioned|suggested|told me|mean)\b"
    r"|\b(?:the (?:former|latter|above|same)|(?:that|this|which|other|first|second|last) ones?)\b"
    r"|\b(?:instead|as well|too|then|else)$"
    r"|^(?!wh).* (?:to|for|from|of|with|at|by)$"  # breaks off, unlike "what is the fee for"
)
# An "it" that stands for nothing: "is it possible to", "how long does it take to".
_EMPTY_IT = re.compile(
    r"\bit(?: is|'s)? (?:possible|ok|okay|true|safe|necessary|normal|free|takes?|costs?)"
    r"(?: \w+){0,3} (?:to|that|if|for)\b"
    r"|\b(?:time|day|date|year) (?:is it|it is)\b|\bit (?:going to )?(?:rain|snow)"
)
_POINTS_BACK = re.compile(
    r"\b(?:it|its|they|them|their|he|she|him|her|those|these)\b"
    r"|\bthat\b(?! (?:i|you|we|my|the|a|an)\b)"
    r"|\bthis(?= ,|$| (?:is|be|work|cost|take|mean|one)\b)"
    r"|(?<!is )(?<!are )\bthere$|\b(?:get|buy|order|have|need|want|another) one$"
)
# A thing named in the question itself, to which a later "it" can refer.
_NAMES_A_THING = re.compile(r"\b(?:my|our|your|an?|the|this) (?!,)\w")
# Words that ask about something without saying what.
_SUBJECTLESS = frozenset(
    """, a about again an and any are available be can cheaper come cost costs could details did do
    does explain exactly fee fees for free get how i is long many me more much need not of ok okay
    options please price prices really should size so take tell the there to was what what's whats
    when where which who why will work would yes no you""".split()  # noqa: SIM905
)


def leans_on_earlier_turns(question: str) -> bool:
    """Whether `question` looks like a follow-up, such as "how much is it?" or "and for two?".

    This is a veto, not a proof: False does not show that the question stands alone.
    """
    spaced = re.sub(r"[,.;:?!]+", " , ", question[:_LONGEST].lower().replace("’", "'"))
    text = " ".join(spaced.split()).strip(" ,")
    if _SUBJECTLESS.issuperset(text.split()) or _CONTINUES.search(text):
        return True
    text = _EMPTY_IT.sub("", text)
    pointer = _POINTS_BACK.search(text)
    return pointer is not None and not _names_a_thing(text[: pointer.start()])


def _names_a_thing(before: str) -> bool:
    """In "the price of it", the thing that is named is not what "it" stands for."""
    return bool(_NAMES_A_THING.search(before)) and not before.endswith(
        (" of ", " for ", " on ", " with ", " to ", " in ", " at ", " from ")
    )
