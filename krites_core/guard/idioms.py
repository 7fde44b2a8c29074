"""Shorthand and set phrases, rewritten to one plain form."""

from krites_core.guard.grammar import FUNCTION_WORDS
from krites_core.guard.morphology import stem
from krites_core.guard.tables import rewrites
from krites_core.guard.tokens import Token

# One token as typed, whatever its case.
_SHORTHAND = rewrites(
    """
    whats > what is; hows > how is; wheres > where is; whos > who is; whens > when is
    whys > why is; thats > that is; theres > there is; im > i am; ive > i have
    cant, cannot > can not; wont > will not; dont > do not; doesnt > does not; didnt > did not
    isnt > is not; arent > are not; wasnt > was not; hasnt > has not; havent > have not
    couldnt > could not; shouldnt > should not; wouldnt > would not
    wanna > want to; gonna > going to; pls|plz > please; thx > thanks; teh > the; ur > your
    versus|vs. > vs; info > information; app|apps > application; tv > television
    pic|pics > picture; max > maximum; min|mins > minute; sec|secs > second; hr|hrs > hour
    yr|yrs > year; km|kms > kilometre; cm > centimetre; kg|kgs|kilo|kilos > kilogram
    lb|lbs > pound; oz > ounce; ft > foot; % > percent; & > and; a.m > am; p.m > pm
    usd|bucks > dollar; eur > euro; u.s|u.s.a > usa; u.k > uk; ok > okay; acct > account
    twice > 2 times; first > 1th; third > 3th; fourth > 4th; fifth > 5th
    licence > license; tyre|tyres > tire; cheque|cheques > check; grey > gray; maths > math
    programme|programmes > program; aeroplane|aeroplanes > airplane; mum > mom
    defence > defense; practise > practice; aluminium > aluminum; jewellery > jewelry
    """
)
# Runs of words in any inflection. The longest match wins.
_PHRASES = rewrites(
    """
    thank you, thanks|thank you| so|very much, thanks a lot, thanks in advance, many thanks >
    excuse me, quick question, i have a question, hi|hey|hello there, by the way >
    can|could|would|will you|u please| tell|show|teach|give me|us >
    can|could|would|will you|u please| explain|describe|recommend|suggest|list >
    can|could|would|will you|u please| help me| with|to|, can|could|would you please >
    can|could someone|anyone|somebody please| tell|help|explain me| >
    tell|teach|give me|us, let me know, explain to| me, explain|describe, to me ., help me >
    do|does you|anyone happen| to| know, i am|was just| wondering|curious, i wonder, any idea >
    i want|need to know|understand, i would like|love to know|understand, can|could|may i ask|know >
    i want|need to, i would like|love to, i am trying|looking to, i wish to, i need some| help with|to| > i wish
    i want, i would like, i am looking for > i wish
    what is|are the|a|some best|easiest|good|right|proper|correct|simplest| way|method to|of|for > how
    best|easiest|simplest| way to, is there a|any way to, is there a|any way i can > how
    what is|are the process|procedure|steps to|of|for, steps|instructions to|for > how
    what steps do|should i take|follow|need to, tips|advice on|for how| to| > how
    what can|should|do i|you|we do to, what do i need|have to do to, how do|can|should i go about > how
    how to, how do|can|should|would i|you|we best > how can; how does|can|would one > how can you
    how|where|when|what|why do|can u > how do you; do u > do you; can u > can you
    what should|can|do i do, what to do, what now > advise
    how come, what is the reason that|why|for|, for what reason > why
    what time, at what time > when; which|what one > what; what kind|type|sort of > what kind
    how much|many > what amount; how long, how much time > what duration
    how often|frequently > what frequency; how far > what distance; how old > what age
    how tall|high > what height; how big|large > what size; how deep > what depth
    how fast|quickly > what speed; how heavy > what weight; how wide > what width
    is it possible to|for|that, would it be possible to|for > can
    is it okay|alright|fine|allowed|permitted to|for|if > can
    am|are i|we allowed|able|permitted to, will i be able to > can i
    am|is|are| unable to, am|is|are| not able to > can not; allowed|able|permitted to > can
    have|has|need|required to, is it necessary|mandatory|compulsory|required to > must
    supposed to > should; is|are|am going to > will; going to be > will be
    in order to, so that i can > to; out of > from; due to, because of > because
    instead of, rather than, in place of > instead; as well as > and; a lot of, lots of > many
    right now, at the moment, at present > now; most recent > latest; never > not
    no longer, any more, anymore > anymore; each > every; no longer > not anymore
    the us|usa, the| united states of| america| > usa; the| united kingdom > uk
    log|sign in|on to|, log|sign into|onto, signin|logon > login; log|sign out|off of|, signout > logout
    sign up, signup > register; check in > checkin; check out > checkout; set up > setup
    back up > backup; top up > topup; opt in > optin; opt out of| > optout
    turn|switch on > enable; turn|switch off > disable; get rid of > remove
    get in touch with, reach out to, get hold of, talk|speak to|with > contact
    find out, figure out, work out how, look up > find; fill in|out > complete
    get back > getback; pay back > repay; put off > postpone; show up > appear
    deal|cope with > handle; get ready > prepare; get started with| > start; throw up > vomit
    take place > happen; stand for > mean; look after, take care of, care for > tend
    near me, close to me, close by > nearby; free of charge, for free, at no cost > free
    per cent > percent; e mail > email; cell|mobile phone > phone; all the time > constantly
    customer service|support|care > support; promo|discount|coupon|voucher code > coupon
    """
)
_PARTICLE_VERBS = {
    ("turn", "on"): "enable", ("turn", "off"): "disable", ("switch", "off"): "disable",
    ("get", "back"): "getback", ("set", "up"): "setup", ("back", "up"): "backup",
    ("top", "up"): "topup", ("pay", "back"): "repay",
}  # fmt: skip


def _key(text: str) -> str:
    return text if text in FUNCTION_WORDS else stem(text)


_BY_KEYS = {tuple(map(_key, phrase)): plain for phrase, plain in _PHRASES.items()}
_OPENINGS = {keys[:end] for keys in _BY_KEYS for end in range(1, len(keys) + 1)}


def spell_out(tokens: list[Token]) -> list[Token]:
    """Expand shorthand, except where its capitals could make it a name (Max, HR)."""
    result: list[Token] = []
    for token in tokens:
        text, spelling = token
        full = _SHORTHAND.get((text,))
        if full is None or (spelling.isalpha() and text in ("max", "min", "sec", "hr", "im")):
            result.append(token)
        else:
            result += [(word, "") for word in full]
    return result


def plain_words(tokens: list[Token]) -> list[tuple[str, str, str]]:
    """Replace set phrases, and give each word as its text, its spelling and its stem."""
    keys = [_key(text) for text, _ in tokens]
    result = []
    at = 0
    while at < len(keys):
        end, stop, plain = at + 1, at + 1, None
        while end <= len(keys) and (run := tuple(keys[at:end])) in _OPENINGS:
            if run in _BY_KEYS:
                stop, plain = end, _BY_KEYS[run]
            end += 1
        if plain is None:
            result.append((*tokens[at], keys[at]))
        else:
            result += [(word, "", _key(word)) for word in plain]
        at = stop
    return result
