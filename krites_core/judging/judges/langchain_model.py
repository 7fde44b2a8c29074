"""Calls a LangChain model for `ModelJudge`, without importing LangChain."""

import inspect
from typing import Any

from krites_core.judging.endings import field_of
from krites_core.judging.judges.language import Schema
from krites_core.judging.judges.replies import Reply, read_reply

# Where `bind`, `with_retry`, `with_fallbacks` and `KritesRunnable` keep what they wrap.
_WRAPPED = ("bound", "runnable")
_NAMES = ("model_name", "model", "model_id", "deployment_name")
_TITLE = {"title": "reply", "description": "Your reply."}


class LangChainModel:
    def __init__(self, model: Any) -> None:
        self._model, inner = model, _innermost(model)
        names = (getattr(inner, at, None) for at in _NAMES)
        self.name = next((at for at in names if at and isinstance(at, str)), type(inner).__name__)
        package = type(inner).__module__.partition(".")[0]
        self._provider = package.removeprefix("langchain_") if "langchain_" in package else ""
        # OpenAI holds a model to a schema only when asked to.
        strict = "strict" in inspect.signature(inner.with_structured_output).parameters
        self._options = {"strict": True} if strict else {}
        try:
            self._held_to({"type": "object", "properties": {}})
            # LangChain's structured output would drop the settings given to `bind`.
            self.structured = model is inner or not getattr(model, "kwargs", None)
        except (AttributeError, NotImplementedError, TypeError, ValueError):
            self.structured = False

    @staticmethod
    def accepts(model: object) -> bool:
        is_instance = not isinstance(model, type) and hasattr(model, "invoke")
        return is_instance and hasattr(_innermost(model), "with_structured_output")

    def send(self, system: str, text: str, schema: Schema | None) -> Reply:
        messages = [("system", system), ("human", text)]
        try:
            if schema:
                # The raw message, since LangChain's own parser completes JSON that was cut off.
                message = self._held_to(schema).invoke(messages)["raw"]
            else:
                message = self._model.invoke(messages)
        except Exception as error:
            return self._unfinished(error)
        if isinstance(message, str):
            return Reply(message, "whole")
        calls = message.tool_calls
        content = calls[0]["args"] if len(calls) == 1 else "" if calls else str(message.text)
        places = [message, message.response_metadata, message.additional_kwargs]
        return read_reply(content, places, self.name, self._provider)

    def _held_to(self, schema: Schema) -> Any:
        return self._model.with_structured_output(
            _TITLE | schema, include_raw=True, **self._options
        )

    def _unfinished(self, error: Exception) -> Reply:
        """With a schema, OpenAI's SDK raises for a reply that was cut off or filtered."""
        completion = field_of(error, "completion")
        reasons = {
            "LengthFinishReasonError": "length",
            "ContentFilterFinishReasonError": "content_filter",
        }
        if reason := reasons.get(type(error).__name__):
            return read_reply(
                "", [completion, {"finish_reason": reason}], self.name, self._provider
            )
        raise error


def _innermost(model: Any) -> Any:
    for name in _WRAPPED:
        if hasattr(inner := getattr(model, name, None), "invoke"):
            return _innermost(inner)
    return model
