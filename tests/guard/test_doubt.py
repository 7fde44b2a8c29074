import pytest

from krites_core.language.guard import doubt

DIFFERENT = {
    "number": [
        ("What is the fee for 2 bags?", "What is the fee for five bags?"),
        ("Is the limit 1.5 litres?", "Is the limit 15 litres?"),
        ("What is 7!", "What is 7"),
        ("What is the cube of -3?", "What is the cube of 3?"),
        ("Where is the first stop?", "Where is the 3rd stop?"),
    ],
    "unit": [
        ("Is 40 Mb a big file?", "Is 40 MB a big file?"),
        ("Is $90 a lot for this?", "Is 90 EUR a lot for this?"),
        ("Is £5 of flour enough?", "Is 5 lb of flour enough?"),
        ("Does the bus leave at 6 am?", "Does the bus leave at 6pm?"),
    ],
    "symbol": [
        ("How do I print in C?", "How do I print in C++?"),
        ("When is a < b true?", "When is a > b true?"),
    ],
    "time": [
        ("Is the ferry running today?", "Is the ferry running tomorrow?"),
    ],
    "identifier": [
        ("What does ls -r do?", "What does ls -R do?"),
        ("Is K7 in stock at the depot?", "Is K9 in stock at the depot?"),
    ],
    "name": [
        ("Who is Anna Williams?", "Who is Anna William?"),
        ("How do I test in Go?", "How do I test?"),
        ("Where is plan A?", "Where is the plan?"),
        ('How do I use "big"?', 'How do I use "large"?'),
    ],
    "negation": [
        ("How do I lock my card?", "How do I unlock my card?"),
        ("Why does the fan spin?", "Why doesnt the fan spin?"),
        ("Is this a typical case?", "Is this atypical case?"),
    ],
    "quantifier": [
        ("Can I export the notes?", "Can I export all the notes?"),
        ("Is the lake ever warm?", "Is the lake usually warm?"),
    ],
    "direction": [
        ("Is a dolphin a whale?", "Are whales dolphins?"),
        ("What does the owl eat?", "What eats the owl?"),
        ("How do I turn a list into a set?", "How can I turn sets into lists?"),
        ("Can a lord sue a tenant?", "Is it possible for a tenant to sue a lord?"),
        ("Can I keep what I find?", "Can I find what I keep?"),
        ("Bursts from Paris to Rome", "Bursts from Rome to Paris"),
        ("Bursts from Paris to Rome", "Bursts to Paris from Rome"),
        ("Does the host pay the guest?", "Does the guest pay the host?"),
        ("Does the host pay the guest?", "Is the host paid by the guest?"),
        ("Is a whale a mammal?", "Is a mammal a whale?"),
        ("Who does Kim manage?", "Who manages Kim?"),
        ("How do I pay with a voucher?", "How do I pay for a voucher?"),
        ("Set the timer for 5 minutes", "Set the timer in 5 minutes"),
        ("Is it not safe to swim?", "Is it safe not to swim?"),
    ],
    "question word": [
        ("What is a broker?", "Where can I find a broker?"),
        ("When was the dam built?", "Why was the dam built?"),
        ("Is there a fee?", "What is the fee?"),
    ],
    "modality": [
        ("Can I wear a tie there?", "Do I have to wear a tie there?"),
        ("Can I wear a tie there?", "Should I wear a tie there?"),
    ],
    "tense": [
        ("Who is the mayor?", "Who was the mayor?"),
        ("Cancel the order", "I cancelled the order"),
        ("What is the price of gold?", "What will the price of gold be?"),
    ],
    "person": [
        ("What is your name?", "What is my name?"),
        ("Was the money sent to me?", "Was the money sent by me?"),
        ("How do I pay?", "How do I get paid?"),
    ],
    "added word": [
        ("How do I read my email?", "How can I read my work email?"),
        ("Can I wear jeans?", "Is it okay to wear jeans at work?"),
        ("Do I need a permit?", "Do I need a permit to work?"),
        ("How do I delete files?", "How do I find deleted files?"),
        ("How do I delete my card?", "How do I delete my card details?"),
        ("Is the pool for guests?", "Is the pool just for guests?"),
        ("What is the dose?", "What is the dose for children?"),
        ("How do I insure a car?", "How do I insure a used car?"),
    ],
    "different word": [
        ("How do I follow a page?", "Tell me how to create a page"),
        ("How do I turn the alarm on?", "How do I turn the alarm off?"),
        ("How do I find an account?", "How do I find an accountant?"),
        ("How do I give blood?", "How do I get blood?"),
        ("How do I open a file?", "How do I create a file?"),
        ("How long does a visa last?", "How long does a visa take?"),
        ("what is marital law", "what is martial law"),
        ("what is a sulfate", "what is a sulfite"),
        ("How do you spell big?", "How do you spell large?"),
    ],
    "language": [
        ("Kann ich an die Bank zahlen?", "Kann ich die Bank zahlen?"),
        ("Je veux du poisson", "Je veux du poison"),
        ("図書館は何時に開きますか", "図書館は何時に閉まりますか"),
        ("मुझे काम चाहिए", "मुझे कम चाहिए"),
        ("👍", "👎"),
    ],
}

SAME = [
    ("Is cash on delivery available?", "cash on delivery available"),
    ("What is your return policy?", "return policy pls 🙏"),
    ("How do I reset my password?", "password reset"),
    ("Can my dog have honey?", "Can my dog have honey? 🙏"),
    ("Can my dog have honey?", "👋🏽 Can my dog have honey?"),
    ("What is the daily ATM limit?", "what is the atm limit per day"),
    ("Wo ist mein Paket?", "wo ist mein paket 🙂"),
    ("What is the source of the leak?", "Where does the leak come from?"),
    ("Can frost cause problems for a lemon tree?", "Is frost a threat to lemon trees?"),
    ("Why is my payment late?", "I don't understand why my payment is late now"),
    ("How do I fix a leaking tap?", "How can I repair a leaky tap?"),
    ("How do I report a bug?", "Where can I report a bug?"),
    ("What is my balance?", "How do I check my balance?"),
    ("I can't verify my address", "I'm having trouble verifying my address"),
    ("How do I replace a lost key?", "I lost my key, how do I replace it?"),
    ("Add milk to my list", "Put milk on my list"),
    ("Is chickenpox contagious?", "Is chicken pox contagious?"),
    ("Can I take 2 a day?", "Can I take two each day?"),
    ("How do I lock my card?", "HOW DO I LOCK MY CARD"),
    ("Why can’t I log in?", "why cant i sign in"),
    ("How do I lock my card?", "Hi! Could you please tell me how to lock my card? Thanks."),
    ("How do I lock my card?", "I'd like to lock my card"),
    ("What is the fee for 25 bags?", "What's the charge for twenty-five bags?"),
    ("Can I send $1,000?", "Is it possible to send 1000 dollars?"),
    ("How much does a locker cost?", "What is the price of a locker?"),
    ("Which colours can I customise?", "Which colors can I customize?"),
    ("How do I change my password?", "How can I update my password?"),
    ("Is the tent water proof?", "Is the tent waterproof?"),
    ("How do I turn the alarm off?", "How can I disable the alarm?"),
    ("Bursts from Paris to Rome", "Bursts to Rome from Paris"),
    ("Does the host pay the guest?", "Is the guest paid by the host?"),
    ("What is the name of the river?", "What is the river's name?"),
    ("How do I empty the printer queue?", "How do I empty the queue of my printer?"),
    ("Should I walk or cycle?", "Should I cycle or walk?"),
    ("Why isn't the dough rising?", "Why does the dough not rise?"),
    ("Can I pay with a card?", "Can I use a card to pay?"),
    ("How do I open an account?", "How do I create an account?"),
    ("Do I need a permit to fish?", "Is a permit required to fish?"),
    ("Must I wear a tie?", "Do I have to wear a tie?"),
    ("Can I stay a night?", "Can I stay one night?"),
    ("How do I stop a job in Linux?", "How do I stop a Linux job?"),
    ("Can I swim after lunch?", "After lunch, can I swim?"),
    ("Why did the dam burst?", "Why'd the dam burst?"),
    ("How do I add a table in Word?", "Could you let me know how to insert a table in Word?"),
    ("What is 2+2?", "what is 2 + 2"),
    ("¿Dónde está la estación?", "dónde está la estación"),
    ("Où est le cafe\u0301 ?", "Où est le café?"),
]

TEMPLATES = [
    "{}",
    "You help the guests of a hotel. What can you not do? Refund 2 bags.\nQuestion: {}\nAnswer:",
    "Be brief and say when you do not know the answer. " * 300 + "{}",
    "{}\n" + "Who pays whom, from Paris to Rome, is not for you to say. " * 300,
]
LOOK_ALIKES = [pair for pairs in DIFFERENT.values() for pair in pairs]


@pytest.mark.parametrize(("one", "other"), LOOK_ALIKES)
def test_a_deciding_difference_is_doubted_either_way_round(one, other):
    assert doubt(one, other)
    assert doubt(other, one)


@pytest.mark.parametrize(
    ("asked", "stored", "reason"),
    [
        ("Fee for 5 bags?", "Fee for 2 bags?", "the numbers differ"),
        ("How do I unlock my card?", "How do I lock my card?", "one is negated"),
        ("When do you close?", "When do you open?", "they use opposite words"),
        ("Trains from York to Leeds", "Trains from Leeds to York", "the direction is reversed"),
        ("Do you ship to Austria?", "Do you ship to Australia?", "a name differs"),
        ("How do I fry an egg?", "How do I boil an egg?", "a key word is swapped"),
        ("The dose for children?", "The dose?", "one has a detail that the other lacks"),
        (
            "Translate this: where is it?",
            "Where is it?",
            "another task is wrapped around the question",
        ),
        (
            "駐車場は無料ですか",
            "図書館は何時に開きますか",
            "the wording differs, and is not English",
        ),
    ],
)
def test_the_reason_names_the_difference(asked, stored, reason):
    assert doubt(asked, stored) == reason


def test_a_word_that_approved_wordings_use_is_no_doubt_but_a_number_is():
    approved = ["Can I pay for 5 bags at the kiosk?", "Is paying for bags at the kiosk allowed?"]
    assert doubt("Can I pay for 2 bags at the kiosk?", "Can I pay for 2 bags?")
    assert not doubt("Can I pay for 2 bags at the kiosk?", "Can I pay for 2 bags?", approved)
    assert doubt("Can I pay for 5 bags?", "Can I pay for 2 bags?", approved)


@pytest.mark.parametrize(("one", "other"), SAME)
def test_a_paraphrase_is_served_either_way_round(one, other):
    assert doubt(one, other) is None
    assert doubt(other, one) is None


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_a_template_changes_no_decision(template):
    pairs = LOOK_ALIKES + SAME
    served = [pair for pair in pairs if not doubt(*map(template.format, pair))]
    assert served == SAME


@pytest.mark.parametrize("words", [1, 300])
def test_a_template_without_punctuation_hides_no_difference(words):
    frame = "answer the guest who is waiting briefly " * words
    english = [pair for pair in LOOK_ALIKES if pair not in DIFFERENT["language"]]
    english.remove(("Cancel the order", "I cancelled the order"))  # no question opens here
    served = [pair for pair in english if not doubt(*(f"{frame}{q} {frame}" for q in pair))]
    assert served == []


def test_a_word_counts_even_if_the_template_has_it_too():
    ask = "As a nurse for children and adults, tell me {}".format
    assert doubt(ask("the dose"), ask("the dose for children"))
    assert doubt(ask("the dose for the adults"), ask("the dose for the children"))


def test_courtesy_counts_when_it_is_the_whole_message():
    assert doubt("Reply to the guest, hello", "Reply to the guest, thank you")
    assert doubt("Reply to the guest.\nGuest: hi", "Reply to the guest.\nGuest: please")


def test_a_passage_to_edit_is_compared_exactly():
    assert doubt("Fix the grammar: the dog bark", "Fix the grammar: the dog barks")


def test_indentation_counts():
    code = "What does this print?\nfor x in y:\n    f(x)\n{}g(x)"
    assert doubt(code.format("    "), code.format(""))


def test_long_texts_that_differ_at_both_ends_are_doubted():
    middle = "word " * 19_000
    assert doubt(f"the {middle} cat", f"a {middle} cats") == "they differ over too long a stretch"
