"""A shallow parse of an English question: what it asks, and the role of each content word."""

from dataclasses import dataclass, field

from krites_core.guard import grammar
from krites_core.guard.grammar import ARTICLES, AUXILIARIES, BE, FUNCTION_WORDS, PERSONS
from krites_core.guard.idioms import Item, plain_words
from krites_core.guard.morphology import is_past, stem
from krites_core.guard.tokens import Token

_BREAK = (".", "", ".")
_ALWAYS_FINITE = BE | {"did", "will"}
_NEEDS = frozenset(map(stem, ("need", "require", "necessary")))
_MEANS = ("does", "mean")


@dataclass(slots=True, eq=False)
class Word:
    text: str
    spelling: str
    key: str
    role: str  # from the preposition before it; see grammar.ROLES
    determiner: str
    phrase: int  # equal for words with no function word between them
    clause: int
    after_and: bool


@dataclass(slots=True)
class Reading:
    """Features are lists, so that what a template adds to both questions can be cancelled."""

    words: list[Word] = field(default_factory=list)
    asks: list[str] = field(default_factory=list)
    modals: list[str] = field(default_factory=list)
    tenses: list[str] = field(default_factory=list)
    persons: list[str] = field(default_factory=list)
    adverbs: list[str] = field(default_factory=list)
    passive: list[str] = field(default_factory=list)  # the keys of passive verbs
    undergoes: bool = False  # a person is the subject of a passive: "I get paid"
    fronted: bool = False  # an object stands first: "which bus do I take"
    not_first: bool = False  # "not" stands before the subject: "why isn't the bread rising"
    dummy_subject: bool = False  # "is it safe to ...", "is there ..."

    @property
    def describes(self) -> bool:
        """Whether all it asks is what something is."""
        return self.asks == ["what"] and self.tenses == ["state"]


def read(tokens: list[Token]) -> Reading:
    return _Reader(plain_words(tokens)).run()


class _Reader:
    def __init__(self, items: list[Item]) -> None:
        self.items = [_BREAK, *items, _BREAK]
        self.reading = Reading()
        self.role = self.determiner = ""
        self.phrase = self.clause = 0
        self.after_and = False
        self.open_clause()

    def open_clause(self) -> None:
        self.clause += 1
        self.start = len(self.reading.words)
        self.role = ""
        self.opening = True
        self.finite = self.awaits_participle = self.using = False
        self.personal = self.has_pronoun = False

    def run(self) -> Reading:
        items = self.items
        for before, (text, spelling, key), after in zip(items, items[1:], items[2:], strict=False):
            if text == "'s":
                self.possessive()
            elif text in ("WISH", "ADVISE"):
                self.reading.asks.append(text.lower())
            elif spelling or text not in FUNCTION_WORDS or _is_mentioned(before, text, after):
                self.content(text, spelling, key)
            else:
                self.phrase += 1
                self.function_word(before[0], text, after[0])
        return self.reading

    def possessive(self) -> None:
        for word in self.reading.words:
            if word.phrase == self.phrase:
                word.role = "owner"
        self.phrase += 1

    def content(self, text: str, spelling: str, key: str) -> None:
        reading = self.reading
        if not spelling and is_past(text) and not self.is_modifier():
            if self.awaits_participle:
                reading.passive.append(key)
                reading.undergoes |= self.personal and len(reading.words) == self.start
                self.awaits_participle = False
            elif not self.finite:
                reading.tenses.append("past")
                self.finite = True
        if key == "not" and self.finite and not self.has_pronoun:
            reading.not_first |= len(reading.words) == self.start
        self.role = grammar.GOVERNORS.get(text, self.role)
        if key in _NEEDS:
            reading.modals.append("must")
        if key == "get":
            self.awaits_participle = True
            self.start += len(reading.words) == self.start
        reading.words.append(
            Word(
                text, spelling, key, self.role, self.determiner, self.phrase, self.clause,
                self.after_and,
            )
        )  # fmt: skip
        self.opening = self.after_and = False
        if text in ("use", "using") and not self.determiner:
            self.role, self.using = "means", True
            self.phrase += 1

    def is_modifier(self) -> bool:
        """Whether the next word directly follows a determiner, as in "a deleted file"."""
        words = self.reading.words
        return bool(self.determiner) and not (words and words[-1].phrase == self.phrase)

    def function_word(self, before: str, text: str, after: str) -> None:
        self.determiner = grammar.DETERMINERS.get(text, "")
        if text in grammar.CLAUSE_BREAKS:
            role = self.role
            self.open_clause()
            if text == "and":
                self.role, self.after_and = role, True
        elif text in grammar.QUESTION_WORDS:
            self.question_word(text, after)
        elif text in AUXILIARIES:
            self.auxiliary(text, after)
        elif text == "whether" and self.opening:
            self.reading.asks.append(text)
            self.opening = False
        elif text in grammar.CONDITIONS:
            self.condition()
        elif text in grammar.ROLES:
            infinitive = text == "to" and (self.using or before in grammar.BEFORE_INFINITIVE)
            infinitive |= text == "from" and after.endswith("ing") and self.hinders()
            self.role, self.using = "" if infinitive else grammar.ROLES[text], False
        elif text in PERSONS:
            self.pronoun(before, text)
        elif text in ("it", "there"):
            self.reading.dummy_subject |= before in BE or after in BE
            self.opening, self.has_pronoun = False, True
        elif text == "that" and len(self.reading.words) > self.start:
            self.clause += 1
        elif text in grammar.ADVERBS:
            self.reading.adverbs.append(grammar.ADVERBS[text])
        elif text in BE:
            self.awaits_participle = True

    def hinders(self) -> bool:
        """Whether this is "stop it from barking", where "from" names no source."""
        return any(word.key in ("stop", "prevent", "keep") for word in self.reading.words)

    def pronoun(self, before: str, text: str) -> None:
        role = grammar.ROLES.get(before, "")
        if role in ("source", "agent", "means", "topic"):
            self.reading.persons.append(f"{role} {PERSONS[text]}")
        elif text in grammar.OBJECT_PRONOUNS:
            self.reading.persons.append(f"object {PERSONS[text]}")
        else:
            self.reading.persons.append(PERSONS[text])
            self.personal = self.has_pronoun = True
            self.start = len(self.reading.words)
        self.opening = False

    def condition(self) -> None:
        self.open_clause()
        self.role, self.opening = "condition", False

    def question_word(self, text: str, after: str) -> None:
        inside = len(self.reading.words) > self.start or self.finite
        inside |= text == "when" and (",", "", ",") in self.items and after in PERSONS
        if text == "when" and after not in AUXILIARIES and after != "to" and inside:
            self.condition()
        else:
            self.reading.asks.append(grammar.QUESTION_WORDS[text])
            self.role, self.opening = "", False
            self.clause += inside
            self.personal |= text == "who"

    def auxiliary(self, text: str, after: str) -> None:
        reading = self.reading
        if text in ("have", "has") and not self.opening and after in grammar.DETERMINERS:
            text = "do"  # owning something, and not the perfect tense
        elif text == "have" and reading.modals and (after == "been" or is_past(after)):
            reading.tenses.append("past")
        if self.opening and after != "not" and not (self.clause > 1 and is_past(after)):
            reading.asks.append("whether")
        if reading.asks == ["what"] and reading.words and not self.finite:
            reading.fronted = after != "not"
        if text == "must":
            self.content("need", "", "need")  # so that "have to", "must" and "need" all agree
        elif text in grammar.MODALS:
            reading.modals.append(grammar.MODALS[text])
        elif text in grammar.TENSES and (not self.finite or text in _ALWAYS_FINITE):
            reading.tenses.append(grammar.TENSES[text])
        self.awaits_participle |= text in BE
        self.finite = True
        self.opening = False
        if self.role != "condition":
            self.role = ""


def _is_mentioned(before: Item, text: str, after: Item) -> bool:
    """Whether a function word serves as a noun: "a for loop", "in may", "7 am", "a + b"."""
    if text in (".", ","):
        return False
    if text == "this" and (after[0] in grammar.TIME_WORDS or after[0] in grammar.UNITS):
        return True
    if before[0] in ARTICLES or "vs" in (before[0], after[0]) or (before[0], after[0]) == _MEANS:
        return text not in ("it", "this", "that") and (text == "a" or text not in ARTICLES)
    if text in ("a", "i"):
        beside_symbol = any(
            side[1] and not any(map(str.isalnum, side[1])) for side in (before, after)
        )
        return beside_symbol or (text == "a" and after[0] in FUNCTION_WORDS)
    if text in ("from", "for", "about"):
        return after[0] in (".", ",", "where")  # stranded: "where is it from"
    if text == "just":
        return after[0] in grammar.ROLES or after[0] in grammar.DETERMINERS  # it means "only"
    if text == "may":
        return after[0] not in PERSONS
    return text == "am" and before[0][0].isdigit()
