"""Turns counted tokens into US dollars, at the list prices that ship with genai-prices."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from krites_core.errors import ConfigError
from krites_core.monitoring.stats import Stats, TokenTotals
from krites_core.types import Usage

Prices = Mapping[str, tuple[float, float]]
"""By model: dollars for a million input tokens, and for a million output tokens."""

# The frameworks' names for providers, where the library has another.
_PROVIDERS = {"bedrock_converse": "aws", "amazon_bedrock": "aws", "azure_openai": "azure"}


@dataclass(frozen=True, slots=True)
class Money:
    """US dollars. An amount is None if none of its calls came with token counts and a price.

    spent_on_misses, spent_on_judge: what those calls cost.
    saved_by_generated: what the generated answers that were served again had cost.
    saved_by_curated: an estimate, as no call was made: each hit at the mean generated call.
    saved_in_shadow: the same estimate, for what shadow mode would have served.
    unpriced: models with no known price. Their calls count as free.
    """

    spent_on_misses: float | None
    spent_on_judge: float | None
    saved_by_generated: float | None
    saved_by_curated: float | None
    saved_in_shadow: float | None
    unpriced: list[str]


def money(stats: Stats, prices: Prices) -> Money:
    """`prices` add to the library's, and outrank them."""
    for model, pair in prices.items():
        if not all(0 <= price < math.inf for price in pair):
            raise ConfigError(f"the price of {model!r} must be two numbers, 0 or more")
    unpriced: set[str] = set()

    def total(purpose: str) -> float | None:
        used = stats.tokens.get(purpose, {})
        costs = {model: _total_cost(model, tokens, prices) for model, tokens in used.items()}
        unpriced.update(model for model, each in costs.items() if each is None)
        known = [each for each in costs.values() if each is not None]
        return sum(known) if known else None

    generated, judge, saved = total("generated"), total("judge"), total("saved")
    calls = sum(tokens.calls for tokens in stats.tokens.get("generated", {}).values())

    def estimate(hits: int) -> float | None:
        return None if generated is None else hits * generated / calls

    reused = stats.hits.get("generated", 0)
    return Money(
        spent_on_misses=generated,
        spent_on_judge=judge if stats.judge_calls else 0.0,
        saved_by_generated=saved if reused else 0.0,
        saved_by_curated=estimate(sum(stats.hits.values()) - reused),
        saved_in_shadow=estimate(sum(stats.shadow_hits.values())),
        unpriced=sorted(unpriced),
    )


def _total_cost(model: str, tokens: TokenTotals, prices: Prices) -> float | None:
    if model in prices:
        return cost(Usage(model, tokens.input_tokens, tokens.output_tokens), prices)
    # The mean call is priced, since the sum would pass for one call at the long-prompt rate.
    names = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    mean = {name: round(getattr(tokens, name) / max(tokens.calls, 1)) for name in names}
    each = cost(Usage(model, provider=tokens.provider, **mean), prices)
    return None if each is None else each * tokens.calls


def cost(usage: Usage, prices: Prices) -> float | None:
    """What one call cost, or None if its model has no known price."""
    if usage.model in prices:
        per_input, per_output = prices[usage.model]
        return (usage.input_tokens * per_input + usage.output_tokens * per_output) / 1e6
    if usage.provider == "ollama":
        return 0.0
    import genai_prices

    cached = min(usage.cached_tokens, usage.input_tokens)
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
    )
    model = usage.model.removeprefix("models/")  # Gemini's API puts this before its names.
    # The library finds most providers by the model's name, but not Bedrock or Groq. A name with a
    # slash is sold by many hosts at many prices, so its provider is not guessed.
    guesses = [] if "/" in model else ["aws", "groq"]
    for provider in (_PROVIDERS.get(usage.provider, usage.provider) or None, None, *guesses):
        with suppress(LookupError):
            price = genai_prices.calc_price(tokens, model, provider_id=provider)
            return float(price.total_price)
    return None
