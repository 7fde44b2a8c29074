import genai_prices
import pytest

from krites_core import Curated, Request, Usage, Verdict
from krites_core.monitoring.prices import cost, money

HOUSE = {"house": (2.0, 10.0)}
RESET = Curated("How do I reset my password?", "Use the link.")


def generate(krites, question, *usage):
    krites.finish(Request(question), "An answer.", usage=Usage(*usage))


def test_hits_spending_and_the_judge_are_priced_apart(make, judge, embedder):
    judge.decide = lambda case: Verdict(None, usage=Usage("house", 500, 0))
    krites = make(curated=[RESET])
    generate(krites, "Short?", "house", 1_000, 100)
    generate(krites, "Long?", "house", 3_000, 300)
    near = embedder.place("Near?", near=RESET.question, cosine=0.8)
    for question in ("Short?", "Short?", RESET.question, near):
        krites.lookup(question)
    assert krites.drain(30)
    found = money(krites.stats(), HOUSE)
    assert found.spent_on_misses == pytest.approx(0.003 + 0.009)
    assert found.saved_by_generated == pytest.approx(2 * 0.003)
    assert found.saved_by_curated == pytest.approx(0.006)
    assert found.spent_on_judge == pytest.approx(0.001)
    assert (found.saved_in_shadow, found.unpriced) == (0, [])


def test_many_short_calls_are_not_priced_as_one_long_prompt(make):
    def listed(tokens):
        usage = genai_prices.Usage(input_tokens=tokens, output_tokens=0)
        return float(genai_prices.calc_price(usage, "claude-sonnet-4-5").total_price)

    assert listed(300_000) > 1.5 * 3 * listed(100_000)
    krites = make()
    for number in range(3):
        generate(krites, f"Question {number}?", "claude-sonnet-4-5", 100_000, 0)
    assert money(krites.stats(), {}).spent_on_misses == pytest.approx(3 * listed(100_000))


def test_cache_writes_and_geminis_long_names_are_priced_at_list(make):
    written = Usage("claude-sonnet-4-5", 100_000, 0, cache_write_tokens=100_000)
    (krites := make()).finish(Request("Hi?"), "An answer.", usage=written)
    assert money(krites.stats(), {}).spent_on_misses == pytest.approx(0.375)
    assert cost(Usage("models/gemini-2.5-flash", 1_000_000, 0), {}) == pytest.approx(0.3)


def test_a_given_price_outranks_the_librarys(make):
    generate(krites := make(), "Hi?", "claude-haiku-4-5", 1_000_000, 0)
    assert money(krites.stats(), {"claude-haiku-4-5": (7, 0)}).spent_on_misses == 7


def test_an_unknown_model_is_unpriced_rather_than_free(make):
    generate(krites := make(), "Hi?", "house", 1_000, 100)
    krites.lookup("Hi?")
    found = money(krites.stats(), {})
    assert (found.spent_on_misses, found.saved_by_generated) == (None, None)
    assert found.unpriced == ["house"]


def test_unpriced_calls_never_raise_the_estimate(make):
    krites = make(curated=[RESET])
    generate(krites, "One?", "house", 1_000, 100)
    generate(krites, "Two?", "other", 1_000, 100)
    krites.lookup(RESET.question)
    assert money(krites.stats(), HOUSE).saved_by_curated == pytest.approx(0.003 / 2)


def test_shadow_hits_save_nothing_yet(make):
    krites = make(shadow=True)
    generate(krites, "Hi?", "house", 1_000, 100)
    krites.lookup("Hi?")
    found = money(krites.stats(), HOUSE)
    assert (found.saved_by_generated, found.saved_by_curated) == (0, 0)
    assert found.saved_in_shadow == pytest.approx(0.003)


@pytest.mark.parametrize(
    ("model", "given", "listed_by"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "", "aws"),
        ("amazon.nova-lite-v1:0", "bedrock_converse", "aws"),
        ("llama-3.3-70b-versatile", "", "groq"),
        ("llama-3.3-70b-versatile", "openai", "groq"),
        ("openai/gpt-oss-20b", "groq", "groq"),
        ("openai/gpt-oss-20b", "openrouter", "openrouter"),
        ("gemini-2.5-flash", "google_genai", "google"),
    ],
)
def test_a_model_is_priced_as_its_provider_lists_it(make, model, given, listed_by):
    krites = make()
    krites.finish(Request("Hi?"), "Hello.", usage=Usage(model, 1_000, 100, provider=given))
    tokens = genai_prices.Usage(input_tokens=1_000, output_tokens=100)
    listed = genai_prices.calc_price(tokens, model, provider_id=listed_by).total_price
    assert money(krites.stats(), {}).spent_on_misses == pytest.approx(float(listed))


def test_a_model_that_many_hosts_sell_is_not_guessed_and_a_local_one_is_free():
    assert cost(Usage("openai/gpt-oss-20b", 1_000, 100), {}) is None
    assert cost(Usage("deepseek-r1:8b", 1_000, 100, provider="ollama"), {}) == 0


def test_cached_prompt_tokens_cost_less(make):
    krites = make()
    krites.finish(
        Request("Hi?"), "Hello.", usage=Usage("claude-haiku-4-5", 1_000, 0, cached_tokens=900)
    )
    # $1 for a million input tokens, and a tenth of that from the prompt cache.
    assert money(krites.stats(), {}).spent_on_misses == pytest.approx((100 + 90) / 1e6)
