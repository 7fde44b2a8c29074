"""When the model's answer to a request is kept, and may be given again."""

from krites_core.language import asks_how_things_stand, is_about_now
from krites_core.policy import Policy
from krites_core.request import Request

_FLEETING_SECONDS = 300


def is_reusable(request: Request, policy: Policy) -> bool:
    """Whether this request may get a generated answer, and leave its own for others."""
    if not request.reuse_generated or request.ttl_seconds == 0:
        return False
    return policy.as_published or not is_about_now(request.question)


def needs_same_words(request: Request, policy: Policy) -> bool:
    """Without a tenant the next asker may be anyone, and one changed word may be their name."""
    return not (request.tenant or policy.share_answers)


def expiry(request: Request, policy: Policy, now: float) -> float | None:
    """A life that the app gave this call is taken as it is, and so is a policy of no expiry."""
    if request.ttl_seconds is not None:
        return now + request.ttl_seconds
    if policy.ttl_seconds and not policy.as_published and asks_how_things_stand(request.question):
        return now + min(policy.ttl_seconds, _FLEETING_SECONDS)
    return policy.expiry(now)
