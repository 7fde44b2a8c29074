"""Learned serving: verdicts predict the curated answer for a question never seen before."""

from krites_core.learning.learner import Guess, Learner

__all__ = ["Guess", "Learner"]
