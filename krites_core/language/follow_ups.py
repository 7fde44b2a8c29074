"""Recognises English questions that point back at something said earlier."""

import re
from collections.abc import Iterable
from functools import lru_cache

_LONGEST, _ENDING = 2000, 200
_QUESTION = re.compile(r"[^.!?\n。！？؟]*(?:\?(?!\w)|[？؟])")
_OFFER = re.compile(r"\b(?:help|assist|anything else|questions?\b|do for you)", re.I)
_ASKS = re.compile(
    r"[?？؟]|(?:^|[.,!] )(?:how|wh(?:at|en|ere|ich|o|y)|can|could|does|is|are|do (?:i|you))\b", re.I
)
_CONTINUES = re.compile(
    r"^(?:(?:ok|okay|oh|so|and|but|thanks|great) )*(?:(?:what|how) about|what if|and|or|same)\b"
    r"|^(?:yes|yeah|yep|no|nope) ,"
    r"|\byou (?:just )?(?:said|mentioned|suggested|told me|mean)\b"
    r"|\b(?:the (?:former|latter|above|same)|(?:that|this|which|other|first|second|last) ones?)\b"
    r"|\b(?:instead|as well|too|then|else)$"
)
# A question that ends on one of these may have broken off. "What is the fee for?" has not, but
# "What is the nutritional info for?" has, and only a verdict can tell them apart.
_NEEDS_MORE = frozenset(
    """a about against am an and are at because between but by can could did does for from has if in
    into is my of on or over should than that the to under was were will with would
    your""".split()  # noqa: SIM905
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


def leans_on_earlier_turns(question: str, wordings: Iterable[str] = ()) -> bool:
    """Whether `question` looks like a follow-up, such as "how much is it?" or "and for two?".

    `wordings` are known ways to ask much the same, which show what the question leaves out.
    This is a veto, not a proof: False does not show that the question stands alone.
    """
    text = _spaced(question)
    if _SUBJECTLESS.issuperset(text.split()) or _CONTINUES.search(text):
        return True
    if _breaks_off(text, wordings):
        return True
    text = _EMPTY_IT.sub("", text)
    pointer = _POINTS_BACK.search(text)
    return pointer is not None and not _names_a_thing(text[: pointer.start()])


@lru_cache(64)  # One request asks several times.
def answers_a_question(message: str, last_reply: str) -> bool:
    """Whether the reply ended by asking for something, and the message asks nothing in return.

    "My card is broken" names its own subject, and yet may only say why a payment is disputed.
    """
    asked = _QUESTION.findall(last_reply[-_ENDING:])
    return not (all(map(_OFFER.search, asked)) or _ASKS.search(message[:_LONGEST]))


def _spaced(text: str) -> str:
    spaced = re.sub(r"[,.;:?!]+", " , ", text[:_LONGEST].lower().replace("’", "'"))
    return " ".join(spaced.split()).strip(" ,")


def _breaks_off(text: str, wordings: Iterable[str]) -> bool:
    """As "how do I activate" does, when others asked to "activate my card"."""
    last = text.rpartition(" ")[2]
    objects = [f" {last} {word} " for word in ("a", "an", "my", "our", "the", "your")]
    known = " , ".join(map(_spaced, wordings))
    return last in _NEEDS_MORE or any(phrase in f" {known}" for phrase in objects)


def _names_a_thing(before: str) -> bool:
    """In "the price of it", the thing that is named is not what "it" stands for."""
    return bool(_NAMES_A_THING.search(before)) and not before.endswith(
        (" of ", " for ", " on ", " with ", " to ", " in ", " at ", " from ")
    )
