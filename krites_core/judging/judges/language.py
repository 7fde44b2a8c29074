"""What every judge that asks a language model does, whichever way it reaches the model."""

import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from krites_core.context import Caller
from krites_core.errors import AbstentionError, JudgeError
from krites_core.judging.judges import prompt
from krites_core.judging.judges.failures import (
    BadRequestError,
    FutileError,
    RefusalError,
    UnusableReplyError,
    failure,
)
from krites_core.judging.judges.replies import Content, Reply, json_text
from krites_core.types import Case, Curated, Usage, Verdict

Schema = dict[str, Any]

# Text runs to about four characters a token, so a count this low means that some was dropped.
_MOST_CHARS_PER_TOKEN = 6
_SMALLEST_WINDOW_TOKENS = 1_024


@dataclass(frozen=True, slots=True)
class Query:
    """One request to a model.

    schema: what to hold the reply to, or None if `system` describes it.
    on_content: if given, the reply is streamed, and this gets all of it so far at each piece.
    was_cut: the reply to this request was cut off before, so the request has to change.
    plain: the server refuses options, so send none that is only for speed.
    """

    system: str
    text: str
    schema: Schema | None
    on_content: Callable[[Content], None] | None = None
    was_cut: bool = False
    plain: bool = False

    def with_schema_in_words(self) -> "Query":
        told = f"{self.system}\n\nReply with JSON of this schema:\n{json.dumps(self.schema)}"
        return replace(self, system=told, schema=None)


class LanguageJudge(ABC):
    """Sends the rubric and a case to a model, and accepts nothing but a clear verdict."""

    _may_drop_text = False
    """Whether its server might drop what overflows the model's window, and say nothing."""

    def __init__(self, id: str, *, structured: bool = True) -> None:
        self.id = id
        self._structured = structured
        self._plain = False
        self._cut_off: deque[int] = deque(maxlen=1_000)

    def judge(self, case: Case, *, early: Callable[[Verdict], None] | None = None) -> Verdict:
        """Blocks for one call. Raises `JudgeError` unless the reply is a clear verdict.

        With `early` the reply is streamed, and `early` gets the verdict before its reason comes.
        """
        text, shown = prompt.write(case)
        if not shown:
            raise AbstentionError("the case is too long to judge")
        least_tokens = len(text) / _MOST_CHARS_PER_TOKEN
        if self._may_drop_text and least_tokens > _SMALLEST_WINDOW_TOKENS:
            early = None  # Only the end of the reply says how much was read.

        def watch(content: Content) -> None:
            nonlocal early
            if early and (verdict := prompt.read_opening(json_text(content), shown)):
                tell, early = early, None
                tell(verdict)

        reply = self._whole_reply(Query(prompt.RUBRIC, text, prompt.SCHEMA, early and watch))
        read = reply.usage.input_tokens if reply.usage else 0
        if _SMALLEST_WINDOW_TOKENS <= read < least_tokens:
            raise AbstentionError(f"{self.id} read only part of the case", usage=reply.usage)
        try:
            return replace(prompt.read(reply.fields() or {}, shown), usage=reply.usage)
        except ValueError as error:
            raise UnusableReplyError(f"{self.id}'s reply {error}", usage=reply.usage) from None

    def draft(self, entry: Curated, count: int) -> list[str]:
        """Up to `count` other ways to ask for an entry. Blocks, or raises `JudgeError`."""
        return self.draft_beside(entry, count, ())[0][:count]

    def draft_beside(
        self, entry: Curated, count: int, other_questions: Sequence[str]
    ) -> tuple[list[str], Usage | None]:
        """Phrasings that are to keep clear of `other_questions`, and what the call cost."""
        text = prompt.write_drafting(entry, count, other_questions)
        reply = self._whole_reply(Query(prompt.DRAFTING, text, prompt.DRAFTING_SCHEMA))
        if not isinstance(written := (reply.fields() or {}).get("phrasings"), list):
            raise UnusableReplyError(
                f"{self.id}'s reply has no list of phrasings", usage=reply.usage
            )
        return [each for each in written if isinstance(each, str)], reply.usage

    def _whole_reply(self, query: Query) -> Reply:
        was_cut = hash(query.text) in self._cut_off
        with Caller(cache=False).entered():
            reply = self._ask(replace(query, was_cut=was_cut))
        if reply.ending == "whole":
            return reply
        if reply.ending == "refusal":
            raise RefusalError(f"{self.id}'s reply is a refusal", usage=reply.usage)
        if reply.ending == "odd":
            raise JudgeError(f"{self.id}'s reply did not end normally", usage=reply.usage)
        self._cut_off.append(hash(query.text))
        kind = FutileError if was_cut else UnusableReplyError
        raise kind(f"{self.id}'s reply was cut off at its token limit", usage=reply.usage)

    def _ask(self, query: Query) -> Reply:
        if not self._plain:
            with suppress(BadRequestError):
                return self._try(query if self._structured else query.with_schema_in_words())
        # Some servers refuse a schema, a stream or a setting. That was it only if this call works.
        reply = self._try(replace(query.with_schema_in_words(), on_content=None, plain=True))
        self._plain = True
        return reply

    def _try(self, query: Query) -> Reply:
        """A gateway that cannot stream may send a whole reply, in which an SDK finds no events."""
        on_content, is_empty = query.on_content, query.on_content is not None
        no_stream = f"{self.id} sent an empty stream"

        def hear(content: Content) -> None:
            nonlocal is_empty
            is_empty = is_empty and not content
            if on_content:
                on_content(content)

        try:
            reply = self._send(replace(query, on_content=on_content and hear))
        except Exception as error:
            # These two are what the SDKs and LangChain raise for a stream with no events.
            if is_empty and type(error) in (AssertionError, ValueError) and not error.__cause__:
                raise BadRequestError(no_stream) from None
            # Not chained: an SDK error quotes the response, which can quote the request.
            raise failure(error, self.id) from None
        if is_empty and not reply.usage and reply.ending in ("whole", "odd"):
            raise BadRequestError(no_stream)
        return reply

    @abstractmethod
    def _send(self, query: Query) -> Reply:
        """Make one request."""
