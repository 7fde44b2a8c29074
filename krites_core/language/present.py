"""Recognises questions whose answers do not keep.

One that names the present, as with "today", is told by its words. One that only asks how things
stand is told mostly by its grammar, and that rule errs on the wide side.
"""

import re
from functools import lru_cache
from itertools import filterfalse

# The question stands at one end of a long text. The passages between say "now" all the time.
_END_CHARS = 500

_SPACED = r"""
    today|todays|tonight|tonite|tomorrow|yesterday|now|nowadays|currently|presently|lately|latest
    |current(?!\ account)|at\ (?:the\ moment|present)|these\ days|so\ far|recent(?:ly)?|upcoming
    |(?:this|next|last|coming)\ (?:morning|afternoon|evening|night|hour|week(?:end)?|month|quarter
        |year|season|spring|summer|autumn|fall|winter|(?:mon|tues|wednes|thurs|fri|satur|sun)day)
    |(?:time|day|date|month|year)(?:\ of\ the\ \w+)?\ (?:is\ it|it\ is)
    |what(?:'?s|\ is)\ the\ (?:time|date)(?=\W*$|\ in\b)|(?:days|long)\ (?:left\ )?(?:until|till)
    |many\ days\ (?:left\ )?to(?=\ \w+(?:\ \w+)?\W*$)|ago|how\ old\ (?:am|is|are)
    |the\ next(?!\ step)|2day|tmrw?|rn|open\ atm
    |weather|forecast|news|raining|snowing|exchange\ rate\ (?:for|of|to|from)
    |(?:share|stock)\ price|(?:are|r)\ (?:you|u)\ still|still\ (?:open|closed|down)
    |(?:is|are|r)\ (?:[\w']+\ ){1,4}(?:open|closed|down|offline)(?=\W*$|\ yet)
    |heute|heutige\w*|jetzt|gerade|morgen|gestern|aktuell\w*|derzeit|momentan|zurzeit|wetter
    |diese[nsm]?\ (?:woche\w*|monat|jahr)|wie\ spät
    |hoy|ahora|mañana|ayer|actualmente|est[ae]\ (?:noche|semana|mes|año)|qué\ hora\ es
    |aujourd'hui|maintenant|demain|actuellement|en\ ce\ moment|ce\ soir|cette\ semaine|météo
    |oggi|adesso|domani|ieri|stasera|attualmente|hoje|agora|amanhã|ontem|atualmente
    |vandaag|vanavond|gisteren|momenteel|i\ ?dag|i\ ?morgon|tänään|dziś|dzisiaj|teraz|jutro|dnes
    |bugün\w*|şimdi|yarın\w*|şu\ an\w*|hari\ ini|sekarang|besok|hôm\ nay|bây\ giờ
    |сегодня\w*|сейчас|завтра|вчера|сьогодні|зараз|σήμερα|τώρα|αύριο|اليوم|الآن|غدا|امروز|היום|עכשיו
"""
_UNSPACED = r"""
    今[天日晚夜朝週周月年はの何]|明[天日]|昨[天日]|本[日周週月]|现在|現在|目前|最新|天[气氣気]
    |오늘|지금|내일|어제|현재|วันนี้|ตอนนี้|พรุ่งนี้|आज|अभी
"""
_PRESENT = re.compile(rf"\b(?:{_SPACED})\b|{_UNSPACED}", re.VERBOSE)

# The start of a question of fact.
_ASKS = r"""(?:^|[.?!,:;\n]\s*|\b(?:and|but|so|know|me|you|see|check|out|please)\ )
    (?:wh(?:at|ere|en|o|ich)(?:'?s|'re)?|how(?:'s|\ \w+\ (?:is|are)|\ (?:is|are|much|many|long))
    |is|are|am|has|have|did|was|were|if|whether|any|do(?=\ (?:i|we|you)\ have)
    |show|check|tell|list|read|find)\b[^.?!\n]{0,80}?"""
_OWN = r"my|our|mine|(?:do|did|have|am)\ i(?!\ (?:need|have\ to))|i\ have|i've"
_MOVING = r"""prices?|costs?|worth|value|rates?|scores?|status|balance|traffic|temperatures?|wait
    |yet|still|left|available|in\ stock|sold\ out|delay(?:s|ed)?|on\ time|busy|working|alerts?"""
_GOING_ON = r"""(?:\b(?:what|who|how|where)(?:'?s|\ is|\ are)|(?:^|[.?!,]\ )(?:is|are))
    \ (?:[\w']+\ ){0,3}?(?!\w*thing\b)\w{2,}ing\b(?=\W*$|\ (?:in|on|at|the|up|to|with|for)\b)"""
_STATE = re.compile(
    rf"""{_ASKS}\b(?:{_OWN}|{_MOVING})\b|{_GOING_ON}|^how\ much\ (?:is|are)\b
    |^(?=.{{0,40}}$).*\b(?:{_MOVING})\b  # A few keywords""",
    re.VERBOSE,
)
# These ask for a method or a reason, which keeps.
_HOW_TO = re.compile(
    r"""\b(?:why|how\ (?:to|(?:do|can|should|would)\ (?:i|we|you))|steps|ways?\ (?:to|i)|procedure
    |what\ (?:(?:do|can|should)\ i\ (?:need\ to\ )?do|happens)|possible|able\ to|allowed)\b""",
    re.VERBOSE,
)


@lru_cache(64)  # One request asks several times.
def is_about_now(question: str) -> bool:
    """Whether the right answer depends on when it is asked, as for "Are you open today?"."""
    return _PRESENT.search(_ends(question)) is not None


def asks_how_things_stand(question: str) -> bool:
    """Whether it asks for the state of the asker's affairs, of what is going on, or of a figure."""
    sentences = re.split(r"(?<=[.?!])\s", _ends(question))
    return _STATE.search(" ".join(filterfalse(_HOW_TO.search, sentences))) is not None


def _ends(question: str) -> str:
    if len(question) > 2 * _END_CHARS:
        question = f"{question[:_END_CHARS]}\n{question[-_END_CHARS:]}"
    return question.lower().replace("’", "'")
