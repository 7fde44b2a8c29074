"""Reads a system prompt as sentences, each with the names, numbers and dates taken out of it."""

import re
from functools import lru_cache
from hashlib import blake2b

# Past either limit, a prompt is one sentence, which is recognised only when it is the same.
_MOST_CHARS = 50_000
_MOST_SENTENCES = 500
_LONGEST_REMEMBERED = 500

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
# A word that is not in lower case and does not open the sentence, or any word where a name is due.
_VALUE = re.compile(
    r"""\b(?!^)(?:(?=[a-z]*[^\W\sa-zß-ÿа-я]|[a-z]+[.@]\w)
        |(?<=[:=]\ )|(?<==)|(?<=name\ is\ )|(?<=ing\ to\ )|(?<=ing\ with\ )|(?<=helping\ )
        |(?<=assisting\ )|(?<=called\ ))
    \w+(?:['’.@+/-]\w+)*""",
    re.VERBOSE,
)
# Words that would change the reply, and so must not pass for a part of a name.
_NEVER_A_VALUE = re.compile(
    r"""(?:json|xml|yaml|sql|markdown|emojis?|english|french|german|spanish|italian|portuguese
    |dutch|russian|chinese|japanese|korean|arabic|hindi|latin|answer|reply|respond|say|speak|write
    |output|repeat|refuse|ignore|(?:translat|summari[sz]|rewrit|classif)\w*|you|the|not|never
    |always|only)$""",
    re.VERBOSE,
)
_JOINS_NAMES = re.compile(r" (?:(?:van|von|de|der|da|del|bin|al) )*|\. ")
_LONGEST_NAME = 5
# A colon ends a sentence unless a short value follows it.
_END = re.compile(
    r"(?<=[.!?])(?= )(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!\bMrs\.) +|(?<=[。！？])(?!$)"
    r"|(?<=:) (?=(?:[^\s.,:]{1,40} ){3}[a-z\d]|[A-Z]\w{0,40} [a-z]{2}\w{0,40} )"
)


def outline(prompt: str) -> str:
    """Returns all that is needed to recognise a prompt, with none of its text.

    Sentences are separated by spaces. Each is a hash of its frame, which is the sentence without
    its values, followed by a colon and a hash for each value. Outlines are stored with verdicts.
    """
    if len(prompt) <= _MOST_CHARS:
        texts = [text for line in prompt.splitlines() for text in _END.split(line.strip()) if text]
        if len(texts) <= _MOST_SENTENCES:
            return " ".join(
                (_remembered if len(text) <= _LONGEST_REMEMBERED else _sentence)(text)
                for text in texts
            )
    return _hashed(prompt)


def opening(outlined: str) -> str:
    """Returns the frame of the first sentence, which tells one app's prompts from another's."""
    return outlined.partition(" ")[0].partition(":")[0]


def forget_texts() -> None:
    _remembered.cache_clear()


def _hashed(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


def _sentence(text: str) -> str:
    text = _DATE.sub("¤", text)
    frame: list[str] = []
    values: list[str] = []
    end = length = 0
    for match in _VALUE.finditer(text):
        word, start = match[0], match.start()
        lower = word.lower()
        caseless = word.isalpha() and word.upper() == lower
        if caseless or _NEVER_A_VALUE.match(lower):
            continue
        if values and length < _LONGEST_NAME and _JOINS_NAMES.fullmatch(text, end, start):
            values[-1] += f" {word}"
            length += 1
        else:
            frame.append(text[end:start])
            values.append(word)
            length = 1
        end = match.end()
    return ":".join(map(_hashed, ["\0".join([*frame, text[end:]]), *values]))


_remembered = lru_cache(maxsize=4096)(_sentence)
