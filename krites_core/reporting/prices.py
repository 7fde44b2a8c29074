"""Turns counted tokens into US dollars, at the list prices that ship with genai-prices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from krites_core.errors import ConfigError
from krites_core.reporting.stats import Stats, Tokens

Prices = Mapping[str, tuple[float, float]]
"""By model: dollars for a million input tokens, and for a million output tokens."""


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
        costs = {model: _cost(model, tokens, prices) for model, tokens in used.items()}
        unpriced.update(model for model, cost in costs.items() if cost is None)
        known = [cost for cost in costs.values() if cost is not None]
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


def _cost(model: str, tokens: Tokens, prices: Prices) -> float | None:
    if model in prices:
        per_input, per_output = prices[model]
        return (tokens.input_tokens * per_input + tokens.output_tokens * per_output) / 1e6
    from genai_prices import Usage, calc_price

    # The mean call is priced, since the sum would pass for one call at the long-prompt rate.
    mean = Usage(
        input_tokens=round(tokens.input_tokens / tokens.calls),
        output_tokens=round(tokens.output_tokens / tokens.calls),
    )
    try:
        return float(calc_price(mean, model).total_price) * tokens.calls
    except LookupError:
        return None
