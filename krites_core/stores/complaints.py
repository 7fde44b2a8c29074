"""Takes a question out of review once no thumbs-down on it stands."""

from dataclasses import replace
from itertools import takewhile

from krites_core.policy import Policy
from krites_core.stores.base import Store


def end_review(store: Store, policy: Policy, form: str, now: float) -> None:
    """Each way of typing the question that was asked meanwhile has a case of its own."""
    if not store.sizes(now).queued_by_why.get("feedback"):
        return
    for case in list(takewhile(lambda case: case.why == "feedback", store.all_queued())):
        if case.asked.form == form and store.drop_feedback_case(case.asked):
            verdict = store.verdict(case.asked.key)
            if verdict and verdict.disputed:  # The thumbs-down had taken over its case.
                store.enqueue(replace(case, why="disagreement"), policy)
