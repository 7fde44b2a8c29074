"""When the model's answer to a request is kept, and may be given again."""

from krites_core.language import is_about_now
from krites_core.policy import Policy
from krites_core.request import Request


def is_reusable(request: Request, policy: Policy) -> bool:
    """Whether this request may get a generated answer, and leave its own for others."""
    if not request.reuse_generated or request.ttl_seconds == 0:
        return False
    return policy.as_published or not is_about_now(request.question)


def needs_same_words(request: Request, policy: Policy) -> bool:
    """Without a tenant the next asker may be anyone, and one changed word may be their name."""
    return not (request.tenant or policy.share_answers)


def expiry(request: Request, policy: Policy, now: float) -> float | None:
    return policy.expiry(now) if request.ttl_seconds is None else now + request.ttl_seconds
