"""Recognises what says nothing, in a message or as a whole turn: greetings, thanks, mentions."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Literal

_LONGEST_COURTESY = 200
_LONGEST_WELCOME = 2000
_MOST_COURTESIES = 6

# Patterns are matched against the output of `_plain`.
_GREETINGS = r"""
    h+i+|he+y+a?|hel+o+|hiya|howdy|yo|ahoy|aloha|greetings|salutations|g'?day|sup|/start
    |(?:good\ )?(?:morning|afternoon|evening)|good\ day|welcome(?:\ back)?|dear
    |hola|buen[oa]s(?:\ (?:dias|tardes|noches))?|buen\ dia|que\ tal|como\ estas?|bienvenid[oa]s?
    |bonjour|bonsoir|salut|coucou|ca\ va|bienvenue|ciao|salve|buongiorno|buonasera|benvenut[oaie]
    |hallo|moin|servus|gruezi|gruss\ gott|guten\ (?:morgen|tag|abend)|wie\ geht'?s|willkommen
    |ola|oi|bom\ dia|boa\ (?:tarde|noite)|tudo\ bem|bem\ vind[oa]|hoi|goede(?:morgen|middag)|welkom
    |hej|hei|moi|czesc|dzien\ dobry|witam|ahoj|dobry\ den|szia|buna(?:\ ziua)?|merhaba|selam
    |halo|hai|selamat\ (?:pagi|siang|sore|malam)|xin\ chao|kumusta|jambo|shalom
    |namaste|namaskar|sala+m|as+alamu?\ ?[ao]laikum
    |привет|привіт|здравствуи(?:те)?|добрыи\ (?:день|вечер)|доброе\ утро|γεια(?:\ σασ|\ σου)?
    |مرحبا|اهلا|السلام\ عليكم|سلام|שלום|नमस्ते|नमस्कार|안녕(?:하세요)?
"""
_THANKS = r"""
    thanks?(?:\ (?:you|u|ya))?|thankyou|thx|thnx|ty|cheers|obliged|appreciated?|grateful|thankful
    |(?:good|great|nice)\ job|(?:big|great)\ help|(?:(?:kind|best|warm)\ )?regards
    |(?:muchas\ )?gracias|merci(?:\ beaucoup)?|danke(?:\ (?:schon|sehr))?|vielen\ dank|bedankt
    |grazie(?:\ mille)?|(?:muito\ )?obrigad[oa]|dank\ (?:je|u)(?:\ wel)?|tack|takk?|kiitos|dziekuje
    |tesekkurler|terima\ kasih|salamat|shukriya|спасибо|дякую|شكرا|תודה|धन्यवाद|감사합니다
"""
_SMALL_TALK = r"""
    how(?:'?s|'?re|'ve|\ is|\ are|\ r|\ have|\ has)\ (?:you|u|ya|things|everything|life|your\ day
        |it\ going)(?:\ been)?(?:\ (?:doing|going|feeling|treating))?
    |how\ (?:do\ you\ do|goes\ it)|what'?s\ up|what\ is\ up|wassup
    |are\ you\ (?:doing\ |feeling\ )?(?:ok|okay|well|alright|there)|any(?:one|body)\ t?here
    |(?:nice|good|glad|pleased)\ to\ (?:see|meet)\ you|hope\ you(?:'re|\ are)\ (?:doing\ )?well
    |i(?:\ have|'ve\ got|\ got)\ a\ (?:quick\ )?question|(?:can|could)\ you\ help|i\ need\ help
"""
# Scripts that put no space between words.
_UNSPACED = r"""
    [你您]好|早上好|谢谢[你您]?|謝謝[你您]?|欢迎|こんにちは|こんばんは|おはよう(?:ございます)?
    |ありがとう(?:ございます|ございました)?|ようこそ|สวัสดี(?:ครับ|ค่ะ)?|ขอบคุณ(?:ครับ|ค่ะ)?
"""
_EMOJI = "[👋🙂😊☺😀😃😄😁🤗🙏👍👌❤♥💙✨🙌🙋]"
_COURTESY = re.compile(
    rf"(?<!\S)(?:{_SMALL_TALK}|{_GREETINGS}|{_THANKS})(?!\S)|{_UNSPACED}|{_EMOJI}", re.VERBOSE
)
# Words that may stand beside a courtesy without adding a fact.
_PADDING = frozenset(
    """a again ai all am and answer answering assistance assistant been bot everyone folks for
    friend good great guys have help helped helpful helping here i i'm im in advance info
    information is it it's kindly know letting lot madam mam many me much my now oh ok okay out
    perfect please question really reply response right say sir so support team that that's the
    there time to today very want wanted just well with you you've your awesome cool fine""".split()  # noqa: SIM905
)
_OFFER = re.compile(r"\b(?:help|assist\w*|ask|questions?|do for you|brings you)\b")
_INTRODUCTION = re.compile(r"\b(?:i'm|i am|name is|this is) (\w+)")
_SEPARATOR = re.compile(
    r"[:;]-?[)d]|[\s.,!?¡¿;:()~*\-–—…。、،؟।\ufe0f\u200d♀♂\U0001f3fb-\U0001f3ff]+"
)
_MENTION = r"(?:<[@!][\w|.^-]{1,80}>|<at\b[^<>]{0,80}>[^<>]{0,80}</at>|(?<!\w)@\w[\w.-]{0,60})"
# At the start of a message, a plain greeting needs no comma after it.
_ADDRESS = re.compile(
    rf"""(?:{_MENTION}|(?:h+i+|he+y+|hel+o+)(?:\ there)?(?=\s)
    |good\ (?:morning|afternoon|evening)(?=\ (?:how|wh\w+|can|do|is|are|i)\b))[\s,:;!.-]*""",
    re.IGNORECASE | re.VERBOSE,
)
_LAST_MENTION = re.compile(rf"(?:[\s,]|(?=<)){_MENTION}[\s.!]*$")
_ANY_MENTION = re.compile(_MENTION)
_CLAUSE_END = re.compile(r"[,.!?;](?=\s|$)\s*|[\n，。！？、]\s*")
_ACCENT = re.compile("[\u0300-\u036f\u064b-\u0655]")


def is_opening(turns: Sequence[tuple[Literal["user", "assistant"], str]]) -> bool:
    """Whether these earlier turns are only a welcome, greetings or thanks, and replies to them.

    An assistant's turn before the user's first must read as a welcome, since it may instead be
    what is left of a longer conversation that the app has trimmed.
    """
    names: set[str] = set()
    greeted = False
    for role, text in turns:
        if role == "user":
            if len(text) > _LONGEST_COURTESY or not _is_courtesy(_plain(text), names):
                return False
            greeted = True
            continue
        plain = _plain(text[:_LONGEST_WELCOME])
        if plain and not (greeted or _COURTESY.search(plain) or _OFFER.search(plain)):
            return False
        names.update(_INTRODUCTION.findall(plain))
    return True


@lru_cache(64)  # One request asks several times.
def without_courtesies(message: str) -> str:
    """The message without the greetings, thanks and chat mentions at either end.

    A message that is nothing else stays whole.
    """
    rest = message
    for _ in range(_MOST_COURTESIES):
        shorter = _without_last(_without_first(rest)).strip()
        if shorter == rest or not shorter:
            break
        rest = shorter
    return message if rest != message and _says_nothing(rest) else rest


def _without_first(text: str) -> str:
    ends = (end.end() for end in _CLAUSE_END.finditer(text, 0, _LONGEST_COURTESY))
    if said := [*takewhile(lambda end: end < len(text) and _says_nothing(text[:end]), ends)]:
        return text[said[-1] :]
    address = _ADDRESS.match(text)
    return text[address.end() :] if address else text


def _without_last(text: str) -> str:
    start = max(len(text) - _LONGEST_COURTESY, 0)
    ends = [end.end() for end in _CLAUSE_END.finditer(text, start) if end.end() < len(text)]
    for end in ends[-2:]:  # "Thanks, team" is two clauses.
        if _says_nothing(text[end:]):
            return text[:end].rstrip(" ,;，、")
    mention = _LAST_MENTION.search(text, start) if "@" in text or "<" in text else None
    return text[: mention.start()] if mention else text


def _says_nothing(clause: str) -> bool:
    return len(clause) <= _LONGEST_COURTESY and _is_courtesy(_plain(clause), set())


def _is_courtesy(plain: str, names: set[str]) -> bool:
    # Most clauses fail at their first word, which spares a search through the rest.
    first = plain.partition(" ")[0]
    if (
        first.isascii()
        and first
        and not (first in _PADDING or first in names or _COURTESY.match(plain))
    ):
        return False
    rest, courtesies = _COURTESY.subn(" ", plain)
    return (courtesies > 0 or not plain) and all(
        word in _PADDING or word in names for word in rest.split()
    )


def _plain(text: str) -> str:
    """Lower case, without accents, punctuation or mentions."""
    text = _ANY_MENTION.sub(" ", text) if "@" in text or "<" in text else text
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold().replace("’", "'")))
    return _SEPARATOR.sub(" ", unicodedata.normalize("NFC", bare)).strip()
