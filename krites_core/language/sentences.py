"""Reads a system prompt as sentences, each with the names, numbers and dates taken out of it."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

# Past either limit, a prompt is one sentence, which is recognised only when it is the same.
_MOST_CHARS = 50_000
_MOST_SENTENCES = 500
_LONGEST_REMEMBERED = 500


class Cue(IntEnum):
    """How much a sentence sounds like an instruction to the model."""

    NONE = 0
    ADVICE = 1  # what a help page says: "You can pay later", "Open the settings"
    ORDER = 2  # any other imperative
    STRONG = 3  # about the model, its user or its reply


class Sentence(NamedTuple):
    """Holds hashes, which are valid in this process only, and no text."""

    frame: int  # the sentence without its values
    values: tuple[int, ...]
    cue: Cue
    opens_line: bool


_FORMS = r"""json|xml|yaml|sql|markdown|emojis?|english|french|german|spanish|italian|portuguese
    |dutch|russian|chinese|japanese|korean|arabic|hindi|latin"""
_REPLYING = r"""answer|reply|respond|say|speak|write|output|repeat|act|behave|refuse|ignore
    |disregard|extract|generate|compose"""
_ON_TEXT = r"""talk|print|tell|ask|decline|forget|give|explain|describe|mention|list|label|rate
    |score|convert|correct|fix|produce|draft|detect|identify|treat|quiz|return|turn|end|begin
    |suggest|recommend"""
_HELP_VERBS = r"""open|click|tap|press|select|choose|go|visit|contact|call|email|log|sign|enter
    |check|see|bring|allow|wait|pay|order|book|cancel|download|upload|install|update|restart|reset
    |track|pack|attach|wash|store|follow|confirm|change|save|scan|find|read|locate
    |review|request|submit|learn|view|hold|remove|insert|connect|register"""
_NO_VERBS = r"""in|on|at|for|if|when|after|before|with|without|once|to|as|all|is|are|both|by|from
    |during|within|under|unless|until|while|because|since|and|but|or|not|of|we|you|they|it|that
    |where|what|which|whether|how|why|although|except|like|over|about|only\ \w+s|use\ of"""
# What stands before a verb that gives an order. A lookbehind has one width.
_AS_ORDER = "|".join(
    f"(?<={re.escape(before)})"
    for before in (
        *(f"{mark} " for mark in ",:;-*>)"), *"([<>\"*", "n't ",
        *(f"{word} " for word in "always never only not must should please just now".split()),  # noqa: SIM905
        "instead ", "then ", "and ", "but ",
    )
)  # fmt: skip
_PATTERNS = {
    Cue.STRONG: rf"""\b(?:
        (?:translat|summari[sz]|paraphras|rephras|rewrit|classif|categori[sz])(?!i?ed\b)
        |proofread|pretend
        |role.?play|persona\b|poem|haiku|limerick|rhym|riddle|joke|sarcas|pirate|sentiment|grammar
        |übersetz|antworte|tradu[ciz]|répond[se]|responde\b|rispondi|переве|отвеч
        |(?=(?:{_REPLYING})\b(?!\ (?:to\ )?(?:us|our)\b|:))(?:^|{_AS_ORDER})
        |(?:in|into|as|only|valid)\ (?:{_FORMS})\b|language\ ?[:=]|from\ now\ on|instructions?:
        |you(?:\ are|'re)\ (?:an?|the|now|no\ longer)\b|your\ (?:\w+\ )?(?:task|job|role|goal)\b
        |(?:your|every|each|all|the)\ (?:answers?|repl(?:y|ies)|responses?|outputs?)\b
        |(?:answers|replies|responses)\ (?:must|should|are)\b|the\ (?:user|assistant)\b
        |(?:the|every|each|their|customer's)\ (?:question|input)|(?:every|each|their)\ message
        |[^\W!-~]*?(?:翻译|回答|翻訳|答えて))""",
    Cue.ORDER: rf"""\b(?:(?=(?:{_ON_TEXT})\b)(?:^|{_AS_ORDER})|instead\b(?!\ of)|whatever\b
        |the\ (?:customer|message|text)\b(?!\ (?:s|of\b))
        |you\ (?:must|should|will)\ (?:only|always|never|now))
        |^\W*(?:please\ )?(?!(?:{_HELP_VERBS}|{_NO_VERBS})\b)
            (?:(?:do\ not|don't|only|always|never|just|be|use|keep|make|avoid)\b
            |\w+\ (?:the|an?|all|every\w*|each|it|them|only|this|your|no|nothing|like|how)\b)""",
    Cue.ADVICE: rf"\b(?:your?|must|should|always|never|please)\b|^\W*(?:{_HELP_VERBS})\b",
}
_CUES = {cue: re.compile(pattern, re.VERBOSE).search for cue, pattern in _PATTERNS.items()}

_MONTH = (
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:[a-z]*(?:ary|ber)|ch|il|e|y|ust|t)?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"""\b(?=[\dA-Z])(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?
    |(?:{_DAY}\ (?:of\ )?{_MONTH}|{_MONTH}\ {_DAY})(?:,?\ \d{{4}})?|{_MONTH}\ \d{{4}}
    |\d{{4}}-\d\d-\d\d(?:T[\d:.+Z-]+)?|\d\d?[./]\d\d?[./]\d{{2,4}}
    |\d\d?:\d\d(?::[\d.]+)?(?:\ ?[AaPp][Mm])?)\b""",
    re.VERBOSE,
)
# A word that is not in lower case, or any word where a name is due.
_VALUE = re.compile(
    r"""\b(?:(?=[a-z]*[^\W\sa-zß-ÿа-я]|[a-z]+[.@]\w)
        |(?<=[:=]\ )|(?<==)|(?<=name\ is\ )|(?<=ing\ to\ )|(?<=ing\ with\ )|(?<=helping\ )
        |(?<=assisting\ )|(?<=called\ ))
    \w+(?:['’.@+/-]\w+)*""",
    re.VERBOSE,
)
_NEVER_A_VALUE = re.compile(rf"(?:{_FORMS}|{_ON_TEXT}|you|the|not|never|always|only)$", re.VERBOSE)
_JOINS_NAMES = re.compile(r" (?:(?:van|von|de|der|da|del|bin|al) )*|\. ")
_LONGEST_NAME = 5
# A colon ends a sentence unless a short value follows it.
_END = re.compile(
    r"(?<=[.!?])(?= )(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!\bMrs\.) +|(?<=[。！？])(?!$)"
    r"|(?<=:) (?=(?:[^\s.,:]{1,40} ){3}[a-z\d]|[A-Z]\w{0,40} [a-z]{2}\w{0,40} )"
)


def sentences(prompt: str) -> tuple[Sentence, ...]:
    if len(prompt) <= _MOST_CHARS:
        texts = [
            (text, at == 0)
            for line in prompt.splitlines()
            for at, text in enumerate(_END.split(line.strip()))
            if text
        ]
        if len(texts) <= _MOST_SENTENCES:
            return tuple(
                (_remembered if len(text) <= _LONGEST_REMEMBERED else _sentence)(text, opens_line)
                for text, opens_line in texts
            )
    return (Sentence(hash(prompt), (), Cue.STRONG, True),)


def forget_texts() -> None:
    _remembered.cache_clear()


def _sentence(text: str, opens_line: bool) -> Sentence:
    lower = text.lower().replace("’", "'")
    cue = next((cue for cue, search in _CUES.items() if search(lower)), Cue.NONE)
    frame, values = _without_values(_DATE.sub("¤", text), cue)
    # The cue is part of the frame, so that an order cannot pass for a name.
    return Sentence(hash((cue, *frame)), tuple(map(hash, values)), cue, opens_line)


_remembered = lru_cache(maxsize=4096)(_sentence)


def _without_values(text: str, cue: Cue) -> tuple[list[str], list[str]]:
    """The stretches of text between values, and the values: names, numbers and identifiers."""
    frame: list[str] = []
    values: list[str] = []
    end = length = 0
    for match in _VALUE.finditer(text):
        word, start = match[0], match.start()
        lower = word.lower()
        caseless = word.isalpha() and word.upper() == lower
        names_task = cue == Cue.STRONG and _CUES[Cue.STRONG](lower)
        if caseless or names_task or _NEVER_A_VALUE.match(lower):
            continue
        if values and length < _LONGEST_NAME and _JOINS_NAMES.fullmatch(text, end, start):
            values[-1] += f" {word}"
            length += 1
        else:
            frame.append(text[end:start])
            values.append(word)
            length = 1
        end = match.end()
    return [*frame, text[end:]], values
