"""Splits text of any language into tokens, and sets aside what two texts share."""

import re
from collections.abc import Sequence
from itertools import pairwise
from unicodedata import normalize

# The longest text that is read, in characters. Over a longer stretch, comparing words means little.
LONGEST = 1000
_MARGIN = 100

COURTESY_EMOJI = "👋🙂😊☺😀😃😄😁🤗🙏👍👌❤♥💙✨🙌🙋"
_DECORATION = re.compile(rf"[{COURTESY_EMOJI}\ufe0f\U0001f3fb-\U0001f3ff]|(?<!\S)[:;]-?\)")
_ASCII_MARKS = str.maketrans(
    "‘’“”「」？؟！，、،。।۔；؛：（）–—", '\'\'""""??!,,,...;;:()--', "¿¡\r"
)
_DIGIT = re.compile(r"(?![0-9])\d")
# Scripts with no spaces are read a sign at a time: Han, hiragana, Thai, Lao, Myanmar and Khmer.
# Katakana spells whole names and loanwords.
_SYLLABIC = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = rf"\u3041-\u30ff\u3400-\u9fff{_SYLLABIC}"
_NUMERALS = "〇零一二两兩三四五六七八九十百千万萬亿億"
# Not \w, which leaves out the vowel signs of Indic scripts.
_LETTER = rf"[^\s\d!-@\[-`{{-¿×÷\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff{_UNSPACED}]"
_TOKEN = re.compile(
    rf"""(?<![\w)])-?\d+(?:[.,:]\d+)*!?|\d+(?:[.,:]\d+)*  # a number
    |(?!一[下些起样樣直定般共])[{_NUMERALS}]+|[\u30a1-\u30fa\u30fc]+
    |ไม่|ない|ません|[\u0e40-\u0e44]?[{_UNSPACED}][\u0e30-\u0e3a\u0e47-\u0e4e]*
    |[A-Za-z]+(?:_\w+)+|&&                                # code
    |(?<!\S)--?[A-Za-z]+                                  # a command's option
    |{_LETTER}+(?:'{_LETTER}+)?
    |(?<=the)\ [?!]|\n[ \t]+                            # "the ? operator", and indentation
    |(?!(?<=[^\W\d])[-/]\w|(?<=\w)[-/][^\W\d]|(?<=[^\W\d]{{2}}\ )-\ |\#\d)[^\s"'`()]""",
    re.VERBOSE,
)
_WORD = re.compile(rf"{_LETTER}|[{_UNSPACED}]")
# Spaces that open a line stay with it, since code depends on its indentation.
_SENTENCE_END = re.compile(r"(?<=\w[.?!:]) +|\n")
_QUOTING = re.compile(r'[^\W\d] ?[:：]|["“«]')
_CLAUSE_END = re.compile(
    rf"""[?!\n。？！；，؟،؛۔।॥።။។]|(?<=[{_SYLLABIC}])\s(?=[{_SYLLABIC}])
    |\s[-–—]\s|(?<=[a-z]{{2}})\.(?=(?-i:[A-Z]))
    |(?<!\bmr)(?<!\bdr)(?<!\b[a-z])\.(?=\s|$)|[;,](?=\s)
    |\s(?=(?:and|but|also|plus|or)\s(?:how|what|when|where|why|who|which|can|do|does|is|are|i)\b)
    |\s(?=(?:i|i've|i\ have)\ (?:already|tried\ th(?:at|is))\b|do\ it\ for\ me\b
        |(?:that|this)\ did(?:n't|nt|\ not)\ (?:work|help))""",
    re.IGNORECASE | re.VERBOSE,
)
_UNIT = re.compile(r"(?<=\d) ?(?![AaPp][Mm]\b)([A-Za-z]{1,3})\b|\b([a-zM][A-Z][a-z]?)\b")
STOPS = frozenset(".,;:?!…")


def tokenize(text: str) -> list[str]:
    """Words, numbers, stops and symbols as typed, without courtesy emoji."""
    return _TOKEN.findall(_plain(text))


def _plain(text: str) -> str:
    if text.isascii() and ")" not in text and "\r" not in text:
        return text
    text = _DIGIT.sub(lambda digit: str(int(digit[0])), normalize("NFC", text))
    return _undecorated(text.translate(_ASCII_MARKS))


def _undecorated(text: str) -> str:
    """Without courtesy emoji, unless they are all there is."""
    plain = _DECORATION.sub(" ", text)
    return plain if plain.strip() else text


def is_word(token: str) -> bool:
    return _WORD.match(token) is not None


def is_number(token: str) -> bool:
    return token.lstrip("-")[:1].isdigit() or not token.strip(_NUMERALS)


def quotes(text: str) -> bool:
    return _QUOTING.search(text) is not None


def clauses(text: str) -> list[str]:
    """The sentences and clauses that hold a word or a number."""
    return [part.strip() for part in _CLAUSE_END.split(text) if any(map(str.isalnum, part))]


def capitalised(text: str) -> list[str]:
    """In lower case, the words that have a capital although they do not open a sentence."""
    inner = (word for last, word in pairwise(tokenize(text)) if last not in ".?!")
    return [word.lower() for word in inner if word.istitle() and word.isalpha() and word != "I"]


def units_differ(one: str, other: str) -> bool:
    """Whether both have a unit that differs only in its capitals, as "mW" and "MW" do."""
    if not (mine := {a or b for a, b in _UNIT.findall(one)}):
        return False
    theirs = {a or b for a, b in _UNIT.findall(other)}
    return bool({*map(str.lower, mine - theirs)} & {*map(str.lower, theirs - mine)})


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
