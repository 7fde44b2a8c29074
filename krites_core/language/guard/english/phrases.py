"""Rewrites English shorthand, courtesies and set phrases to one plain form."""

import re

# One token for others.
_SHORTHAND = {
    rule.partition(">")[0].strip(): rule.partition(">")[2].strip()
    for rule in """whats > what is; hows > how is; wheres > where is; im > i am; ive > i have
    cant > can not; cannot > can not; can't > can not; wont > will not; won't > will not
    dont > do not; doesnt > does not; didnt > did not; isnt > is not; arent > are not
    wasnt > was not; hasnt > has not; havent > have not; couldnt > could not; unable > can not
    never > not; no > not; non > not; without > with not; wanna > want to; u > you; ur > your
    r > are; versus > vs; info > information; application > app; twice > 2 times; once > 1 times
    third > 3 th; fourth > 4 th; fifth > 5 th; % > percent
    $ > dollar; usd > dollar; € > euro; eur > euro; £ > gbp; km > kilometre; kg > kilogram
    mins > minute; hrs > hour; lbs > lb; shipping > delivery; annual > yearly; annually > yearly
    licence > license; tyre > tire; cheque > check; programme > program; please >; pls >; plz >
    kindly >; hi >; hello >; hey >; thanks >; thx >; sir >; sorry >""".replace("\n", ";").split(";")
}
_CONTRACTED = {"t": "not", "re": "are", "m": "am", "ve": "have", "ll": "will", "d": "would"}
_TAKES_IS = re.compile("wh|how|it|that|there|here").match
_OBJECT = r"((?: (?!to\b|,)\S+){0,4}?)"

# The first pattern that matches at a place wins. A word in capitals says what is being asked.
_PHRASES = {
    r"thank you(?: (?:so|very) much)?|in advance|quick question|excuse me|by the way": "",
    r"(?:(?:can|could|would|will) (?:you|someone|anyone) )?(?:(?:tell|teach|help) me|let me know"
    r"|explain(?: to me)?|show me(?= how))|do you know|any idea|i (?:am |was )?wonder(?:ing)?"
    r"|i (?:want|need|would like) to know|i (?:do not (?:know|understand)|am not sure)": "",
    r"(?:(?:what|which) (?:is|are) )?(?:the |a )?(?:(?:best|easiest|right|good) )?"
    r"(?:ways?|steps|process|procedure) (?:to|of|for)|is there (?:a|any|some) way"
    r"|what (?:steps|actions)|in (?:what|which) ways?|where (?:can|do) i(?! find)"
    r"|what (?:do|should|can) i (?:have to |need to )?do(?: to)?|what to do"
    r"|how should i (?:act|behave)"
    r"|how (?:to|(?:do|can|could|should|would|shall) (?:i|you|we|one))"
    r"(?: go about| help(?! (?:my|a|an|the|with)\b))?": "HOW",
    r"is there (?:someone|somebody|anyone)(?= to)|(?:what|which) (?:people|group)": "who",
    r"united states|US": "usa",
    r"united kingdom": "uk",
    r"how come|what (?:is|are) the (?:reason|cause)s?|what (?:causes|is causing)": "WHY",
    r"(?:what|which) (?:time|date|day|year)|what is the best time|how soon": "WHEN",
    r"how (?:long|much time)": "DURATION",
    r"how (?:often|frequently)": "FREQUENCY",
    r"how (?:much|many)|what amount": "AMOUNT",
    r"is it (?:possible|ok|okay|allowed) for": "can",
    r"(?:is it (?:possible|ok|okay|allowed)|(?:am|are) (?:i|we) (?:able|allowed))(?: to)?": "can i",
    r"(?:do|will) (?:i|we) (?:have|need) to|is it (?:necessary|required) to": "must i",
    r"i (?:have to|need to|want to|would like to|am trying to)": "i want",
    r"(?:i )?need help(?: with)?|right now": "",
    r"(?:have|has|need|needs) to": "must",
    r"going to": "will",
    r"(?:am )?having (?:trouble|problems)|stopped(?= working)|no longer|fail(?:s|ed)? to": "not",
    r"(?:log|sign)(?:ged|ed|ging|ing)? (?:in|on|into)": "login",
    r"(?:log|sign)(?:ged|ed|ging|ing)? (?:out|off)": "logout",
    r"sign(?:ed|ing)? up": "register",
    r"(?:turn|switch)(?:ed|ing)? on": "enable",
    r"(?:turn|switch)(?:ed|ing)? off": "disable",
    r"check(?:ing)? in": "checkin",
    r"check(?:ing)? out": "checkout",
    r"opt in": "optin",
    r"opt out": "optout",
    r"set(?:ting)? up": "setup",
    r"top(?:ped|ping)? ups?": "topup",
    r"back(?:ed|ing)? up": "backup",
    r"get rid of": "remove",
    r"get in touch with|reach out to": "contact",
    r"(?:get|be) paid": "earn",
    r"out of": "from",
    r"in order to": "to",
    r"in place of|rather than": "instead of",
    r"(?:open|opening|create|creating|make)(?= (?:an?|my) (?:\w+ )?account)": "create",
    r"(?:close|closing)(?= (?:an?|my) (?:\w+ )?account)|(?<=account )closed": "delete",
}
# `re` finds a literal start fastest, so each pattern follows a space and is marked at its end.
_PHRASE = re.compile(rf" (?:{'|'.join(f'(?:{each})()' for each in _PHRASES)})(?!\S)")
_PLAIN = ["", *(f" {plain}" for plain in _PHRASES.values())]
_CURRENCY_FIRST = re.compile(r"\b(dollar|euro|gbp) (\d\S*)")
_ORDINAL = re.compile(r"(?:(?<=1) st|(?<=2) nd|(?<=3) rd)\b")
_PARTICLE = re.compile(rf"\b(turn|switch){_OBJECT} (on|off)(?= [,.?]|$)")


def plain_tokens(tokens: list[str]) -> list[str]:
    """`tokens` are in lower case, unless their case matters."""
    text = " ".join(map(_spelt_out, tokens))
    text = _PARTICLE.sub(lambda at: f"{at[1]} {at[3]}{at[2]}", " ".join(text.split()))
    text = _ORDINAL.sub(" th", text)
    text = _CURRENCY_FIRST.sub(lambda at: f"{at[2]} {at[1]}", text)
    return _PHRASE.sub(lambda match: _PLAIN[match.lastindex or 0], f" {text}").split()


def _spelt_out(token: str) -> str:
    if token in _SHORTHAND:
        return _SHORTHAND[token]
    base, apostrophe, ending = token.partition("'")
    if not apostrophe:
        return token
    if ending == "s":
        return f"{base} is" if _TAKES_IS(base) else base
    if ending in _CONTRACTED:
        return f"{base[:-1] if ending == 't' else base} {_CONTRACTED[ending]}"
    return token
