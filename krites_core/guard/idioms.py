"""Shorthand and set phrases, rewritten to one plain form."""

from krites_core.guard.grammar import DETERMINERS, FUNCTION_WORDS
from krites_core.guard.morphology import is_past, stem
from krites_core.guard.tables import rewrites
from krites_core.guard.tokens import Token

Item = tuple[str, str, str]  # a token's text and spelling, and its stem

# One token as typed, whatever its case.
_SHORTHAND = rewrites(
    """
    whats > what is; hows > how is; wheres > where is; whos > who is; whens > when is
    whys > why is; thats > that is; theres > there is; im > i am; ive > i have
    cant, cannot > can not; wont > will not; dont > do not; doesnt > does not; didnt > did not
    isnt > is not; arent > are not; wasnt > was not; hasnt > has not; havent > have not
    couldnt > could not; shouldnt > should not; wouldnt > would not
    wanna > want to; gotta > have to; cuz > because; gonna > going to; pls|plz > please
    thx > thanks; teh > the; ur > your
    versus|vs. > vs; info > information; app|apps > application; tv > television
    pic|pics > picture; mins > minute; secs > second; hrs > hour; shipping > delivery
    yr|yrs > year; km|kms > kilometre; cm > centimetre; kg|kgs|kilo|kilos > kilogram
    lbs > lb; oz > ounce; ft > foot; % > percent; a.m > am; p.m > pm
    usd|bucks > dollar; eur > euro; u.s|u.s.a > usa; u.k > uk; ok > okay; acct > account
    ii > 2; iii > 3; vii > 7; viii > 8; having > have
    twice > 2 times; first > 1th; third > 3th; fourth > 4th; fifth > 5th; sixth > 6th
    seventh > 7th; eighth > 8th; ninth > 9th; tenth > 10th
    licence > license; tyre|tyres > tire; cheque|cheques > check; grey > gray; maths > math
    programme|programmes > program; aeroplane|aeroplanes > airplane; mum > mom
    defence > defense; practise > practice; aluminium > aluminum; jewellery > jewelry
    """
)
# Runs of words in any inflection. The longest match wins. Capitals mark a way of asking.
_PHRASES = rewrites(
    """
    thank you, thanks|thank you| so|very much, thanks a lot, thanks in advance, many thanks >
    i think|believe|guess|noticed that|, it seems|appears|looks like|that, for some reason >
    go ahead and, i want|need you to, i would like you to >
    excuse me, quick question, i have a question, hi|hey|hello there, by the way >
    can|could|would|will you|u please| tell|show|teach|give me|us >
    can|could|would|will you|u please| explain|describe|recommend|suggest >
    can|could|would|will you please| let me know, please help me| ., any advice|tips . >
    can|could|would|will you|u please| help me| with|to|, can|could|would you please >
    can|could someone|anyone|somebody please| tell|help|explain me| >
    show me|us how > how
    tell|teach|give me|us, let me know, explain to| me, explain|describe, help me >
    do|does you|anyone happen| to| know, i am|was just| wondering|curious, i wonder, any idea >
    i| do not know|understand why, i| am| not sure why, i have no idea why > why
    i| am| have trouble|difficulty|problems > i can not; stopped working > not working
    i do not know how, i am not sure how > how
    i wish to know, i must know, i have to know, i am curious about >
    i want|need to know|understand, i would like|love to know|understand, can|could|may i ask|know >
    i want|need|have to, i would like|love to, i am trying|looking to, i wish to > i WISH
    i want|need, i would like, i am looking for > i WISH
    do|will|would i|we need|have to > do i must; do|will|would i|we need > do i need
    can|could|would you| please| tell me if|whether, tell me if|whether > whether
    let me know if|whether > whether
    do you know if|whether, i am|was wondering if|whether, i want|need to know if|whether > whether
    i would like to know if|whether, i wonder if|whether > whether
    i| need some| help with|to| > i WISH; assist me with|in|to|, can|could you help|assist . >
    what is|are the|a|some best|easiest|simplest|quickest|good| way|method to|of|for > how
    what is the right|proper|correct way to > how
    best|easiest|simplest way|method to|of|for, what does it take to > how
    is there a|any way to, is there a|any way for me|us to, is there a|any way i can > i WISH
    what is|are the process|procedure|steps to|of|for, steps|instructions to|for > how
    what steps do|should|must i need| to| take|follow to > how
    what are the steps i need| to| take|follow to, tips|advice on|for how| to| > how
    what can|should|do i|you|we do to, what do i need|have to do to > how
    how do|can|should i go about > how
    how to, how do|can|should|would i|you|we best > how can
    how does|can|would|should 1 > how can you
    do u > do you; can u > can you; will not > do not
    what should|shall|can|do i do next|, what to do, what now, what do i need to do > ADVISE
    what am i supposed to do > ADVISE
    how come, what is|are the reason|cause that|why|for|of|, for what reason > why
    what cause, is there a|any reason why|that| > why
    what is the number of > what amount
    define, what is the meaning|definition of, what is meant by > what mean
    what is the name of > what name; opening times|hours, hours of operation > open hours
    when|what is the|a best|good|right time to > when should i
    what time, at what time, how soon > when; which|what 1 > what
    what|which kind|type|sort of > what kind
    how much|many > what amount; how long, how much time > what duration
    how often|frequently > what frequency; how far > what distance; how old > what age
    how tall|high > what height; how big|large > what size; how deep > what depth
    how fast|quickly > what speed; how heavy > what weight; how wide > what width
    is it possible for me|us to > can i
    is it possible to|for|that, would it be possible to|for > can
    is it okay|alright|fine|allowed|permitted to|for|if > can
    am|are i|we allowed|able|permitted to, will i be able to > can i
    am|is|are| unable to, am|is|are| not able to > can not; allowed|able to > can
    have|has|need|required to, is it necessary|mandatory|compulsory|required to > must
    is it going to > will it; are you going to > will you; am i going to > will i
    can|should i expect > will; supposed to > should
    is|are|am going to > will; going to be > will be
    in order to, so that i can > to; out of > from; due to, because of > because
    instead of, rather than, in place of > instead; as well as > and; a lot of, lots of > many
    right now, at the moment, at present > now; most recent > latest; never > not
    any more > anymore; no longer > not anymore; each > every
    wrong|incorrect > not correct; even if|though > if
    i can not seem| to| find|locate > where can i find; you ship > you deliver
    the us|usa, the| united states of| america| > usa; the| united kingdom > uk
    log|sign in|on to|, log|sign into|onto, signin|logon > login
    log|sign out|off of|, signout > logout
    sign up, signup > register; check in > checkin; check out > checkout; set up > setup
    back up > backup; top up > topup; opt in > optin; opt out of| > optout
    turn|switch on > enable; turn|switch off > disable; get rid of > remove
    get in touch with, reach out to, get hold of, talk|speak to|with > contact
    find out, figure out, look up > find; fill in|out > complete
    get back > recover; give back > return; pay back > repay
    put off > postpone; show up > appear
    deal|cope with > handle; get ready > prepare; get started with| > start; throw up > vomit
    take place > happen; stand for > mean; look after, take care of, care for > tend
    near me, close to me, close by > nearby; free of charge, for free, at no cost > free
    give up > quit; pick up > collect; call off > cancel
    take out > withdraw; look for, search for > find; throw away|out > discard
    cut down on| > reduce
    go up > increase; go down > decrease; speed up > accelerate; come with > include
    consist of, made up| of > comprise; apart from, other than > except; prior to > before
    ask for > request; a couple of|, a few > several; so far, until now, up to now > sofar
    am i entitled to > do i get; keep track of > track; make sure > ensure; at least > minimum
    at most > maximum; compared to|with > vs; associated with, related to > about
    per cent > percent; e mail > email; cell|mobile phone > phone; all the time > constantly
    customer service|support|care > support; promo|discount|coupon|voucher code > coupon
    """
)
# Verbs whose particle may follow the object: "turn it off".
_SEPARABLE = frozenset(
    map(stem, ("turn", "switch", "get", "give", "set", "back", "top", "pay", "log"))
)
_PARTICLES = frozenset({"on", "off", "up", "back", "in", "out"})
_NAMES = (("usa",), ("uk",))


def _key(text: str) -> str:
    return text if text in FUNCTION_WORDS else stem(text)


_BY_KEYS = {tuple(map(_key, phrase)): plain for phrase, plain in _PHRASES.items()}
_OPENINGS = {keys[:end] for keys in _BY_KEYS for end in range(1, len(keys) + 1)}


def spell_out(tokens: list[Token]) -> list[Token]:
    result: list[Token] = []
    for token in tokens:
        if full := _SHORTHAND.get(token[:1]):
            result += [(word, "") for word in full]
        else:
            result.append(token)
    return result


def join_compounds(tokens: list[Token], other: list[Token]) -> list[Token]:
    """Write "water proof" as one word if the other question does; never "a typical"."""
    known = {text for text, _ in other}
    joined = tokens[:1]
    for token in tokens[1:]:
        first = joined[-1][0]
        if first + token[0] in known and first not in FUNCTION_WORDS and first.isalpha():
            joined[-1] = (first + token[0], "")
        else:
            joined.append(token)
    return joined


def plain_words(tokens: list[Token]) -> list[Item]:
    """Replace set phrases, and give each token its stem."""
    items = [(text, spelling, _key(text)) for text, spelling in tokens]
    _rejoin_particle(items)
    keys = tuple([item[2] for item in items])
    result = []
    at = 0
    while at < len(keys):
        end, stop, plain = at + 1, at + 1, None
        while end <= len(keys) and (run := keys[at:end]) in _OPENINGS:
            if run in _BY_KEYS and (_BY_KEYS[run] in _NAMES or not items[end - 1][1]):
                stop, plain = end, _BY_KEYS[run]
            end += 1
        if plain is None:
            result.append(items[at])
        elif len(plain) == 1 and plain[0] not in FUNCTION_WORDS and is_past(items[at][0]):
            result.append((items[at][0], "", _key(plain[0])))  # "turned off" keeps its tense
        else:
            result += [(word, "", _key(word)) for word in plain]
        at = stop
    return result


def _rejoin_particle(items: list[Item]) -> None:
    verb = None
    for at, (text, _, key) in enumerate(items):
        if verb is not None and text in _PARTICLES:
            after = items[at + 1][0] if at + 1 < len(items) else "."
            ends_phrase = after in FUNCTION_WORDS and after not in DETERMINERS
            if ends_phrase and (items[verb][2], key) in _BY_KEYS:
                items.insert(verb + 1, items.pop(at))
            verb = None
        elif key in _SEPARABLE:
            verb = at
