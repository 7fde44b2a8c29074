"""What can be told from words alone: the guard, greetings, follow-ups and system prompts."""

from krites_core.language.follow_ups import leans_on_earlier_turns
from krites_core.language.opening import is_opening

__all__ = ["is_opening", "leans_on_earlier_turns"]
