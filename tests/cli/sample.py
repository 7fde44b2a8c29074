import pytest

from krites_core import Curated

RESET = Curated("How do I reset my password?", "Use the reset link.", "reset")
LOCK = Curated("How do I lock my card?", "Switch on Lock.", "lock")
FAQ = [RESET, LOCK]
HOSTILE = "[red]<b>x</b> \x1b[2J\x1b]0;title\x07 \x9b31m \u202egnirts"
HOSTILE_SHOWN = r"[red]<b>x</b> \x1b[2J\x1b]0;title\x07 \x9b31m \u202egnirts"

on_every_store = pytest.mark.parametrize("store", ["sqlite", "redis", "postgres"], indirect=True)
