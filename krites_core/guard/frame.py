"""Differences in what is asked, whatever it is asked about."""

from krites_core.guard.reading import Reading

# Pairs of ways to ask that want the same answer. "" is a command or a string of keywords, and
# "report" a statement such as "my card was declined".
_SAME_ASK = {
    frozenset(pair)
    for pair in (
        ("", "how"), ("", "what"), ("", "wish"), ("", "request"), ("", "report"), ("wish", "how"),
        ("wish", "request"), ("report", "why"), ("report", "advise"), ("advise", "how"),
        ("request", "whether"), ("", "advise"),
    )
}  # fmt: skip


def frame_difference(one: Reading, other: Reading) -> str | None:
    asks = _surplus(one.asks, other.asks)
    if any(asks):
        kinds = {_ask(one, asks[0], other), _ask(other, asks[1], one)}
        if len(kinds) > 1 and kinds not in _SAME_ASK:
            return "question word"
    if _modals_differ(one, other):
        return "modality"
    if _tenses_differ(one, other):
        return "tense"
    if _persons_differ(one, other):
        return "person"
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


def _ask(reading: Reading, own: list[str], other: Reading) -> str:
    if own == ["whether"] and reading.modals == ["can"] and reading.persons:
        return "request"
    if own:
        return " ".join(sorted(set(own) - {"wish"})) or "wish"
    if reading.asks:
        # The other question asks all that this one does, and more.
        return "" if set(other.asks) - set(reading.asks) <= {"wish", "advise"} else "less"
    states = reading.tenses or any(word.key == "not" for word in reading.words)
    return "report" if states else ""


def _is_method(reading: Reading) -> bool:
    return reading.asks in ([], ["how"], ["wish"], ["advise"], ["wish", "how"])


def _modals_differ(one: Reading, other: Reading) -> bool:
    left, right = _surplus(one.modals, other.modals)
    if not (left or right):
        return False
    if "how" in one.asks + other.asks and _is_method(one) and _is_method(other):
        return False
    if left and right:
        return {*left, *right} != {"should", "must"} or "whether" in one.asks
    if "whether" in one.asks and "whether" in other.asks:
        # "Do you ship" is "can you ship", but "do dogs swim" is not "can dogs swim".
        plain = other if left else one
        return set(left + right) != {"can"} or not ("listener" in plain.persons or plain.passive)
    return "might" in left + right


def _tenses_differ(one: Reading, other: Reading) -> bool:
    left, right = map(set, _surplus(one.tenses, other.tenses))
    for own, theirs, reading, rival in ((left, right, one, other), (right, left, other, one)):
        if "past" in own and "perfect" not in theirs:
            # A complaint is the same in either tense: "why is/was my card declined".
            complaint = set(one.asks + other.asks) <= {"why", "advise"} and "wish" not in rival.asks
            if "future" in theirs or (theirs and not (complaint and _is_personal(reading))):
                return True
            if not theirs and (rival.modals or "wish" in rival.asks):
                return True
        if "future" in own and ("perfect" in theirs or ("state" in theirs and _is_fact(rival))):
            return True
        if "perfect" in own and "whether" in reading.asks and rival.modals != reading.modals:
            return True
    return False


def _is_personal(reading: Reading) -> bool:
    return "speaker" in reading.persons or any(w.determiner == "speaker" for w in reading.words)


def _is_fact(reading: Reading) -> bool:
    """Whether the answer is about the present: "who is", unlike "when is"."""
    return "when" not in reading.asks and all(word.key != "durat" for word in reading.words)


def _persons_differ(one: Reading, other: Reading) -> bool:
    if one.undergoes != other.undergoes:
        active = other if one.undergoes else one
        if active.persons[:1] == ["speaker"]:
            return True
    left, right = _surplus(one.persons, other.persons)
    if not (left or right):
        return one.persons != other.persons
    # "How do I" and "how do you" both mean anyone.
    return bool(left and right) and not (is_generic(one) or is_generic(other))


def is_generic(reading: Reading) -> bool:
    """Whether "you" and "your" could mean anyone."""
    return len(set(reading.persons)) < 2 and (
        bool(reading.modals) or ("how" in reading.asks and "state" not in reading.tenses)
    )
