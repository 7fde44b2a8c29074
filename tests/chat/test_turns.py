import pytest

from krites_core.language import is_opening, leans_on_earlier_turns

COURTESIES = [
    "hi", "Hiii!!", "Good morning, team :)", "hey there 👋🏽", "🙏", "Thanks a lot for the help!",
    "hello, how are you doing today?", "ok thanks", "¡Buenos días!", "Grüß Gott", "Cześć", "你好！",
    "Здравствуйте", "مرحباً", "नमस्ते", "안녕하세요", "ありがとうございます", "สวัสดีครับ", "Γεια σας",
    "Hi, I have a question",
]  # fmt: skip
FACTS = [
    "hi, I'm on the old plan", "hello, kayaks", "no thanks", "yes", "ok", "thanks for the refund",
    "hi 2", "🛶", "hola, tengo el plan antiguo", "你好，我要退款", "how is it?", "hi " * 5000,
]  # fmt: skip


@pytest.mark.parametrize("text", COURTESIES)
def test_a_courtesy_and_its_reply_leave_the_conversation_open(text):
    assert is_opening([("user", text), ("assistant", "Good to see you.")])


@pytest.mark.parametrize("text", FACTS, ids=lambda text: text[:30])
def test_anything_else_from_the_user_ends_the_opening(text):
    assert not is_opening([("user", "hi"), ("assistant", "Hello!"), ("user", text)])


def test_a_welcome_is_an_opening_but_the_end_of_a_trimmed_conversation_is_not():
    assert is_opening([])
    assert is_opening([("assistant", "Welcome to the shop!")])
    assert is_opening([("assistant", "What can I do for you?")])
    assert not is_opening([("assistant", "The kayak is 40 a day.")])
    assert not is_opening([("assistant", "The kayak is 40 a day."), ("user", "thanks")])


def test_the_assistant_may_be_greeted_by_the_name_it_gave():
    assert is_opening([("assistant", "Hi, I'm Ava."), ("user", "hello Ava")])
    assert not is_opening([("assistant", "Hi."), ("user", "hello Ava")])


@pytest.mark.parametrize(
    "question",
    [
        "How much is it?", "and for two?", "What about Sundays?", "why?", "Can I return them?",
        "how long does that take", "What's the price of it?", "the second one", "How much?",
        "Can I pay by card instead?", "how long does it take?", "How do I cancel this?",
        "Why can't I see my refund in?", "what's the nutritional info for", "Mastercard is?",
    ],
)  # fmt: skip
def test_a_follow_up_leans_on_earlier_turns(question):
    assert leans_on_earlier_turns(question)


@pytest.mark.parametrize(
    "question",
    [
        "How do I reset my password?", "I lost my card, how do I replace it?", "refund policy",
        "Is it possible to pay by card?", "How long does it take to get a refund?",
        "Is there a fee for returns?", "What is this charge on my statement?",
    ],
)  # fmt: skip
def test_a_whole_question_does_not(question):
    assert not leans_on_earlier_turns(question)


def test_known_wordings_show_that_a_question_lacks_its_object():
    wordings = ["Card activation", "Activate my card, please", "I got a card. My bank sent it."]
    assert leans_on_earlier_turns("How do I activate?", wordings)
    assert not leans_on_earlier_turns("How do I activate?")
    assert not leans_on_earlier_turns("How do I activate a new card?", wordings)
