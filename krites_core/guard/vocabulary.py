"""Everyday English words that can stand for one another, or be left out."""

from collections import defaultdict

from krites_core.guard.grammar import TIME_WORDS
from krites_core.guard.morphology import stem
from krites_core.guard.tables import groups, words


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, words(text)))


# Sharing a group is not transitive: "make" can be "cook" or "write", which still differ.
_SYNONYMS = groups(
    """
    buy purchase, get obtain receive acquire, get gain, make create generate, make build, make cook,
    make prepare, make produce, make write, write compose draft, create setup, setup configure,
    change update modify edit alter amend, change adjust, change switch, change replace swap,
    delete remove erase, remove eliminate, clear erase wipe, clear delete, fix repair mend,
    fix solve resolve troubleshoot, fix correct, start begin commence, start launch, end finish,
    end stop, finish complete, stop quit, prevent avoid, cancel terminate, cancel end, close shut,
    enable activate, disable deactivate, choose pick select, find locate, find see view,
    see view check, add put, autumn fall, integer int, show display list, see show, verify confirm,
    find calculate compute determine, send transfer, move transfer, send ship, submit file lodge,
    submit send, book reserve, book schedule arrange, request order, request ask, register enrol,
    register join, register subscribe, recover restore retrieve, contact reach, contact call,
    call ring, talk speak, help assist, allow permit let, need require necessary, use utilize,
    keep retain, keep store, store save, improve boost enhance, increase raise boost,
    reduce decrease lower, happen occur, arrive come, arrive appear, appear show,
    work function operate, decline reject refuse deny, accept take, accept support, offer provide,
    offer sell, contain include, include cover, connect link, connect pair, combine merge,
    convert turn transform, handle manage, teach train, learn study, bring take carry,
    visit go travel, eat consume, hurt ache, run execute, recommend suggest, unclog unblock,
    postpone delay, lose misplace, pay settle, mean define, cause reason, cause make, track trace,
    say pronounce, invent create, charge bill, cost price, cost fee charge, cost fare, amount cost,
    amount price, amount quantity, duration length, duration time, problem issue trouble,
    error mistake, photo picture image photograph, movie film, car vehicle automobile,
    phone smartphone cellphone mobile, computer pc, plane airplane aircraft, bike bicycle, taxi cab,
    child kid, baby infant, mom mother, dad father, doctor physician, medicine medication drug,
    dose dosage, symptom sign, illness disease sickness, flu influenza, lawyer attorney,
    colleague coworker, boss manager, employee staff worker, customer client, company business firm,
    job work, salary pay wage, shop store, package parcel, item product, luggage baggage bag,
    house home, flat apartment, holiday vacation, trip journey, trash garbage rubbish,
    bathroom restroom toilet, tap faucet, money funds, information detail, document paperwork,
    method option way, kind type, benefit advantage, drawback disadvantage downside con, tip advice,
    rule regulation, limit cap, limit allowance, deadline due, location address, website site,
    folder directory, notify notification alert, exam test, answer reply response, idea suggestion,
    story tale, story plot, vaccine vaccination jab, world earth, country nation,
    someone somebody anyone anybody person, something anything, everyone everybody,
    differ vs compare, big large huge, biggest largest, bigger larger, small little tiny,
    fast quick quickly rapidly, fastest quickest, faster quicker, slow slowly sluggish,
    cheap inexpensive affordable, easy simple easily, hard difficult, good great nice decent,
    best top, bad harmful unhealthy, right correct, safe okay, safe secure,
    sick ill, nearest closest nearby, near nearby, latest newest, latest last, main primary major,
    normal typical usual, common frequent, often frequently, abroad overseas internationally,
    international foreign, extra additional, entire whole full, broken faulty defective,
    broken damaged, every per, immediately instantly, while during, until till, through via,
    under below, over above, another different, another other, keep constantly, also too,
    again repeatedly, not no, max maximum, min minimum, min minute, sec second, hr hour, lb pound,
    gbp pound, 2th second, remember recall, try attempt, strange odd weird unusual, stay remain,
    opinion view thought, thing stuff, aim goal purpose objective, function purpose role,
    effect impact consequence, affect impact influence, important essential, famous popular,
    rich wealthy, smart intelligent clever, happy glad, sad unhappy, angry mad, scared afraid,
    tired exhausted, funny humorous, tasty delicious, dangerous risky unsafe,
    expensive costly pricey, beginner novice newbie, student pupil, college university,
    teacher instructor tutor, area region, sum total, middle center, choose choice, fact trivia,
    example sample, song tune, sound audio, setting preference, gift present, meal dish, couch sofa,
    fridge refrigerator, gas petrol fuel, elevator lift, mail post, mail send, stomach tummy belly,
    exercise workout, continue keep, continue proceed, discard dispose, quit leave exit,
    leave depart, begin initiate, stop halt, search find, discover find, enter input type,
    press click tap, rent hire, refund reimburse, eligible qualify,
    requirement prerequisite criteria, restriction limit limitation, overcome beat, reduce minimize,
    protect secure, wash clean, attach add, add insert, grow cultivate, blink flash flicker,
    disappear vanish, same identical, similar alike, multiple several, approximately roughly around,
    recently lately, earlier previously, automatic automatically, old previous, write author
    """
)
# These stand for one another only beside one of the words after the colon.
_SYNONYMS_BESIDE = [
    tuple(map(_stems, line.split(":")))
    for line in """
    make book schedule get setup arrange: appointment reservation meeting call
    make file submit lodge raise: claim complaint request report dispute
    open create make setup get register: account
    close delete cancel remove: account
    use apply redeem enter: coupon code voucher discount point
    get request ask claim: refund replacement
    get buy: where how
    get order: where how what
    get find: where how
    good best: what
    get go travel: how way
    find check: balance status number version address
    leave write post give: review feedback comment
    open create raise submit file log: ticket
    stay keep last: duration
    reset recover: password
    make get: work sleep stop
    course class: enrol register drop take
    """.strip().splitlines()
]
_GROUPS: dict[str, set[int]] = defaultdict(set)
for _number, _group in enumerate(_SYNONYMS):
    for _word in _group:
        _GROUPS[stem(_word)].add(_number)


# One question may have these where the other has nothing, but not in place of another of them.
LIGHT_VERBS = _stems(
    """get take use go find give put offer provide keep perform recommend suggest make see look
    check show come receive apply work stay wait say ask set create add accept become process let
    try attempt know tell think understand notice help expect hear follow"""
)
# The same goes for these, unless they are part of a compound: "account details".
LIGHT_NOUNS = _stems("reason information detail option step")
SEEKING = _stems("find see check view locate show look")
# These frame or colour a question, and add nothing to its subject.
EMPTY = _stems(
    """way thing something anything kind available possible exact actual specific particular certain
    happen exist seem appear anymore some own quite very need want wish hope wonder able sure
    interested somewhere anywhere somehow perhaps well even already totally then away doing"""
)
# The first word of a group goes without saying beside any of the others.
_IMPLIED = {
    stem(word): frozenset(map(stem, beside))
    for word, *beside in groups(
        """
        amount cost price fee charge fare minimum maximum total limit allowance salary rate weigh,
        money earn transfer send withdraw deposit refund save invest cost spend,
        account password username login balance register, address email, code pin, duration last,
        time duration frequency, last duration, for duration, arrive duration, contain amount,
        fee charge, charge fee cost, pay fee cost, new create add open make setup generate order,
        per amount hour day week month year, like weather look, total amount, number amount,
        current balance time weather location rate price status, file pdf csv zip json,
        food eat feed, eat food, drink coffee tea alcohol, city capital, language programming,
        connect internet wifi, format convert cite, date expire, place order, item return order,
        forecast weather, health bad good, duration period, team support, feature enable disable
        """
    )
}
# Their place in a sentence says nothing about who does what to whom.
FLOATING = EMPTY.union(
    _stems("get take use go find give put offer provide keep"),
    map(stem, TIME_WORDS),
    _stems("amount cost price fee duration frequency distance age height size depth speed weight"),
    _stems("width mean differ best online quickly fast abroad again"),
)
# A question with one of these is about wording, so no other word will do.
ABOUT_WORDS = _stems(
    """mean define spell pronounce rhyme synonym antonym plural singular word letter translate
    keyword command statement operator vs differ"""
)


def is_everyday(key: str) -> bool:
    return key in _GROUPS


def are_synonyms(one: str, other: str, beside: set[str]) -> bool:
    if one in _GROUPS and not _GROUPS[one].isdisjoint(_GROUPS.get(other, ())):
        return True
    return any({one, other} <= group and near & beside for group, near in _SYNONYMS_BESIDE)


def is_implied(key: str, beside: set[str]) -> bool:
    return not beside.isdisjoint(_IMPLIED.get(key, ()))
