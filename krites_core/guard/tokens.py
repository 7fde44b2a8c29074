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
_INDENT = re.compile(r"\n([ \t]+)")
_WORD = re.compile(r"[^\W\d_]+(?:[-'][^\W\d_]+)*'?").fullmatch
_QUANTITY = re.compile(
    r"#?([$€£¥₹]?)(-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:[.:]\d+)?)"
    r"(?:st|nd|rd|th|-?([a-zA-Z]{1,9}|[%$€]))?"
).fullmatch
_ARITHMETIC = re.compile(r"[\d.()+*/^=<>-]+").fullmatch
_OPERAND = re.compile(r"[\d.]+|.")
_TAKES_IS = frozenset({*QUESTION_WORDS, "it", "that", "there", "here", "he", "she"})
# Capitalised, these open a question even where a template puts no stop before it.
_OPENERS = frozenset({*QUESTION_WORDS, *AUXILIARIES, "i"}) - {"will", "may"}
_DASHES = ("-", "–", "—")
_NEGATED = {"ca": "can", "wo": "will", "sha": "shall"}


def tokenize(text: str) -> list[Token]:
    """Closing punctuation becomes "." or ","; every other symbol is kept as typed."""
    tokens: list[Token] = []
    # Capitals mark names only where some words go without.
    cased = not (text.isupper() or text.istitle())
    opening = True
    chunks = _CHUNK.findall(text)
    for count, (double, backticks, single, chunk) in enumerate(chunks, 1):
        if chunk.isalpha():
            tokens.append((chunk, "") if chunk.islower() else _word(chunk, cased, opening))
            opening = False
            continue
        if not chunk:
            tokens += [(word.lower(), word) for word in (double + backticks + single).split()]
            continue
        core = chunk.rstrip(".,;:?!")
        closing = chunk[len(core) :]
        if not core and closing != "," and count < len(chunks):
            core, closing = closing, ""  # a mark on its own: "the ? operator"
        elif closing[:1] == "!" and core[-1:].isdigit():
            core, closing = core + "!", closing[1:]
        elif core in _DASHES and tokens and tokens[-1][0].isalpha() and len(tokens[-1][0]) > 1:
            core, closing = "", ","
        if core.isalpha():
            tokens.append(_word(core, cased, opening))
        elif core:
            tokens += _compound(core, cased, opening)
        opening = bool(closing)
        if closing:
            tokens.append(("," if closing == "," else ".", ""))
    return tokens + [(f"indent {len(indent)}", indent) for indent in _INDENT.findall(text)]


def _word(word: str, cased: bool, opening: bool) -> Token:
    lower = word.lower()
    opens = (opening or lower in _OPENERS) and word.istitle()
    plain = word == lower or opens or not cased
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
            if meaning == "would" and base in ("why", "how", "where", "when"):
                return [(base, ""), ("did", "")]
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
