"""The step from a call's messages to a `Request`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from krites_core.adapter.providers import Settings
from krites_core.context import Caller
from krites_core.language import is_about_now, is_opening
from krites_core.request import CuratedFor, Obstacle, Request

_NO_QUESTION = "(no text)"


class Message(NamedTuple):
    """A message of any framework. A reply that calls tools has the role "tool", as results do."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    attachments: bool = False


class Conversation(NamedTuple):
    """What a call's messages amount to.

    asked: the place of the message that holds the question, if one does.
    history: there are earlier turns, beyond a welcome, greetings and thanks.
    replied: there are earlier replies of any kind.
    last_reply: the text of the latest one.
    dated: the question follows one about the present moment, and may lean on it.
    step: the call does not end on a user's question, as in an agent's step after a tool.
    """

    question: str
    system_prompt: str = ""
    asked: int | None = None
    attachments: bool = False
    history: bool = False
    replied: bool = False
    step: bool = False
    last_reply: str = ""
    dated: bool = False

    def request(
        self,
        scope: str,
        settings: Settings,
        caller: Caller,
        curated_for: CuratedFor,
        *,
        reuse: bool = True,
        replay_tools: bool = False,
        sent_to: str = "",
    ) -> Request:
        """`scope` must cover all but the question's text and the system prompt, history too.

        Pass `sent_to` only from the model call that sends this question and prompt there.
        """
        resumed = settings.resumes and self.replied
        prompt = "\n\n".join(filter(None, [settings.system_prompt, self.system_prompt]))
        live = settings.stateful or resumed or (settings.acts and not replay_tools)
        # For a model with no system role, an app sends its instructions as a first user message.
        unseen = settings.unseen or (self.history and not self.replied)
        # "history" comes last, since it alone may still let a curated answer through.
        obstacles: dict[Obstacle, bool] = {
            "step": self.step,
            "schema": settings.schema or settings.choices,
            "tools": settings.forced,
            "attachments": self.attachments,
            "unknown settings": settings.unknown,
            "unseen prompt": unseen and not _accepts(curated_for, prompt),
            "history": self.history or settings.history or resumed,
        }
        return Request(
            self.question,
            # An answer that was kept for longer may be too old for a call with a life of its own.
            scope if caller.ttl_seconds is None else f"{scope} {caller.ttl_seconds}",
            caller.tenant,
            system_prompt=prompt,
            curated_for=curated_for,
            obstacle=next((name for name, applies in obstacles.items() if applies), None),
            tools=settings.tools,
            last_reply=self.last_reply,
            sent_to=sent_to,
            # What follows a question, such as a tool's result, was a reply to those very words.
            exact=self.step or settings.schema,
            reuse_generated=reuse and not (live or self.dated),
            audience=caller.audience,
            ttl_seconds=caller.ttl_seconds,
        )


def _accepts(curated_for: CuratedFor, prompt: str) -> bool:
    return bool(curated_for(prompt)) if callable(curated_for) else curated_for == "all"


def read_messages(messages: Sequence[Message]) -> Conversation:
    """The last user message is the question, and all system messages are the system prompt."""
    turns = [n for n, message in enumerate(messages) if message.role != "system"]
    asked = next((n for n in reversed(turns) if messages[n].role == "user"), None)
    question = "" if asked is None else messages[asked].text
    earlier = [messages[n] for n in turns if n != asked]
    spoken = [(m.role, m.text) for m in earlier if m.role == "user" or m.role == "assistant"]
    return Conversation(
        question if question.strip() else _NO_QUESTION,
        "\n\n".join(message.text for message in messages if message.role == "system"),
        asked,
        attachments=any(message.attachments for message in messages),
        history=bool(earlier) and not (len(spoken) == len(earlier) and is_opening(spoken)),
        replied=any(message.role != "user" for message in earlier),
        step=not question.strip() or asked != turns[-1],
        last_reply=next((text for role, text in reversed(spoken) if role == "assistant"), ""),
        dated=any(role == "user" and is_about_now(text) for role, text in spoken[-2:]),
    )
