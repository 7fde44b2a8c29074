"""The keys under which a request's records are stored."""

from krites_core.audiences import labels
from krites_core.request import Request
from krites_core.storage.records import Keys, audience_parts, form, pointer_partition
from krites_core.text import checked_name, digest, normalise


def keys_of(request: Request, instructions: str) -> Keys:
    """`instructions` are the system prompt and tools that verdicts are tied to, or "".

    Keys are digests, so the text of a scope is never stored.
    """
    question, tenant = normalise(request.question), checked_name(request.tenant, "tenant")
    audience, wording = labels(request.audience), digest(question)
    pointers = pointer_partition(tenant, instructions, audience)
    generated = digest(tenant, request.scope, request.system_prompt, *audience_parts(audience))
    # What a person decided about the question alone also holds where the model has tools.
    given_under = (
        [instructions, ""] if instructions and instructions == request.tool_list else [instructions]
    )
    forms = tuple(form(question, text, who) for text in given_under for who in (tenant, None))
    case, answer = digest(pointers, wording), digest(generated, wording)
    return Keys(wording, case, answer, pointers, generated, forms)
