"""Recognises questions about the present moment, whose answers do not keep."""

import re
from functools import lru_cache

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


@lru_cache(64)  # One request asks several times.
def is_about_now(question: str) -> bool:
    """Whether the right answer depends on when it is asked, as for "Are you open today?"."""
    if len(question) > 2 * _END_CHARS:
        question = f"{question[:_END_CHARS]}\n{question[-_END_CHARS:]}"
    return _PRESENT.search(question.lower().replace("’", "'")) is not None
