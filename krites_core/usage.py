"""What a model call cost."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that one model call took.

    cached_tokens: how many of the input tokens came from the provider's prompt cache.
    cache_write_tokens: how many of them were written to that cache, which can cost more.
    provider: who ran the model, such as "groq", where its name alone does not give the price.
    """

    model: str
    input_tokens: int
    output_tokens: int
    _: KW_ONLY
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    provider: str = ""
