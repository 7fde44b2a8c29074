"""Replays logs through the real cache, and recommends thresholds."""
