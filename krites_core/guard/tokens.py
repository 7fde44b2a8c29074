"""Splitting text into words, numbers, names and symbols."""

import re

from krites_core.guard.grammar import (
    AUXILIARIES,
    CONTRACTIONS,
    CURRENCIES,
    NUMBERS,
    QUESTION_WORDS,
    SCALES,
)

# A token's lower-case text, and its spelling if it is a name, a quotation, code or a symbol.
# English rules leave a token with a spelling alone: "US" is not a pronoun, nor "Will" a verb.
Token = tuple[str, str]

_CHUNK = re.compile(r"""(?<!\S)(?:"([^"]+)"|`([^`]+)`|'(\S[^']*)')(?!\w)|(\S+)""")
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_WORD = re.compile(r"[^\W\d_]+(?:[-'][^\W\d_]+)*'?").fullmatch
_QUANTITY = re.compile(
    r"#?([$€£¥₹]?)(-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:[.:]\d+)?)(?:st|nd|rd|th|-?([a-zA-Z]{1,9}|[%$€]))?"
).fullmatch
_ARITHMETIC = re.compile(r"[\d.()+*/^=<>-]+").fullmatch
_OPERAND = re.compile(r"[\d.]+|.")
_TAKES_IS = frozenset({*QUESTION_WORDS, "it", "that", "there", "here", "he", "she"})
_NEGATED = {"ca": "can", "wo": "will", "sha": "shall"}


def tokenize(text: str) -> list[Token]:
    """Closing punctuation becomes "." or ","; every other symbol is kept as typed."""
    tokens: list[Token] = []
    # Capitals mark names only where some words go without.
    cased = not (text.isupper() or text.istitle())
    opening = True
    for *quotations, chunk in _CHUNK.findall(text):
        if not chunk:
            tokens += [(word.lower(), word) for word in "".join(quotations).split()]
            continue
        core = chunk.rstrip(".,;:?!")
        closing = chunk[len(core) :]
        if not core or (core[-1].isdigit() and closing[:1] == "!"):
            core, closing = _bare_mark(core, closing, text)
        if core.isalpha():
            tokens.append(_word(core, cased, opening))
        elif core:
            tokens += _compound(core, cased, opening)
        opening = bool(closing)
        if closing:
            tokens.append(("," if closing == "," else ".", ""))
    tokens += [(f"indent {len(indent)}", indent) for indent in _INDENT.findall(text)]
    return tokens


def _bare_mark(core: str, closing: str, text: str) -> tuple[str, str]:
    """A factorial, or a mark that stands alone inside the text, is a symbol."""
    if core:
        return core + "!", closing[1:]
    ends_text = text.endswith(closing) and text.count(closing) == 1
    return ("", closing) if ends_text or closing == "," else (closing, "")


def _word(word: str, cased: bool, opening: bool) -> Token:
    lower = word.lower()
    plain = word == lower or word == "I" or not cased or (opening and word.istitle())
    return lower, "" if plain else word


def _compound(core: str, cased: bool, opening: bool) -> list[Token]:
    if _WORD(core):
        tokens = []
        for part in core.split("-"):
            tokens += _contracted(part, cased, opening)
        return tokens
    if quantity := _QUANTITY(core):
        currency, number, unit = quantity.groups()
        ordinal = unit is None and core[-1].isalpha()
        tokens = [(number.replace(",", "") + "th" * ordinal, "")]
        return tokens + [
            _word(CURRENCIES.get(mark, mark), cased, False) for mark in (unit, currency) if mark
        ]
    if _ARITHMETIC(core):
        return [(part, "" if part[0].isdigit() else part) for part in _OPERAND.findall(core)]
    return [(CURRENCIES[core], "") if core in CURRENCIES else (core.lower(), core)]


def _contracted(word: str, cased: bool, opening: bool) -> list[Token]:
    lower = word.lower()
    for ending, meaning in CONTRACTIONS.items():
        if lower.endswith(ending) and lower != ending:
            base = lower.removesuffix(ending)
            base = _NEGATED.get(base, base)
            if meaning != "not" or base in AUXILIARIES:
                return [(base, ""), (meaning, "")]
    if lower.endswith(("'s", "'")):
        base = word[: word.rindex("'")]
        return [_word(base, cased, opening), ("is" if base.lower() in _TAKES_IS else "'s", "")]
    return [_word(word, cased, opening)]


def in_digits(tokens: list[Token]) -> list[Token]:
    """Rewrite numbers in words, such as "twenty five" and "two hundred"."""
    result: list[Token] = []
    tens = False
    for token in tokens:
        text = token[0]
        if text in NUMBERS:
            value = NUMBERS[text]
            if tens and 0 < value < 10:
                value += int(result.pop()[0])
            tens = value >= 20 and value % 10 == 0
            result.append((str(value), ""))
            continue
        tens = False
        if text in SCALES and result and (count := result[-1][0]).isdecimal() and len(count) < 4:
            result[-1] = (str(int(count) * SCALES[text]), "")
        else:
            result.append(token)
    return result
