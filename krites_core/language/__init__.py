"""What can be told from words alone: the guard, greetings, follow-ups and system prompts."""

from krites_core.language.courtesies import is_opening, without_courtesies
from krites_core.language.follow_ups import answers_a_question, leans_on_earlier_turns
from krites_core.language.present import asks_how_things_stand, is_about_now

__all__ = [
    "answers_a_question",
    "asks_how_things_stand",
    "is_about_now",
    "is_opening",
    "leans_on_earlier_turns",
    "without_courtesies",
]
