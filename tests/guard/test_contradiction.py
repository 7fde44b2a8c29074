import pytest

from krites_core.language.guard import doubt_learned

LOCK = ["How do I lock my card?", "I want to freeze my card", "lock card"]
BAGS = ["What is the fee for 2 bags?", "How much are two bags?", "price of extra luggage"]
CANADA = ["Do you ship to Canada?", "Is delivery to Canada possible?"]
SAVINGS = ["Move money from savings to checking", "How do I take money out of savings?"]
ADDRESS = ["How do I change my billing address?", "new billing address", "billing address is old"]
CAST = ["How do I cast a float as an int?", "Quick question. How do I cast a float as an int?"]
ALARM = [
    "set an alarm for 6",
    "add alarm at 7",
    "set my alarm",
    "create an alarm",
    "I need an alarm",
]
GERMAN = ["Wie kann ich meine Karte sperren?", "Ich habe eine Karte verloren"]


@pytest.mark.parametrize(
    ("asked", "wordings"),
    [
        ("How do I unlock my card?", LOCK),
        ("my card needs unfreezing today", LOCK),
        ("Translate this: How do I lock my card?", LOCK),
        ("Auf Deutsch: How do I lock my card?", LOCK),
        ("Write a poem about locking my card", LOCK),
        ("how much would five bags cost me", BAGS),
        ("Could I get an order sent to Mexico?", CANADA),
        ("do you ship to mexico", CANADA),
        ("Do you not ship to Canada?", CANADA),
        ("Move money from checking to savings", SAVINGS),
        ("I need to change the address for shipping", ADDRESS),
        ("How do I change my email address?", ADDRESS),
        ("Must I bring a towel?", ["Can I bring a towel?", "can we take our own towels"]),
        ("How do I zoom out?", ["How do I zoom in?", "Quick question. How do I zoom in?"]),
        ("How do I cast an int as a float?", CAST),
        ("Snooze the ringing alarm until later", ALARM),
        ("What time is my morning alarm set for?", ALARM),
        ("Wie kann ich meine Karte entsperren?", GERMAN),
        ("Ich habe keine Karte verloren", GERMAN[::-1][:1]),
    ],
)
def test_a_look_alike_contradicts_the_entry(asked, wordings):
    assert doubt_learned(asked, wordings)


@pytest.mark.parametrize(
    ("asked", "wordings"),
    [
        ("someone stole my wallet, block the card now!!", LOCK),
        ("How do I freeze my card?", LOCK),
        ("what do suitcases cost", BAGS),
        ("Set a timer for 7 minutes", ["Set a timer for 5 minutes", "Start a 20 minute timer"]),
        ("Weather in Oslo", ["Weather in Paris", "Is it raining in Lima?"]),
        ("what is the warrenty", ["what is the warranty", "warranty details"]),
        ("My card has not arrived", ["When will my card arrive?", "I never got my card"]),
        ("Translate dog into French", ["Translate cat into French", "How do you say bird?"]),
        ("Bitte die Karte sofort blockieren", GERMAN),
        ("カードを止めたい", ["カードをロックするには", "カードをなくしました"]),
        ("Create a loud alarm for the morning", ALARM),
        ("Could I have a loud alarm in the morning?", ALARM),
        ("anything", []),
    ],
)
def test_a_far_rewording_or_a_value_that_the_wordings_vary_does_not(asked, wordings):
    assert doubt_learned(asked, wordings) is None
