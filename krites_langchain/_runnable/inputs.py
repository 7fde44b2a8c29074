"""Finds the question in a Runnable's input, and pins down everything around it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue

from krites_core.adapter import Conversation, UncacheableError, exactly
from krites_langchain._messages import read_conversation, stable

QUESTION_KEYS = ("question", "input", "query", "messages")
_HISTORY_KEYS = ("chat_history", "history", "messages")
_STEP_KEYS = ("agent_scratchpad", "intermediate_steps")
_EMPTY: tuple[object, ...] = (None, "", [], {}, ())


class RunInput(NamedTuple):
    """An input.

    messages: those that held the question, if it was not a bare string.
    rest: all of the input but the question and the system prompt.
    """

    input: Any
    messages: list[BaseMessage]
    conversation: Conversation
    rest: object

    @property
    def given(self) -> Mapping[Any, Any]:
        return self.input if isinstance(self.input, Mapping) else {}

    @property
    def opening(self) -> list[BaseMessage]:
        return self.messages or [HumanMessage(self.conversation.question)]


def read_input(value: Any, question_key: str | None, thread: Mapping[str, Any]) -> RunInput:
    """`thread` is the state that earlier turns have left in a graph.

    Raises `UncacheableError` if there is no question, or the rest cannot be compared.
    """
    key, asking, others = None, value, {}
    if isinstance(value, Mapping):
        key = question_key or _question_key(value)
        if key not in value:
            raise UncacheableError("no question was found in the input; pass question_key")
        asking, others = value[key], {name: item for name, item in value.items() if name != key}
    if isinstance(asking, BaseMessage | dict):
        asking = [asking]
    if not isinstance(asking, str | list | tuple | PromptValue):
        raise UncacheableError(f"the question is {type(asking)}, not text or messages")
    messages = [] if isinstance(asking, str) else convert_to_messages(asking)

    earlier: list[BaseMessage] = []
    unread, lines, pinned = False, [], dict(others)
    for held in (thread, others):
        for name, item in sorted(held.items()):
            if item in _EMPTY:
                continue
            items = item if isinstance(item, list | tuple) else [item]
            if turns := _as_messages(items):
                earlier += turns
                pinned[name] = stable(turns)
            elif held is thread or name in _HISTORY_KEYS or isinstance(items[0], tuple):
                unread = True
            else:
                # Such an input, a language say, can change the right answer as a prompt can.
                lines.append(f"{name}: {item}")
    latest = [{"type": "human", "content": asking}] if isinstance(asking, str) else messages
    conversation, rest = read_conversation([*earlier, *latest])
    conversation = conversation._replace(
        system_prompt="\n".join([conversation.system_prompt, *lines]).strip(),
        history=conversation.history or unread,
        step=conversation.step or any(others.get(name) for name in _STEP_KEYS),
    )
    return RunInput(value, messages, conversation, [key, bool(messages), exactly([rest, pinned])])


def _question_key(value: Mapping[str, Any]) -> str | None:
    named = [key for key in QUESTION_KEYS if value.get(key)]
    rest = [key for key in value if key not in _HISTORY_KEYS] or list(value)
    return next(iter(named or (rest if len(rest) == 1 else ())), None)


def _is_turn(value: Any) -> bool:
    """In any of LangChain's spellings: an object, a `(role, text)` pair or a dict with a role."""
    return isinstance(value, BaseMessage | tuple) or (isinstance(value, dict) and "role" in value)


def _as_messages(items: Sequence[Any]) -> list[BaseMessage]:
    try:
        return convert_to_messages(items) if all(map(_is_turn, items)) else []
    except (ValueError, NotImplementedError):  # Such as pairs of a question and its answer.
        return []
