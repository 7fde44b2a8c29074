"""What a model's reply says about itself: whether it is whole, and what it cost."""

from collections.abc import Iterable

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, Generation

from krites_core import Usage
from krites_core.adapter import (
    always_gives_reason,
    finish_reasons,
    is_whole,
    usage_in,
    used_provider,
)


def is_usable(generation: Generation, provider: str | None) -> bool:
    """False for a reply that is empty, refused, cut off or malformed, or used a provider's tool."""
    metadata, said = generation.generation_info or {}, bool(generation.text.strip())
    reported = bool(metadata)  # Some completion LLMs pass on nothing of their provider's.
    if isinstance(generation, ChatGeneration):
        message = generation.message
        if getattr(message, "invalid_tool_calls", None) or message.additional_kwargs.get("refusal"):
            return False
        if ran_provider_tools(message) or used_provider(metadata):
            return False
        metadata, reported = metadata | message.response_metadata, True
        said = said or calls_tools(message)
    expected = reported and "krites" not in metadata and always_gives_reason(provider or "")
    return said and is_whole(finish_reasons([metadata]), expected=expected)


def calls_tools(message: BaseMessage) -> bool:
    return bool(
        getattr(message, "tool_calls", None) or "function_call" in message.additional_kwargs
    )


def ran_provider_tools(message: BaseMessage) -> bool:
    return used_provider(message.content, message.additional_kwargs, message.response_metadata)


def messages_in(generations: Iterable[Generation]) -> list[BaseMessage]:
    return [each.message for each in generations if isinstance(each, ChatGeneration)]


def usage_of(message: BaseMessage, model: str = "") -> Usage | None:
    told = message.response_metadata
    name, provider = told.get("model_name") or told.get("model"), told.get("model_provider")
    # Other hosts answer through these two classes too, so there the model's name says more.
    host = "" if provider in (None, "anthropic", "openai") else str(provider)
    return usage_in([getattr(message, "usage_metadata", None)], name or model, host)
