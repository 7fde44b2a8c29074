"""The usual names of columns: patterns for a name in lower case, letters and digits only.

Each list goes from the surest to the least sure, and the first pattern that matches is used.
"""

ACCEPT = "accept"
DRAFT = "draft_answer"

_QUESTION = "(faq|user|customer)?questions?(text|1)?|frage|pregunta|pergunta|domanda|vraag|soru"
_ANSWER = (
    r"(faq|accepted)?answers?(text|\d+)?"
    "|antwort|respuesta|resposta|reponses?|risposta|antwoord|cevap"
)
_ASKED = "q|(user)?(query|queries|prompts?|input|utterances?)"
_REPLIED = "a|(bot|model)?(responses?|reply|replies|completion|output)"

FAQ_QUESTION = [_QUESTION, _ASKED, "title|faq|instruction|text"]
FAQ_ANSWER = [_ANSWER, "draftanswer", _REPLIED, "solution|body|content"]
ID = ["id", "(faq|entry|curated)id"]
PHRASING = [
    r"(phrasings?|paraphrases?|(alt|alternat(iv)?e|similar|other)(questions?|phrasings?))\d*"
    r"|(question)?(variant|variation|alternat(iv)?e|utterance)(s|\d+)"
    r"|question([2-9]|[1-9]\d+)"
]

LOG_QUESTION = [
    _QUESTION,
    _ASKED,
    "(request|body|input)?messages|conversations?",
    "text|sentence|(user)?message|instruction",
]
LOG_ANSWER = [_ANSWER, _REPLIED, "(response)?(body)?choices0messagecontent|responsecontent0text"]
LOG_SPEAKER = ["role", "sender", "speaker", "author(role|type)?"]
LOG_CLASS = ["idset", "class", "label", "intent", "category"]
