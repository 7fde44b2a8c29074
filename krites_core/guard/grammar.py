"""English closed word classes. A word in none of them has to appear in both questions."""

from krites_core.guard.tables import classes, words

QUESTION_WORDS = classes(
    what="what which", who="who whom", whose="whose", when="when", where="where", why="why",
    how="how",
)  # fmt: skip
BE = words("am is are was were be been being")
TENSES = classes(
    state="am is are", present="do does", past="was were did had", perfect="has have",
    future="will",
)  # fmt: skip
MODALS = classes(can="can could may", should="should shall ought", must="must", might="might")
AUXILIARIES = frozenset({*TENSES, *MODALS, "would"})

PERSONS = classes(speaker="i we me us", listener="you", others="they them")
OBJECT_PRONOUNS = words("me us them")
ARTICLES = words("a an the")
DETERMINERS = classes(
    indefinite="a an", definite="the this that these those its", speaker="my our",
    listener="your", others="their", vague="any",
)  # fmt: skip

# The role that a preposition gives its phrase. Those that carry a meaning of their own (before,
# without, against, under) are left out, so they count as content.
ROLES = classes(
    source="from", goal="to into onto towards toward", place="in on at inside within",
    owner="of", purpose="for", means="with", agent="by", topic="about regarding concerning",
    likeness="as",
)  # fmt: skip
# Content words that also govern a phrase, which may then move as a whole.
GOVERNORS = classes(
    after="after", before="before", during="during while", until="until till", without="without",
    because="because", unless="unless",
)  # fmt: skip
CONDITIONS = words("if whether whenever")
CLAUSE_BREAKS = words(", . and but so")
COURTESIES = classes(greeting="hi hello hey", thanks="thanks thank", apology="sorry")
# One of these may be added, but not exchanged for one of another class.
ADVERBS = classes(
    habit="usually normally typically generally", ever="ever", also="also even", just="just",
    now="now still yet currently", maybe="possibly",
)  # fmt: skip
FILLERS = words(
    """be been being would it there here please kindly hi hello hey thanks sorry um really actually
    exactly basically simply properly correctly successfully located situated considered"""
).union(ADVERBS)
# After these, "to" opens an infinitive and names no destination.
BEFORE_INFINITIVE = words(
    """safe okay legal illegal easy hard difficult normal healthy try trying tried want wants seem
    seems"""
)
FUNCTION_WORDS = frozenset(
    {*QUESTION_WORDS, *AUXILIARIES, *PERSONS, *DETERMINERS, *ROLES, *CLAUSE_BREAKS, *FILLERS}
    | CONDITIONS
)

# Words that other languages in the Latin alphabet hardly use, unlike "a", "in", "me" or "was".
SURELY_ENGLISH = words(
    """the how what which why when where who you your does could should would please with from
    this that there it not and about than any need want get off up back tell give 's"""
)

NEGATIONS = words("not no without none nothing nobody neither nor except unless")
QUANTIFIERS = words("all every each some both either only most least more less few many much")
TIME_WORDS = words(
    """today tomorrow yesterday tonight morning afternoon evening night weekend weekday
    monday tuesday wednesday thursday friday saturday sunday january february march april may
    june july august september october november december"""
)
UNITS = words(
    """second minute hour day week month year am pm percent dollar euro pound yen rupee cent
    degree celsius fahrenheit gram kilogram milligram ounce litre millilitre gallon metre
    kilometre centimetre millimetre mile foot inch kb mb gb tb g m l lb gbp"""
)
NUMBERS = {
    word: value
    for start, step, text in (
        (0, 1, "zero one two three four five six seven eight nine ten eleven twelve"),
        (13, 1, "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"),
        (20, 10, "twenty thirty forty fifty sixty seventy eighty ninety"),
    )
    for index, word in enumerate(text.split())
    for value in [start + step * index]
}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
CURRENCIES = {"$": "dollar", "€": "euro", "£": "gbp", "¥": "yen", "₹": "rupee"}

CONTRACTIONS = {
    "n't": "not", "'re": "are", "'m": "am", "'ve": "have", "'ll": "will", "'d": "would",
}  # fmt: skip
