from krites_core.judging.probation import WRONG_CASES, Standing


def as_if_tried(krites, judge_id="claude-haiku-5-5"):
    """Has the store remember that this model refused the wrong cases."""
    krites._runtime.store.table("probation", Standing).put(judge_id, Standing(len(WRONG_CASES)))
