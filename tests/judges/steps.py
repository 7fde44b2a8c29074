from krites_core.judging.probation import WRONG_CASES, Refusals


def as_if_tried(krites, judge_id="claude-haiku-5-5"):
    """Has the store remember that this model refused the wrong cases."""
    krites._runtime.store.table("probation", Refusals).put(judge_id, Refusals(len(WRONG_CASES)))
