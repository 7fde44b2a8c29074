"""The kit that adapters are built from. It holds the rules, so that an adapter only translates."""

from krites_core.adapter.calls import Answer, CachedCall, RunRecord, drop_reply, kept
from krites_core.adapter.fingerprint import describe, exactly, identify, model_state
from krites_core.adapter.messages import Conversation, Message, read_messages
from krites_core.adapter.pieces import UncacheableError, check_wrapper, shared_krites, tolerated
from krites_core.adapter.plain import pack, relabel, unpack
from krites_core.adapter.providers import Settings, read_settings, shaping, used_provider
from krites_core.adapter.sources import anthropic_url, is_framework
from krites_core.judging.endings import (
    always_gives_reason,
    field_of,
    finish_reasons,
    is_whole,
    total_usage,
    usage_in,
)

__all__ = [
    "Answer",
    "CachedCall",
    "Conversation",
    "Message",
    "RunRecord",
    "Settings",
    "UncacheableError",
    "always_gives_reason",
    "anthropic_url",
    "check_wrapper",
    "describe",
    "drop_reply",
    "exactly",
    "field_of",
    "finish_reasons",
    "identify",
    "is_framework",
    "is_whole",
    "kept",
    "model_state",
    "pack",
    "read_messages",
    "read_settings",
    "relabel",
    "shaping",
    "shared_krites",
    "tolerated",
    "total_usage",
    "unpack",
    "usage_in",
    "used_provider",
]
