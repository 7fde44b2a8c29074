"""The kit that adapters are built from. It holds the rules, so that an adapter only translates."""

from krites_core.adapter.calls import Answer, Call, drop_reply, kept
from krites_core.adapter.faults import UncacheableError, tolerated
from krites_core.adapter.fingerprint import describe, exactly, model_state
from krites_core.adapter.messages import Conversation, Message, read_messages
from krites_core.adapter.plain import SeenModels, pack, relabel, unpack
from krites_core.adapter.providers import Settings, read_settings, shaping, used_provider
from krites_core.adapter.racing import Race, RaceLostError
from krites_core.adapter.runs import RunRecord, check_version
from krites_core.adapter.shared import shared_krites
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
    "Call",
    "Conversation",
    "Message",
    "Race",
    "RaceLostError",
    "RunRecord",
    "SeenModels",
    "Settings",
    "UncacheableError",
    "always_gives_reason",
    "anthropic_url",
    "check_version",
    "describe",
    "drop_reply",
    "exactly",
    "field_of",
    "finish_reasons",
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
