"""What a conversation or a system prompt means for serving curated answers."""

from krites_core.chat.follow_ups import leans_on_earlier_turns
from krites_core.chat.opening import is_opening

__all__ = ["is_opening", "leans_on_earlier_turns"]
