"""Everyday English words that can stand for one another, or be left out."""

from collections import defaultdict

from krites_core.guard.grammar import TIME_WORDS
from krites_core.guard.morphology import stem
from krites_core.guard.tables import groups, words

# Sharing a group is not transitive: "get" can be "buy" or "receive", which still differ.
_SYNONYMS = groups(
    """
    buy purchase, buy get, get obtain receive acquire, get gain, get earn, make create generate,
    make build, make cook prepare, make produce, make write, write compose draft, create setup,
    setup configure, create open, change update modify edit alter amend, change adjust,
    change switch, change replace swap, delete remove erase, remove eliminate, clear erase wipe,
    fix repair mend, fix solve resolve troubleshoot, fix correct, start begin commence,
    start launch, end finish, end stop, finish complete, stop quit, stop prevent, prevent avoid,
    cancel terminate, cancel end, close shut, enable activate, disable deactivate, choose pick
    select, find locate, find see view check, show display list, see show, check verify confirm,
    find calculate compute determine, send transfer, move transfer, send ship, ship deliver,
    submit file lodge, submit send, book reserve, book schedule arrange, request order,
    request ask, register enrol, register join, register subscribe, recover restore retrieve,
    recover getback, contact reach, contact call, call ring, talk speak, help assist, allow permit
    let, need require necessary, use apply, use utilize, use redeem, keep retain, keep store,
    store save, improve boost enhance, increase raise boost, reduce decrease lower, happen occur,
    arrive come, arrive appear, appear show, work function operate, decline reject refuse deny,
    accept take, accept support, offer provide, offer sell, contain include, include cover,
    connect link, connect pair, combine merge, convert turn transform, handle manage, teach train,
    learn study, bring take carry, visit go travel, eat consume, hurt ache, run execute,
    recommend suggest, treat cure, unclog unblock, postpone delay, lose misplace, pay settle,
    mean define, cause reason, cause make, track trace, say pronounce, invent create, charge bill,
    cost price, cost fee charge, cost fare, amount cost, amount price, amount number,
    duration length, duration time, problem issue trouble, error mistake, photo picture image
    photograph, movie film, car vehicle automobile, phone smartphone cellphone mobile,
    computer pc, plane airplane aircraft, bike bicycle, taxi cab, child kid, baby infant,
    mom mother, dad father, doctor physician, medicine medication drug, dose dosage, symptom sign,
    illness disease sickness, flu influenza, lawyer attorney, colleague coworker, boss manager,
    employee staff worker, customer client, company business firm, job work, salary pay wage,
    shop store, package parcel, item product, luggage baggage bag, house home, flat apartment,
    holiday vacation, trip journey, trash garbage rubbish, bathroom restroom toilet, tap faucet,
    money funds, money cash, information detail, document paperwork, method option way, kind type,
    benefit advantage pro, drawback disadvantage downside con, tip advice, rule regulation,
    limit cap, limit maximum, limit allowance, deadline due, hour time, location address,
    website site, folder directory, notify notification alert, course class, exam test,
    answer reply response, idea suggestion, story tale, world earth, ocean sea, country nation,
    someone somebody anyone anybody person, something anything, everyone everybody, differ vs
    compare, big large huge, biggest largest, bigger larger, small little tiny, fast quick quickly
    rapidly, fastest quickest, faster quicker, slow slowly sluggish, cheap inexpensive affordable,
    easy simple easily, hard difficult, good great nice decent, best top, bad harmful unhealthy,
    wrong incorrect, right correct, safe okay, safe secure, sick ill, nearest closest nearby,
    near nearby, latest newest, latest last, main primary major, normal typical usual,
    common frequent, often frequently, abroad overseas internationally, international foreign,
    extra additional, entire whole full, broken faulty defective, broken damaged, every per,
    immediately instantly, while during, until till, through via, under below, over above,
    another different, another other, keep constantly, also too, again repeatedly, not no
    """
)
_GROUPS: dict[str, set[int]] = defaultdict(set)
for _number, _group in enumerate(_SYNONYMS):
    for _word in _group:
        _GROUPS[stem(_word)].add(_number)


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, words(text)))


# One question may have these where the other has nothing, but not where it has another of them.
LIGHT_VERBS = _stems("get make take use go find give put offer provide contain keep perform know")
# These add nothing that the rest of a question does not say.
EMPTY = _stems(
    """way thing something anything kind available possible exact actual current specific
    particular considered called located situated happen like seem help anymore some"""
)
# The first word of a group goes without saying beside any of the others.
_IMPLIED = {
    stem(word): frozenset(map(stem, beside))
    for word, *beside in groups(
        """amount cost price fee charge fare limit allowance salary rate weigh,
        money transfer send withdraw deposit refund save invest cost,
        account password username login balance email register, address email, code pin,
        duration last, time duration, last duration, need duration amount, require duration,
        arrive duration, charge fee cost, pay fee cost, apply fee, see check, mean define,
        new create add open make register setup generate order, item return, order ship deliver,
        connect internet wifi, device android, language programming, city capital, work explain,
        eat food, drink coffee tea alcohol, health bad good, forecast weather, outside weather,
        total amount, process duration, body human, feature enable disable, team support,
        option payment, recipe make cook, information tell, now weather"""
    )
}
# Their place in a sentence says nothing about who does what to whom.
FLOATING = (
    LIGHT_VERBS
    | EMPTY
    | frozenset(map(stem, TIME_WORDS))
    | _stems(
        """amount cost price fee duration frequency distance age height size depth speed weight
        width mean define need require differ cause reason best online quickly fast abroad again"""
    )
    - _stems("cause need require")
)
# A question with one of these is about wording, so no other word will do.
ABOUT_WORDS = _stems(
    """define spell pronounce rhyme synonym antonym plural singular word letter translate say
    keyword command function method"""
)


def are_synonyms(one: str, other: str) -> bool:
    return one in _GROUPS and not _GROUPS[one].isdisjoint(_GROUPS.get(other, ()))


def is_implied(key: str, keys: set[str]) -> bool:
    """Whether a word adds nothing to a question that has `keys`."""
    return key in EMPTY or not keys.isdisjoint(_IMPLIED.get(key, ()))
