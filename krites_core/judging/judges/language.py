"""What every judge that asks a language model does, whichever way it reaches the model."""

import json
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from dataclasses import replace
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
from krites_core.judging.judges.replies import Reply
from krites_core.types import Case, Usage, Verdict

Schema = dict[str, Any]


class LanguageJudge(ABC):
    """Sends the rubric and a case to a model, and accepts nothing but a clear verdict."""

    def __init__(self, id: str, *, structured: bool = True) -> None:
        self.id = id
        self._structured = structured
        self._cut_off: deque[int] = deque(maxlen=1_000)

    def judge(self, case: Case) -> Verdict:
        """Blocks for one call. Raises `JudgeError` unless the reply is a clear verdict."""
        text, shown = prompt.write(case)
        if not shown:
            raise AbstentionError("the case is too long to judge")
        reply = self._whole_reply(prompt.RUBRIC, text, prompt.SCHEMA)
        try:
            return replace(prompt.read(reply.fields() or {}, shown), usage=reply.usage)
        except ValueError as error:
            raise UnusableReplyError(f"{self.id}'s reply {error}", usage=reply.usage) from None

    def complete(
        self, system: str, text: str, schema: Schema
    ) -> tuple[dict[str, Any], Usage | None]:
        """Ask the model for a JSON object. Blocks for one call, or raises `JudgeError`.

        Not every model can be held to `schema`, so check the fields that you use.
        """
        reply = self._whole_reply(system, text, schema)
        if (fields := reply.fields()) is None:
            raise UnusableReplyError(f"{self.id}'s reply is not a JSON object", usage=reply.usage)
        return fields, reply.usage

    def _whole_reply(self, system: str, text: str, schema: Schema) -> Reply:
        was_cut = hash(text) in self._cut_off
        with Caller(cache=False).entered():
            reply = self._ask(system, text, schema, was_cut=was_cut)
        if reply.ending == "whole":
            return reply
        if reply.ending == "refusal":
            raise RefusalError(f"{self.id}'s reply is a refusal", usage=reply.usage)
        if reply.ending == "odd":
            raise JudgeError(f"{self.id}'s reply did not end normally", usage=reply.usage)
        self._cut_off.append(hash(text))
        kind = FutileError if was_cut else UnusableReplyError
        raise kind(f"{self.id}'s reply was cut off at its token limit", usage=reply.usage)

    def _ask(self, system: str, text: str, schema: Schema, *, was_cut: bool) -> Reply:
        def send(system: str, schema: Schema | None) -> Reply:
            try:
                return self._send(system, text, schema, was_cut=was_cut)
            except Exception as error:
                # Not chained: an SDK error quotes the response, which can quote the request.
                raise failure(error, self.id) from None

        if self._structured:
            with suppress(BadRequestError):
                return send(system, schema)
        # Some models and platforms refuse a schema. That was the cause only if this call works.
        reply = send(f"{system}\n\nReply with JSON of this schema:\n{json.dumps(schema)}", None)
        self._structured = False
        return reply

    @abstractmethod
    def _send(self, system: str, text: str, schema: Schema | None, *, was_cut: bool) -> Reply:
        """Make one request. `was_cut` says that its reply was cut off before, so change it."""
