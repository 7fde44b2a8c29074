"""The usual names of columns: patterns for a name in lower case, letters and digits only.

Each list goes from the surest to the least sure, and the first pattern that matches is used.
Where a column limits an answer's reach, every match is used.
"""

from krites_core.curation.files.columns import fold
from krites_core.curation.files.table import HOLD

ACCEPT = "accept"
ADD = "add"
DRAFT = "draft_answer"
REMARK = "krites_remark"
SKIP = "krites_skip"


def _any(words: str) -> str:
    return "|".join(map(fold, words.split()))


_QUESTIONS = "questions?|fragen?|preguntas?|perguntas?|" + _any(
    """cuestión consulta questão dúvida domanda domande vraag vragen soru sorular pytanie otázka
    fråga spørgsmål spørsmål kysymys kérdés întrebare pertanyaan câuhỏi вопрос питання ερώτηση
    سؤال السؤال پرسش שאלה प्रश्न คำถาม 问题 問題 提问 質問 質問内容 질문"""
)
_ANSWERS = "answers?|antwort(en)?|respuestas?|respostas?|reponses?|" + _any(
    """contestación risposta risposte antwoord cevap yanıt odpowiedź odpověď svar vastaus válasz
    răspuns jawaban trảlời câutrảlời ответ відповідь απάντηση جواب الجواب إجابة الإجابة پاسخ תשובה
    उत्तर คำตอบ 答案 回答 解答 回复 回覆 答复 答え 回答内容 답변"""
)
_SOLUTION = _any("solution solución solução soluzione lösung oplossing решение 解决方案")
# With one of these words, a name says something about the text, and does not hold it.
_ABOUT = (
    "(?!.*(type|typ|tipo|categor|kategor|count|num|date|fecha|datum|score|url|link|related"
    "|suggestedq|similar|wrong|old|draft|internal|分类|分類|类型|類型|编号|編號|番号))"
    "(?!(id|no|nr|is|has))(?!.*(ids?|no|nr|by|at|ed)$)"
)
_QUESTION = f"(faq|user|customer)?({_QUESTIONS})(text|1)?"
_ANSWER = rf"(faq|accepted)?({_ANSWERS})(text|\d+)?"
_ASKED = "q|(user)?(query|queries|prompt|input|utterances?)"
_REPLIED = "a|(bot|model)?(responses?|reply|replies|completion|output)"
_TURNS = "messages|conversations?"

BODY = "body|content|(body|content|answer)html|html(body|content)"
"""What help centres call an article's text. It may be HTML."""
FAQ_QUESTION = [
    _QUESTION,
    _ASKED,
    "(article)?title|faq|instruction|text",
    _TURNS,
]
FAQ_ANSWER = [
    _ANSWER,
    "draftanswer",
    _REPLIED,
    f"{_SOLUTION}|body|content",
    BODY,
    "entryanswer",
    _TURNS,
]
# A name of several words, such as "Posible pregunta".
LOOSE_QUESTION = f"{_ABOUT}.{{0,16}}({_QUESTIONS}).{{0,16}}"
LOOSE_ANSWER = f"{_ABOUT}.{{0,16}}({_ANSWERS}|{_SOLUTION}).{{0,16}}"
ID = ["id", "(faq|entry|curated|qna|article)id|qid"]
PHRASING = [
    r"(phrasings?|paraphrases?|(alt|alternat(iv)?e|similar|other)(questions?|phrasings?))\d*"
    r"|(question)?(variant|variation|alternat(iv)?e|utterance)(s|\d+)"
    r"|question([2-9]|[1-9]\d+)|相似问题?|相似問題?"
]
NOT_FOR = [r"notfor\d*"]
KEYS = ["locale", "language", "lang"]

_WHEN = "(at|on|date|day|time)?"
_LIVE = "(valid|effective|active|available|visible|show|display|live|publish|gultig|valido|valable)"
VALID_FROM = [
    f"{_LIVE}(from|since|after|ab|von|desde|du)|(starts?|begins?){_WHEN}|firstday|notbefore"
    "|(effective|golive)(at|on|date)|fromdate|datefrom|embargo(ed)?(until|date)?"
    "|startdatum|fecha(de)?inicio|date(de)?debut"
]
VALID_UNTIL = [
    f"{_LIVE}?(until|till)|{_LIVE}(through|thru|bis|hasta|jusquau)|lastday|notafter|todate"
    f"|(valid|effective|date)to|(ends?|expires?|expiry|expiration|unpublish|sunset){_WHEN}"
    "|(end|ablauf)datum|fecha(de)?(fin|caducidad)|date(de)?fin"
]
STATUS = [
    "(article|publish|publishing|publication|approval|review|workflow)?(status|state)"
    "|visibility|access(level)?|estado|statut|stato|sichtbarkeit|状态|狀態|ステータス"
]
IS_DRAFT = [
    "(is)?(draft|hidden|hide|internal|private|confidential|restricted|archived|deleted|retired"
    "|disabled|inactive|unpublished|unlisted|expired|obsolete|deprecated|outofdate)"
    "|(internal|staff|agents?|admins?|employees?|members?)only|requires?(login|auth)"
]
IS_PUBLISHED = [
    "(is)?(published|publish|active|enabled|visible|public|live|approved|customerfacing)"
]
SEGMENT = ["usersegment(ids?)?"]

CITATION = ("source", "link")
"""Beside both of these, a place says where an answer was collected."""

OTHER_ROLES = {
    "intent": ["intent"],
    # Azure question answering
    "qna": ["qnaid"],
    "context only": ["(context|dialog)?iscontextonly"],
    # What a shape has to say of a record
    "remark": [fold(REMARK)],
    "skip": [fold(SKIP)],
    "hold": [fold(HOLD)],
    # Proposals
    "accept": [ACCEPT],
    "draft": ["draftanswer"],
    "nearest": ["nearestid"],
    "add to": ["addto"],
}

LOG_QUESTION = [
    _QUESTION,
    _ASKED,
    "(request|body|input)?messages|conversations?",
    "text|sentence|(user)?message|instruction",
]
LOG_ANSWER = [_ANSWER, _REPLIED, "(response)?(body)?choices0messagecontent|responsecontent0text"]
LOG_SPEAKER = ["role", "sender", "speaker", "author(role|type)?"]
LOG_CLASS = ["idset", "class", "label", "intent", "category"]
