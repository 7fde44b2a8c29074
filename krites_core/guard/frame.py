"""Differences in what is asked, whatever it is asked about."""

from krites_core.guard.morphology import stem
from krites_core.guard.reading import Reading
from krites_core.guard.vocabulary import SEEKING

_SUBJECTS = frozenset({"speaker", "listener", "others"})
_VAGUE = frozenset({"wish", "advise", "whether"})
_DURATION = stem("duration")

# Pairs of ways to ask that want the same answer. "" is a command or a string of keywords, and
# "report" a statement such as "my card was declined". "any" is "is there".
_SAME_ASK = {
    frozenset(pair)
    for pair in (
        ("", "how"), ("", "what"), ("", "wish"), ("", "request"), ("wish", "how"),
        ("wish", "request"), ("report", "why"), ("report", "advise"), ("advise", "how"),
        ("request", "whether"), ("", "advise"), ("", "where"), ("wish", "where"), ("wish", "what"),
        ("", "report"), ("", "why"), ("", "any"), ("any", "whether"), ("any", "request"),
    )
}  # fmt: skip
# "What is the deadline" is "when is the deadline".
_ASKING_NOUNS = {
    stem(noun): {"what", ask}
    for ask, nouns in (
        ("when", "deadline date time"),
        ("where", "address location"),
        ("how", "weather"),
    )
    for noun in nouns.split()
}


def frame_difference(one: Reading, other: Reading) -> str | None:
    if _asks_differ(one, other):
        return "question word"
    if _modals_differ(one, other):
        return "modality"
    if _tenses_differ(one, other):
        return "tense"
    if _persons_differ(one, other):
        return "person"
    if all(_surplus(one.adverbs, other.adverbs)):
        return "quantifier"
    return None


def _surplus(one: list[str], other: list[str]) -> tuple[list[str], list[str]]:
    """What is left of each list after cancelling the items they share."""
    left, right = [], list(other)
    for item in one:
        if item in right:
            right.remove(item)
        else:
            left.append(item)
    return left, right


def _asks_differ(one: Reading, other: Reading) -> bool:
    left, right = _surplus(one.asks, other.asks)
    if not (left or right):
        return False
    if one.asks and other.asks and not (left and right) and _VAGUE.issuperset(left + right):
        return False  # "can you help?" after the same question asks nothing more
    kinds = {_ask(one, left), _ask(other, right)}
    same = len(kinds) < 2 or kinds in _SAME_ASK
    return not (same or _seeks(kinds, one, other) or _noun_asks(kinds, one, other))


def _ask(reading: Reading, own: list[str]) -> str:
    if own == ["whether"] and reading.modals == ["can"] and reading.persons:
        return "request"
    if own == ["whether"] and reading.dummy_subject and not reading.modals:
        return "any"
    if own:
        return " ".join(sorted(set(own) - {"wish"})) or "wish"
    if reading.asks:
        return "wish" if set(reading.asks) == {"wish"} else "less"
    return "report" if reading.tenses or "can" in reading.modals or _is_negated(reading) else ""


def _is_negated(reading: Reading) -> bool:
    return any(word.key == "not" for word in reading.words)


def _seeks(kinds: set[str], one: Reading, other: Reading) -> bool:
    """Whether these are "how do I" and "where can I", or "what is" and "how do I find"."""
    keys = {word.key for reading in (one, other) if reading.persons for word in reading.words}
    if kinds == {"how", "where"} and any(
        "where" in r.asks and r.modals == ["can"] and r.persons for r in (one, other)
    ):
        return True
    if "what" in kinds and any(w.determiner == "indefinite" for w in one.words + other.words):
        return False  # "what is a broker" wants a definition
    embedded = kinds == {"what", "less"}  # "how do I check which version I have"
    return (embedded or kinds <= {"what", "how", "where"}) and not keys.isdisjoint(SEEKING)


def _noun_asks(kinds: set[str], one: Reading, other: Reading) -> bool:
    nouns = (word.key for word in one.words + other.words if not word.role)
    stated = "state" in one.tenses and "state" in other.tenses
    return stated and any(_ASKING_NOUNS.get(noun) == kinds for noun in nouns)


def _is_method(reading: Reading) -> bool:
    return {"how", "where", "wish", "advise"}.issuperset(reading.asks)


def _modals_differ(one: Reading, other: Reading) -> bool:
    left, right = _surplus(one.modals, other.modals)
    if not (left or right):
        return False
    if {"how", "where"} & {*one.asks, *other.asks} and _is_method(one) and _is_method(other):
        return False
    if left and right:
        return {*left, *right} != {"should", "must"} or "whether" in one.asks
    extra, plain = (set(left), other) if left else (set(right), one)
    if "might" in extra or (plain.persons and _is_negated(plain)):
        return True  # "I can't pay" is not "I don't pay"
    if extra == {"can"} and (plain.describes or _is_negated(plain)):
        return False
    if plain.asks in ([], ["wish"]):
        return bool(plain.tenses) and not _is_negated(plain)
    if {"whether", "what", "why"}.isdisjoint(plain.asks) or (
        extra != {"can"} and "what" in plain.asks
    ):
        return not (plain.persons or plain.passive or "state" in plain.tenses)
    # "Do you ship" is "can you ship", but "do dogs swim" is not "can dogs swim".
    return extra != {"can"} or not ("listener" in plain.persons or plain.passive)


def _tenses_differ(one: Reading, other: Reading) -> bool:
    left, right = map(set, _surplus(one.tenses, other.tenses))
    return _is_other_time(one, left, other, right) or _is_other_time(other, right, one, left)


def _is_other_time(reading: Reading, own: set[str], rival: Reading, theirs: set[str]) -> bool:
    if "past" in own and "perfect" not in theirs and not _is_background(reading):
        if "future" not in theirs and _is_complaint(reading) and _is_complaint(rival):
            return False
        # Keywords have no tense, but "cancel my order" is not "I cancelled my order".
        return bool(theirs or rival.modals or rival.asks or reading.persons)
    if "future" in own:
        return "perfect" in theirs or ("state" in theirs and _is_fact(rival))
    if "perfect" in own and "whether" in reading.asks:
        return "present" in theirs or rival.modals != reading.modals
    return False


def _is_background(reading: Reading) -> bool:
    """Whether the past only sets the scene: "I lost my card, how do I replace it"."""
    clauses = {word.clause for word in reading.words}
    now = reading.modals or "present" in reading.tenses or {"wish", "advise"} & set(reading.asks)
    return bool(now and reading.persons) and len(clauses) > 1 and "whether" not in reading.asks


def _is_complaint(reading: Reading) -> bool:
    """A complaint is the same in either tense: "why is (or was) my card declined"."""
    personal = reading.persons or any(word.determiner == "speaker" for word in reading.words)
    signs = (personal, reading.asks or reading.passive, _is_negated(reading))
    return sum(map(bool, signs)) > 1 and {"why", "advise"}.issuperset(reading.asks)


def _is_fact(reading: Reading) -> bool:
    """Whether the answer is about the present: "who is", unlike "when is"."""
    return "when" not in reading.asks and all(word.key != _DURATION for word in reading.words)


def _persons_differ(one: Reading, other: Reading) -> bool:
    if one.undergoes != other.undergoes:
        active = other if one.undergoes else one
        if active.persons[:1] == ["speaker"] or active.asks == ["who"]:
            return True
    left, right = _surplus(one.persons, other.persons)
    if not (left or right):
        return one.persons != other.persons
    # "How do I" and "how do you" both mean anyone.
    anyone = _SUBJECTS.issuperset(left + right) and (is_generic(one) or is_generic(other))
    return bool(left and right) and not anyone


def is_generic(reading: Reading) -> bool:
    """Whether "you" and "your" could mean anyone."""
    return len(set(reading.persons)) < 2 and (
        bool(reading.modals) or ("how" in reading.asks and "state" not in reading.tenses)
    )
