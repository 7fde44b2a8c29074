"""English words by how much they decide, with their synonyms and opposites.

A word that is in no table is a key word with no synonym, so a gap here costs a hit and no more.
"""

from collections import defaultdict

from krites_core.language.guard.english.morphology import groups, stem


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


# Words that colour a question and say nothing of its subject.
FILLERS = frozenset(
    """a an the be been being doing having there here so then yet somewhere anywhere somehow way
    ways kind kinds sort really actually exactly basically simply properly correctly usually
    normally typically generally usual currently still even already very quite possible possibly
    able available okay ok like sure best good own well anymore considered located thing things
    something anything any got getting keeps per each exist
    exists happen happens now proper""".split()  # noqa: SIM905
)
# Words that hold a sentence together, each mapped to the first of those that do the same job.
GRAMMAR = {
    word: group[0]
    for group in groups(
        """what which, who whom, whose, when, where, why, how, if whether, is am are, was were,
        do does, did done, have has had, will, would, can could may might, must should shall,
        need needs needed, want wants wanted wish, i me we us, you, they them, he she him, it,
        my our, your, their its, his her, this that these those, one ones, some, and, or, but,
        because since, as, while, though although, than, about regarding, in on at within,
        to into onto, with by via through, for, from, of, not"""
    )
    for word in group
}
LIGHT = _stems(
    """get take use go find give put offer provide keep perform make see look check show come
    receive apply say ask set let try know tell think understand notice help expect hear follow
    seem appear mean explain describe allow permit require necessary recommend suggest consider
    locate include involve feel act up out over around such certain specific exact actual
    particular people person recently information detail option step method process procedure
    type question time pay amount number just also ever myself someone somebody anyone anybody"""
)
VAGUE = _stems(
    """cause reason source origin problem issue trouble risk danger threat effect impact affect
    result outcome consequence chance likely concern worry action measure behave handle deal
    manage situation case matter purpose role point advice tip guidance rule policy requirement
    status term name call carry pass bring support contain cover accept occur become experience
    suffer lead serious severe important common main among between against toward most
    system member program recent more group population appropriate suitable associated related
    relevant undergo ensure precaution factor aspect condition circumstance event basis general
    overall potential particularly significant various regard respect depend"""
)

# Sharing a group is not transitive: "make" can be "cook" or "write", which still differ.
_SYNONYMS = """
    buy purchase, get obtain receive acquire, make create generate, make build,
    make cook prepare, write compose draft, create setup, setup configure,
    change update modify edit alter amend, change adjust, change switch, change replace swap,
    delete remove erase, clear erase wipe, fix repair mend, fix solve resolve troubleshoot,
    fix correct, start begin launch, end finish, end stop, finish complete, stop quit,
    prevent avoid protect, cancel terminate, close shut, add insert,
    enable activate, disable deactivate,
    choose pick select, find locate search, get go travel, add put, find see view,
    see view check, show display list, see show, verify confirm, find calculate determine,
    send transfer, move transfer, ship deliver, arrive deliver, arrive come, arrive appear show,
    make submit file, submit send, book reserve, book schedule arrange, request order,
    request ask, register enrol join subscribe, recover restore retrieve, contact reach call,
    talk speak, help assist, teach train, allow permit let, need require necessary,
    keep store save, improve boost, increase raise boost higher, reduce decrease lower,
    happen occur, work function operate, decline reject refuse deny, accept take support,
    offer provide sell, contain include cover, connect link pair, combine merge, convert turn,
    handle manage deal cope, bring take carry, visit go travel, recommend suggest advise,
    postpone delay, lose misplace, mean define, cause reason, track trace,
    cost price fee charge fare, charge bill, use apply, test check, problem issue trouble,
    risk danger threat dangerous vulnerable, effect impact consequence outcome,
    spread transmit pass, catch contract get, protect safeguard secure, photo picture image,
    movie film, car vehicle, phone smartphone mobile, computer pc, bike bicycle, taxi cab,
    child kid, baby infant newborn, doctor physician, medicine medication drug, dose dosage,
    symptom sign, illness disease sickness, sick ill, employee staff worker personnel,
    customer client, company business firm, job work, salary pay wage, shop store,
    package parcel, item product, luggage baggage bag, house home, flat apartment,
    holiday vacation, trip journey, money funds, information detail, document paperwork,
    method option, benefit advantage, tip advice, rule regulation, limit cap allowance,
    location address, website site, new novel, folder directory, notify alert inform, exam test,
    answer reply response, vaccine vaccination, big large, biggest largest, bigger larger,
    small little, fast quick, faster quicker, fastest quickest, cheap inexpensive affordable,
    easy simple, hard difficult, right correct, serious severe, nearest closest nearby,
    latest newest, abroad overseas international foreign, extra additional, entire whole full,
    broken faulty defective damaged, someone somebody anyone anybody person people,
    get buy order, make book, until till, under below, over above, another different other,
    rent hire, refund reimburse, eligible qualify, promo coupon voucher, wrong incorrect,
    differ vs compare, max maximum, day daily, week weekly, month monthly, year yearly
"""
# A semicolon or a line ends a scale. Words on one side of a bar contradict those on any other.
_OPPOSITES = """
    open | close shut; start begin resume | stop end finish pause; enable activate | disable
    add | remove delete; create | delete; join register subscribe | leave cancel quit
    buy | sell; increase raise higher upgrade | decrease reduce lower downgrade; up | down
    more | less fewer; high | low; maximum max most | minimum min least; big large | small
    bigger larger | smaller; long longest | short shortest; fast faster | slow slower
    early earliest | late latest; before | after | during; first | second | last | next
    old | new; hot warm | cold; cheap | expensive; send | receive; deposit | withdraw
    import | export; upload | download; incoming | outgoing; login | logout; checkin | checkout
    optin | optout; arrive | depart; borrow | lend; win gain | lose
    accept approve allow | decline reject deny refuse forbid; include | exclude; show | hide
    push | pull; inside indoor | outside outdoor; above over | below under; public | private
    domestic | international abroad; credit | debit; physical | virtual
    right correct | wrong incorrect; left | right; north | south | east | west
    man male | woman female; adult | child kid | baby | senior; buyer | seller
    landlord | tenant; sender | recipient; billing | delivery ship; all every | some
    today | tomorrow | yesterday; morning | afternoon | evening
    monday | tuesday | wednesday | thursday | friday | saturday | sunday; weekday | weekend
    january|february|march|april|june|july|august|september|october|november|december
    summer | winter; day daily | week weekly | month monthly | year yearly annual
    android | iphone ios
"""

SENSES: dict[str, frozenset[int]] = defaultdict(frozenset)
for _number, _group in enumerate(groups(_SYNONYMS)):
    for _word in _group:
        SENSES[stem(_word)] |= {_number}

POLES: dict[str, frozenset[tuple[int, int]]] = defaultdict(frozenset)
for _number, _scale in enumerate(_OPPOSITES.replace("\n", ";").split(";")):
    for _side, _words in enumerate(_scale.split("|")):
        for _word in _stems(_words):
            POLES[_word] |= {(_number, _side)}

NUMBERS = {
    word: start + step * index
    for start, step, text in (
        (0, 1, "zero one two three four five six seven eight nine ten eleven twelve"),
        (13, 1, "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"),
        (20, 10, "twenty thirty forty fifty sixty seventy eighty ninety"),
    )
    for index, word in enumerate(text.split())
}
