from hypothesis import given, settings
from hypothesis import strategies as st

from krites_core.language.guard import doubt, doubt_learned
from krites_core.language.guard.checks import Reason
from krites_core.language.guard.english.vocabulary import GRAMMAR

REASONS = {None, *(reason.value for reason in Reason)}
OTHERS = ["paid", "get", "use", "not", "or", "turn", "off", "Kim's", "2", "ten", "$5"]
PIECES = [*sorted(GRAMMAR), *OTHERS, *"?\"'-\n"]
phrases = st.lists(st.sampled_from(PIECES), max_size=12)
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@seeded
@given(st.text(), st.text())
def test_any_text_gets_a_reason_from_a_fixed_list(one, other):
    assert doubt(f"What is {one}", f"What is {other}") in REASONS
    assert doubt(one, other) in REASONS
    assert doubt_learned(one, [other, f"Why {one}"]) in REASONS


@seeded
@given(phrases, st.randoms(use_true_random=False))
def test_shuffled_words_get_a_reason_from_a_fixed_list(words, random):
    assert doubt(" ".join(words), " ".join(random.sample(words, len(words)))) in REASONS


@seeded
@given(phrases, phrases, st.sampled_from(["417", "≥"]))
def test_a_number_or_symbol_is_doubted_wherever_it_stands(before, after, word):
    assert doubt(" ".join([*before, word, *after]), " ".join(before + after))
