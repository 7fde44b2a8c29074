"""The kit that adapters are built from. It holds the rules, so that an adapter only translates."""

from krites_core.adapter.calls import Answer, Call, keeping_caller, kept
from krites_core.adapter.faults import UncacheableError, tolerated
from krites_core.adapter.fingerprint import describe, exactly, model_state
from krites_core.adapter.messages import Conversation, Message, read_messages
from krites_core.adapter.plain import SeenModels, pack, relabel, unpack
from krites_core.adapter.providers import TRANSPORT, Settings, read_settings
from krites_core.adapter.racing import Race, RaceLostError
from krites_core.adapter.runs import RunRecord
from krites_core.adapter.shared import shared_krites
from krites_core.adapter.sources import is_framework
from krites_core.endings import always_gives_reason, finish_reasons, is_whole, usage_in

__all__ = [
    "TRANSPORT",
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
    "describe",
    "exactly",
    "finish_reasons",
    "is_framework",
    "is_whole",
    "keeping_caller",
    "kept",
    "model_state",
    "pack",
    "read_messages",
    "read_settings",
    "relabel",
    "shared_krites",
    "tolerated",
    "unpack",
    "usage_in",
]
