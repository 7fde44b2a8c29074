"""Splits text of any language into tokens, and sets aside what two texts share."""

import re
from collections.abc import Sequence
from unicodedata import normalize

# The longest text that is read, in characters. Over a longer stretch, comparing words means little.
LONGEST = 1000
_MARGIN = 100

COURTESY_EMOJI = "👋🙂😊☺😀😃😄😁🤗🙏👍👌❤♥💙✨🙌🙋"
_DECORATION = re.compile(rf"[{COURTESY_EMOJI}\ufe0f\U0001f3fb-\U0001f3ff]|(?<!\S)[:;]-?\)")
_ASCII_MARKS = str.maketrans("‘’“”？！，。：–—", "''\"\"?!,.:--", "¿¡\r")
# Not \w, which leaves out the vowel signs of Indic scripts.
_LETTER = r"[^\s\d!-@\[-`{-¿×÷\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff]"
_TOKEN = re.compile(
    rf"""(?<![\w)])-?\d+(?:[.,:]\d+)*!?|\d+(?:[.,:]\d+)*  # a number
    |[A-Za-z]+(?:_\w+)+|&&                                # code
    |(?<!\S)--?[A-Za-z]+                                  # a command's option
    |{_LETTER}+(?:'{_LETTER}+)?
    |(?<=the)\ [?!]|\n[ \t]+                            # "the ? operator", and indentation
    |(?!(?<=[^\W\d])[-/]\w|(?<=\w)[-/][^\W\d]|(?<=[^\W\d]{{2}}\ )-\ |\#\d)[^\s"'`()]""",
    re.VERBOSE,
)
_WORD = re.compile(_LETTER)
# Spaces that open a line stay with it, since code depends on its indentation.
_SENTENCE_END = re.compile(r"(?<=\w[.?!:]) +|\n")
_QUOTING = re.compile(r'[^\W\d] ?[:：]|["“«]')
STOPS = frozenset(".,;:?!…")


def tokenize(text: str) -> list[str]:
    """Words, numbers, stops and symbols as typed, without courtesy emoji."""
    return _TOKEN.findall(_plain(text))


def _plain(text: str) -> str:
    if text.isascii() and ")" not in text and "\r" not in text:
        return text
    return _undecorated(normalize("NFC", text).translate(_ASCII_MARKS))


def _undecorated(text: str) -> str:
    """Without courtesy emoji, unless they are all there is."""
    plain = _DECORATION.sub(" ", text)
    return plain if plain.strip() else text


def is_word(token: str) -> bool:
    return _WORD.match(token) is not None


def is_number(token: str) -> bool:
    return token.lstrip("-")[:1].isdigit()


def quotes(text: str) -> bool:
    return _QUOTING.search(text) is not None


def is_same_text(one: str, other: str) -> bool:
    """Whether only stops, courtesy emoji and the case of plain words differ."""
    left, right = (
        [_caseless(token) for token in tokenize(text) if token not in STOPS]
        for text in (one, other)
    )
    return left == right


def _caseless(token: str) -> str:
    return token if len(token) == 2 and token.isupper() else token.lower()  # "US", "MB"


def differing_parts(one: str, other: str) -> tuple[str, str]:
    """Both texts without the template that they share, so that it cannot outweigh the rest."""
    left, right = (_SENTENCE_END.split(_undecorated(text).strip()) for text in (one, other))
    start, end = shared_ends(left, right, keep=1)
    one, other = (_as_lines(side[start : len(side) - end]) for side in (left, right))
    if max(len(one), len(other)) > LONGEST:
        start, end = (max(count - _MARGIN, 0) for count in shared_ends(one, other))
        one, other = (side[start : len(side) - end] for side in (one, other))
    return one, other


def _as_lines(sentences: list[str]) -> str:
    """Indentation is read only after a line break. Without any, the text's own reading serves."""
    text = "\n".join(sentences)
    return f"\n{text}" if text.startswith((" ", "\t")) else text


def shared_ends(one: Sequence[str], other: Sequence[str], keep: int = 0) -> tuple[int, int]:
    """How many items open both sequences and how many close both, leaving `keep` in each."""
    limit = min(len(one), len(other)) - keep
    start = end = 0
    while start < limit and one[start] == other[start]:
        start += 1
    while start + end < limit and one[-1 - end] == other[-1 - end]:
        end += 1
    return start, end
