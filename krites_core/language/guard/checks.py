"""The guard's two checks, which compare readings of any language."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import Enum
from functools import lru_cache
from itertools import product

from krites_core.language.guard.difference import Contrast, unmatched
from krites_core.language.guard.direction import is_reversed
from krites_core.language.guard.reading import Kind, Reading, Word

_NEGATING_PREFIXES = frozenset({"un", "dis", "de", "non", "in", "im", "ir", "il", "des", "ent"})
_CLOSE_ASKS = ({"when", "duration"}, {"what", "how"})
POINTED_ASKS = frozenset({"why", "when", "where", "who", "amount"})
_CLASHING_MOODS = (
    {"can", "must"}, {"past", "must"}, {"past", "present"}, {"past", "future"},
    {"present", "future"},
)  # fmt: skip
_CLASHING_GRAMMAR = (
    {"can", "must"}, {"and", "or"}, {"my", "your"}, {"do", "did"}, {"need", "have"},
    {"with"}, {"with", "for"}, {"with", "to"}, {"with", "about"}, {"with", "in"}, {"for", "in"},
    {"hello", "thanks"},
)  # fmt: skip
# A rewording is loose when this many of its telling words, and this share of them, are new.
_LOOSE_WORDS = 4
_LOOSE_SHARE = 0.3
_SMALL_EDIT_TOKENS = 3
_ENOUGH_WORDINGS = 5
_USUAL_SHARE, _STEM_CHARS = 0.6, 5


class Reason(Enum):
    NUMBER = "the numbers differ"
    SYMBOL = "a symbol differs"
    NAME = "a name differs"
    NEGATION = "one is negated"
    OPPOSITE = "they use opposite words"
    DIRECTION = "the direction is reversed"
    SWAPPED = "a key word is swapped"
    ADDED = "one has a detail that the other lacks"
    QUESTION = "they ask different kinds of question"
    TASK = "another task is wrapped around the question"
    PASSAGE = "the passage to work on differs"
    MORE = "the message says more than the entry accounts for"
    LENGTH = "they differ over too long a stretch"
    LANGUAGE = "the wording differs, and is not English"


def between(asked: Reading, stored: Reading, approved: Sequence[Reading]) -> Reason | None:
    """Why two similar questions may have different answers."""
    if asked.sets_task != stored.sets_task:
        return Reason.TASK
    change = Contrast(asked, stored)
    if reason := _opposition(change.added, change.dropped):
        return reason
    if len(asked.negated) != len(stored.negated) or _moves_negation(asked, stored):
        return Reason.NEGATION
    if is_reversed(asked, stored):
        return Reason.DIRECTION
    names = {word.key: word.spelling for word in stored.words if word.spelling}
    if any(names.get(at.key, at.spelling) != at.spelling for at in asked.words if at.spelling):
        return Reason.NAME
    if approved:
        _excuse(change, approved)
    return _more_than_rewording(change) or _other_question(change)


def against_entry(asked: Reading, wordings: Sequence[Reading]) -> Reason | None:
    """How a question contradicts what the wordings of an entry, nearest first, agree on."""
    nearest = wordings[0]
    change = Contrast(asked, nearest)
    known = [word for wording in wordings for word in wording.words]
    new = unmatched(asked.words, known)
    lost = unmatched(change.dropped, asked.words)
    # What every wording has is what the entry is about.
    essential = [word for word in lost if not any(unmatched([word], at.words) for at in wordings)]
    close = change.count(Kind.KEY) <= 2

    if _wraps(asked, wordings, new, lost):
        return Reason.TASK
    if reason := _opposition(new, lost if close else essential):
        return reason
    if not nearest.negated and _negates(new, known):
        return Reason.NEGATION
    for kind, reason in ((Kind.NUMBER, Reason.NUMBER), (Kind.NAME, Reason.NAME)):
        # Values that vary among the wordings do not decide the answer.
        changed = _keys(new, kind) and _keys(lost, kind)
        if changed and _keys(known, kind) == _keys(nearest.words, kind):
            return reason
    return _edit_of_nearest(change, wordings, new, essential) if close else None


def another_act(asked: Reading, wordings: Sequence[Reading]) -> Reason | None:
    """Tells "cancel my alarm" and "when is my alarm?" from an entry on setting one.

    Their vectors are near, and nothing else tells them apart if they have no entry of their own.
    """

    def is_order(text: Reading) -> bool:
        return bool(text.words) and text.words[0].at == 0 and not text.asks

    if not asked.understood or len(wordings) < _ENOUGH_WORDINGS:
        return None
    if asked.asks - {"whether"} and not any(wording.asks for wording in wordings):
        return Reason.QUESTION
    if is_order(asked) and 2 * sum(map(is_order, wordings)) > len(wordings):
        known = [word for wording in wordings for word in wording.words]
        return Reason.SWAPPED if unmatched(asked.words[:1], known) else None
    return None


def replaces_usual_words(asked: Reading, wordings: Sequence[Reading]) -> bool:
    """Whether it lacks over a third of the words that most wordings share, and has new ones.

    Without a language's synonyms and opposites, this is what tells "show all alarms" from an entry
    on deleting them. A word's first letters stand for its inflections.
    """
    mine, *theirs = (
        {word.key[:_STEM_CHARS] for word in each.words if Kind.KEY <= word.kind <= Kind.NAME}
        for each in (asked, *wordings)
    )
    counts = Counter(stem for stems in theirs for stem in stems)
    usual = {stem for stem, count in counts.items() if count >= _USUAL_SHARE * len(wordings)}
    return 3 * len(usual - mine) > len(usual) and not mine <= counts.keys()


def edits_common_ground(asked: Reading, wordings: Sequence[Reading]) -> bool:
    """Whether it reorders the nearest wording, or makes a small edit to words that all have."""
    nearest = wordings[0]
    mine, theirs = set(asked.tokens), set(nearest.tokens)
    if mine == theirs:
        return asked.tokens != nearest.tokens
    lost, new = theirs - mine, mine - theirs
    if not lost or max(len(lost), len(new)) > _SMALL_EDIT_TOKENS:
        return False
    if not all(lost.issubset(wording.tokens) for wording in wordings):
        return False
    change = Contrast(asked, nearest)
    return not any(_is_typo(*pair) for pair in product(change.added, change.dropped))


def _edit_of_nearest(
    change: Contrast, wordings: Sequence[Reading], new: list[Word], essential: list[Word]
) -> Reason | None:
    """What a near copy of the nearest wording changes that no other wording accounts for."""
    asked = change.asked
    alike = (wording for wording in wordings if not unmatched(asked.words, wording.words))
    if is_reversed(asked, change.stored) and all(is_reversed(asked, at) for at in alike):
        return Reason.DIRECTION
    other_polarity = all(bool(at.negated) != bool(asked.negated) for at in wordings)
    if other_polarity and not change.count(Kind.VAGUE):
        return Reason.NEGATION
    swaps = change.swaps(Kind.LIGHT if change.is_one_edit else Kind.KEY)
    if len(wordings) > 1:
        swaps += [
            pair for pair in product(new, essential) if min(at.kind for at in pair) >= Kind.KEY
        ]
    if any(word in new and old in essential and not _is_typo(word, old) for word, old in swaps):
        return Reason.SWAPPED
    if change.is_one_edit and any(
        word.kind == Kind.SYMBOL for word in change.added + change.dropped
    ):
        return Reason.SYMBOL
    if change.is_one_edit and not change.dropped and any(at.kind >= Kind.KEY for at in new):
        return Reason.ADDED
    asks = {ask for wording in wordings for ask in wording.asks}
    if asked.asks & POINTED_ASKS and asks.isdisjoint(asked.asks) and not change.count(Kind.LIGHT):
        return _other_question(change)
    return None


def _wraps(asked: Reading, wordings: Sequence[Reading], new: list[Word], lost: list[Word]) -> bool:
    """Whether `asked` names a task, or quotes a wording whole and says more around it."""
    if asked.sets_task:
        return not any(wording.sets_task for wording in wordings)
    return asked.quotes and not lost and any(word.kind >= Kind.KEY for word in new)


def _keys(words: Sequence[Word], kind: Kind) -> set[str]:
    return {word.key for word in words if word.kind == kind}


def _is_typo(one: Word, other: Word) -> bool:
    if max(one.kind, other.kind) > Kind.KEY or one.key[:2] != other.key[:2]:
        return False
    return len(other.key) > 5 and SequenceMatcher(None, one.key, other.key).ratio() >= 0.8


def _opposition(added: Sequence[Word], dropped: Sequence[Word]) -> Reason | None:
    for new, old in product(added, dropped):
        if old.key.removesuffix("e") in _negations(new.key):
            return Reason.NEGATION
        if new.poles and any(a[0] == b[0] and a != b for a in new.poles for b in old.poles):
            return Reason.OPPOSITE
    return None


def _negates(words: Sequence[Word], others: Sequence[Word]) -> bool:
    keys = {other.key.removesuffix("e") for other in others} if words else ()
    return not all(_negations(word.key).isdisjoint(keys) for word in words)


@lru_cache(maxsize=1024)
def _negations(key: str) -> frozenset[str]:
    """The key with each prefix such as "un", or without its own. A final "e" is left off."""
    key = key.removesuffix("e")
    if len(key) <= 2:
        return frozenset()
    bare = [key[len(prefix) :] for prefix in _NEGATING_PREFIXES if key.startswith(prefix)]
    return frozenset([at + key for at in _NEGATING_PREFIXES] + [at for at in bare if len(at) > 2])


def _moves_negation(one: Reading, other: Reading) -> bool:
    """Whether the same words negate another thing: "not safe to swim", "safe not to swim"."""
    moved = one.negated != other.negated and sorted(one.tokens) == sorted(other.tokens)
    return moved and one.asks != {"why"}  # "why isn't it working", "why is it not working"


def _excuse(change: Contrast, approved: Sequence[Reading]) -> None:
    """Forgets plain words that an approved wording also adds, or that two of them do without."""
    known = [word for wording in approved for word in wording.words]
    change.added = [at for at in change.added if at.kind > Kind.KEY or unmatched([at], known)]
    change.dropped = [
        word
        for word in change.dropped
        if word.kind > Kind.KEY or sum(len(unmatched([word], at.words)) for at in approved) < 2
    ]


def _more_than_rewording(change: Contrast) -> Reason | None:
    """Why the words without a counterpart are more than another way of saying the same."""
    kinds = {word.kind for word in change.added + change.dropped}
    for kind in (Kind.NUMBER, Kind.SYMBOL, Kind.NAME):
        if kind in kinds:
            return Reason[kind.name]
    if change.swaps(Kind.KEY) or (change.count(Kind.LIGHT) == 2 and change.swaps(Kind.LIGHT)):
        return Reason.SWAPPED
    if change.is_one_edit and kinds:
        return Reason.SWAPPED if change.added and change.dropped else Reason.ADDED
    if Kind.KEY not in kinds or _is_loose(change):
        return None
    new, old = _keys(change.added, Kind.KEY), _keys(change.dropped, Kind.KEY)
    if new and old:
        return Reason.SWAPPED
    # Key words on one side only may have been put in vaguer terms on the other...
    if _keys(change.dropped if new else change.added, Kind.VAGUE):
        return None
    # ...or left out by someone who retells a long question.
    kept = sum(word.kind >= Kind.KEY for word in change.stored.words) - len(old)
    return None if old and kept >= max(3, len(old) + 1) else Reason.ADDED


def _is_loose(change: Contrast) -> bool:
    """Whether both sides differ in so many words that no one of them made the two look alike."""
    telling = sum(word.kind >= Kind.VAGUE for word in change.asked.words + change.stored.words)
    enough = change.count(Kind.VAGUE) >= max(_LOOSE_WORDS, _LOOSE_SHARE * telling)
    return enough and bool(change.added and change.dropped)


def _other_question(change: Contrast) -> Reason | None:
    one, other = change.asked, change.stored
    if one.asks and other.asks and one.asks.isdisjoint(other.asks):
        # A vague word can carry the question: "what is the source", "where does it come from".
        carried = "what" in one.asks | other.asks and change.count(Kind.VAGUE)
        if not carried and one.asks | other.asks not in _CLOSE_ASKS:
            return Reason.QUESTION
    if not change.count(Kind.LIGHT) and {one.mood, other.mood} in _CLASHING_MOODS:
        return Reason.QUESTION
    return Reason.QUESTION if change.is_one_edit and change.edited in _CLASHING_GRAMMAR else None
