"""The usual names of columns: patterns for a name in lower case, letters and digits only.

Each list goes from the surest to the least sure, and the first pattern that matches is used.
"""

ACCEPT = "accept"
ADD = "add"
DRAFT = "draft_answer"
REMARK = "krites_remark"
SKIP = "krites_skip"

_QUESTION = "(faq|user|customer)?questions?(text|1)?|frage|pregunta|pergunta|domanda|vraag|soru"
_ANSWER = (
    r"(faq|accepted)?answers?(text|\d+)?"
    "|antwort|respuesta|resposta|reponses?|risposta|antwoord|cevap"
)
_ASKED = "q|(user)?(query|queries|prompts?|input|utterances?)"
_REPLIED = "a|(bot|model)?(responses?|reply|replies|completion|output)"
_TURNS = "messages|conversations?"

FAQ_QUESTION = [_QUESTION, _ASKED, "title|faq|instruction|text", _TURNS]
FAQ_ANSWER = [_ANSWER, "draftanswer", _REPLIED, "solution|body|content", "entryanswer", _TURNS]
# In Azure question answering, "Prompts" are follow-up buttons.
NOT_ASKED = ("prompts", "iscontextonly")
ID = ["id", "(faq|entry|curated|qna)id"]
PHRASING = [
    r"(phrasings?|paraphrases?|(alt|alternat(iv)?e|similar|other)(questions?|phrasings?))\d*"
    r"|(question)?(variant|variation|alternat(iv)?e|utterance)(s|\d+)"
    r"|question([2-9]|[1-9]\d+)"
]
KEYS = ["locale", "language"]
VALID_FROM = ["validfrom"]
VALID_UNTIL = ["validuntil", "valid(to|through)|expires(at|on)?|(expiry|expiration)(date)?"]
STATUS = ["status"]
IS_DRAFT = ["(is)?draft"]
IS_PUBLISHED = ["(is)?published", "(is)?(active|enabled)"]

OTHER_ROLES = {
    "intent": ["intent"],
    # Azure question answering
    "qna": ["qnaid"],
    "context only": ["(context|dialog)?iscontextonly"],
    # What a shape has to say of a record
    "remark": ["kritesremark"],
    "skip": ["kritesskip"],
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
