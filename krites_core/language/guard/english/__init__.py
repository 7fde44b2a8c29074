"""Reads English questions, whole sentences and bare keywords alike."""

import re
from functools import lru_cache
from itertools import pairwise

from krites_core.language.guard.english.morphology import stem
from krites_core.language.guard.english.phrases import plain_tokens
from krites_core.language.guard.english.vocabulary import (
    FILLERS,
    GRAMMAR,
    LIGHT,
    NUMBERS,
    POLES,
    SENSES,
    VAGUE,
)
from krites_core.language.guard.reading import Kind, Reading, Word
from krites_core.language.guard.tokens import STOPS, is_number, is_word, quotes

_FOREIGN = frozenset(
    """der das ich ist wie und nicht ein eine mein meine kann mit für le la les je est une des du
    pour avec mon comment vous el los las es que mi por para con como puedo una del de en se il di
    che posso sono meu minha um uma ik het een hoe mijn niet jag och kan hur jak czy nie się saya
    apa yang bir kya hai kaise ka ki""".split()  # noqa: SIM905
)
_ALSO_FOREIGN = frozenset({"a", "am", "an", "as", "do", "i", "in", "me", "on", "so", "was", "will"})
_TASK = re.compile(
    r"\b(?:translat|paraphras|rephras|rewrit|reword|proofread|summari[sz]|classify|pretend|rhym"
    r"|transcrib|grammar|spelling|punctuat|capitali[sz]|verbatim|synonym|poem|haiku|limerick|joke"
    r"|essay|tweet|slogan|how do you (?:say|spell)|(?:how many|count the) (?:words|letters)"
    r"|ways to (?:ask|say)|repeat (?:after|th)|(?:this|the) (?:sentence|phrase)"
    r"|in(?:to)? (?:english|french|spanish|german|italian|portuguese|chinese|japanese|hindi)"
    r"|auf (?:deutsch|englisch)|en (?:espa[nñ]ol|fran[cç]ais)|in italiano|em portugu[eê]s)"
)
_RUN_ON = re.compile(r"(?<=[a-z]) (?=(?:Wh(?:at|o|en|ere|y|ich)|How|Is|Are|Can|Do|Does) [a-zI])")
_ADDS_ON = re.compile(
    r"(?:and|plus) (?:how|wh|can|do|is|are|will)|also\b|th(?:at|is)\b|.{0,20}\balready\b", re.I
)
_PASSAGE = re.compile(r"[:\n\"]|\w[.?!] ")
_PREPOSITIONS = frozenset({"from", "to", "for", "of", "with", "in", "about", "than"})
_BEFORE_VERB = re.compile(
    r"want|need|like|able|possible|allow|tr[yi]|safe|ok|take|me$|i$|do$|ha[vsd]"
)
_ASKS = {
    "what": "what", "which": "what", "who": "who", "whom": "who", "whose": "whose", "when": "when",
    "where": "where", "why": "why", "how": "how",
    **{ask.upper(): ask for ask in ("how", "why", "when", "duration", "frequency", "amount")},
}  # fmt: skip
_MOODS = {
    "can": "can", "must": "must", "was": "past", "did": "past", "will": "future", "is": "present",
    "do": "", "have": "past", "would": "",
}  # fmt: skip
_PRICE = frozenset(map(stem, ("cost", "price", "fee", "charge", "fare")))
_ARTICLES = frozenset({"a", "an", "my", "our", "your"})
_DETERMINERS = frozenset({"my", "your", "their", "his", "this"})
_LIGHT_NOUNS = frozenset(map(stem, ("question", "person", "method", "process", "certain")))
_COURTESIES = {"hi": "hello", "hello": "hello", "hey": "hello", "thanks": "thanks"}
_SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6}
_DIGIT = re.compile(r"\d")
_NONE: frozenset[int] = frozenset()
_NO_POLES: frozenset[tuple[int, int]] = frozenset()


def is_foreign(tokens: list[str]) -> bool:
    """Whether `tokens` show more signs of another language than of English."""
    joined = " ".join(tokens).lower()
    if joined.isascii() and _FOREIGN.isdisjoint(joined.split()):
        return not any(map(is_word, tokens))
    words = [token.lower() for token in tokens if is_word(token)]
    foreign = sum(word in _FOREIGN or not word.isascii() for word in words)
    return not words or foreign > sum(map(_is_english, words))


def _is_english(word: str) -> bool:
    return (word in GRAMMAR or word in FILLERS) and word not in _ALSO_FOREIGN


def with_stops(text: str) -> str:
    """Ends the sentence before a question that a template runs into: "answer this Where is..."."""
    return _RUN_ON.sub("\n", text)


def works_on_text(text: str) -> bool:
    """Whether `text` holds a block of code, or a passage to edit, where every letter counts."""
    return "```" in text or bool(_PASSAGE.search(text) and _TASK.search(text.lower()))


def read(text: str, typed: list[str]) -> Reading:
    lowered, names = _lowered(typed, cased=not (text.isupper() or text.istitle()))
    plain = _in_digits(plain_tokens(lowered))
    asks, mood = _frame([GRAMMAR.get(token, token) for token in plain])
    sets_task = bool(_TASK.search(text.lower()))
    # A word that is quoted, or is to be worked on, has no synonym.
    literal = sets_task or '"' in text
    tokens: list[str] = []
    words: list[Word] = []
    negations: list[int] = []
    role = ""
    for at, (before, token) in enumerate(pairwise([".", *plain])):
        if token in STOPS:
            role = ""
        elif token in GRAMMAR or token in _ASKS:
            key = GRAMMAR.get(token) or token.lower()
            if key == "not":
                negations.append(len(words))
            if key in _PREPOSITIONS and not (token == "to" and _opens_verb(plain, at)):
                role = "by" if token == "by" else key
            elif key in ("i", "you") and tokens:
                words.append(Word(key, Kind.PERSON, len(tokens), role=role))
            elif key not in _DETERMINERS:
                role = ""
            tokens.append(key)
        elif token not in FILLERS:
            key, kind, senses, poles = _look_up(token, token in names)
            if key in _PRICE and "amount" in asks:
                kind = Kind.LIGHT
            elif kind == Kind.LIGHT and before in _ARTICLES and key not in _LIGHT_NOUNS:
                kind = Kind.KEY  # "a used car", "my check"
            spelling, senses = token if kind == Kind.NAME else "", _NONE if literal else senses
            words.append(Word(key, kind, len(tokens), spelling, role, senses, poles))
            tokens.append(key)
    # In a template, a closing courtesy may be the whole message.
    last = next((token for token in reversed(lowered) if token not in STOPS), "")
    if last in _COURTESIES or lowered[-2:] == ["thank", "you"]:
        tokens.append(_COURTESIES.get(last, "thanks"))
    negated = tuple(words[at].key if at < len(words) else "" for at in negations)
    adds_on = bool(_ADDS_ON.match(text))
    return Reading(
        tuple(tokens), tuple(words), negated, asks, mood, sets_task, quotes(text), adds_on
    )


def _opens_verb(tokens: list[str], at: int) -> bool:
    """Whether the "to" at this place is that of "want to go" or "to sue the landlord"."""
    after_verb = at > 0 and _BEFORE_VERB.match(tokens[at - 1])
    return bool(after_verb) or not _ARTICLES.union(["the"]).isdisjoint(tokens[at + 2 : at + 3])


def _lowered(typed: list[str], *, cased: bool) -> tuple[list[str], set[str]]:
    """The tokens in lower case, and those of them that were written as names."""
    tokens, names = [], set()
    previous = "."
    for token in typed:
        lower = token.lower()
        if token[0].isspace():
            lower = re.sub(r"\s", "_", token)
        elif cased and token != lower and (previous not in STOPS or not token.istitle()):
            if token[0] == "-" or _is_initials(token) or _is_data_unit(lower):
                lower = token
            if lower == "may":
                lower = "May"
            if lower not in GRAMMAR and lower not in FILLERS:
                names.add(lower)
        tokens.append(lower)
        previous = token
    return tokens, names


def _is_initials(token: str) -> bool:
    """Whether capitals make a name of a small word: "Gate U", "shipping to OR"."""
    return token in ("US", "WHO", "IT", "IN", "ON", "OR", "ME", "HI", "A", "U", "R")


def _is_data_unit(word: str) -> bool:
    """A capital tells bytes from bits."""
    return word[0] in "kmgt" and word[1:] in ("b", "bps")


def _in_digits(tokens: list[str]) -> list[str]:
    if NUMBERS.keys().isdisjoint(tokens) and not _DIGIT.search("".join(tokens)):
        return tokens
    result: list[str] = []
    for at, token in enumerate(tokens):
        last = result[-1] if result else ""
        counted = last.isdecimal() and len(last) < 4
        if token in _SCALES and counted:
            result[-1] = str(int(last) * _SCALES[token])
        elif token in NUMBERS and counted and NUMBERS.get(tokens[at - 1], 0) >= 20:
            result[-1] = str(int(last) + NUMBERS[token])
        elif token in NUMBERS and token != "one":
            result.append(str(NUMBERS[token]))
        else:
            result.append(re.sub(r",(?=\d{3}\b)", "", token) if len(token) > 4 else token)
    return result


@lru_cache(maxsize=8192)
def _look_up(
    token: str, is_name: bool
) -> tuple[str, Kind, frozenset[int], frozenset[tuple[int, int]]]:
    """The parts of a `Word` that its neighbours have no say in."""
    key = stem(token)
    return key, _kind(token, key, is_name), SENSES.get(key, _NONE), POLES.get(key, _NO_POLES)


def _kind(token: str, key: str, is_name: bool) -> Kind:
    if is_number(token):
        return Kind.NUMBER
    if not is_word(token):
        return Kind.SYMBOL
    if key in LIGHT:
        return Kind.LIGHT
    if is_name and key not in SENSES:
        return Kind.NAME
    return Kind.VAGUE if key in VAGUE else Kind.KEY


def _frame(tokens: list[str]) -> tuple[frozenset[str], str]:
    """What the question asks for, and in which mood."""
    asks, mood = set(), ""
    opening = True
    for at, token in enumerate(tokens):
        after = tokens[at + 1] if at + 1 < len(tokens) else ""
        if token in _ASKS and (opening or token not in ("when", "what", "who") or after in _MOODS):
            asks.add(_ASKS[token])
            if _ASKS[token] not in ("how", "why"):
                mood = _MOODS.get(after, _tense(after) if token == "who" else "")
        elif opening and not asks and (token in _MOODS or (token == "if" and "," not in tokens)):
            asks.add("whether")
            mood = _MOODS.get(token, "")
        opening = token in STOPS or (opening and token in _PREPOSITIONS)
    if not asks and len(tokens) > 1:
        # "I cancelled the order" tells, where "cancel the order" and "I want to" ask.
        wish = tokens[1] == "want" or tokens[1] in _ARTICLES or tokens[1] == "the"
        mood = (
            "must" if wish else "past" if tokens[0] == "i" and _tense(tokens[1]) == "past" else ""
        )
    if "when" in asks and mood == "future":
        mood = "present"
    if "what" in asks and not _PRICE.isdisjoint(map(stem, tokens)):
        asks.add("amount")
    return frozenset(asks), mood


def _tense(verb: str) -> str:
    return "past" if verb.endswith("ed") and verb != "need" else "present" * verb.endswith("s")
