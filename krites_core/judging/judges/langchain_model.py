"""Calls a LangChain model for `ModelJudge`, without importing LangChain."""

import inspect
from functools import reduce
from typing import Any

from krites_core.judging.endings import field_of
from krites_core.judging.judges import settings
from krites_core.judging.judges.language import Query, Schema
from krites_core.judging.judges.replies import Content, Reply, read_reply

# Where `bind`, `with_retry`, `with_fallbacks` and `KritesRunnable` keep what they wrap.
_WRAPPED = ("bound", "runnable")
_NAMES = ("model_name", "model", "model_id", "deployment_name")
_TITLE = {"title": "reply", "description": "Your reply."}


class LangChainModel:
    def __init__(self, model: Any) -> None:
        self._model, inner = model, _innermost(model)
        names = (getattr(inner, at, None) for at in _NAMES)
        self.name = next((at for at in names if at and isinstance(at, str)), type(inner).__name__)
        packages = (kind.__module__.partition(".")[0] for kind in type(inner).__mro__)
        package = next((at for at in packages if at.startswith("langchain_")), "langchain_core")
        self.provider = "" if package == "langchain_core" else package.removeprefix("langchain_")
        # OpenAI holds a model to a schema only when asked to.
        strict = "strict" in inspect.signature(inner.with_structured_output).parameters
        self._options = {"strict": True} if strict else {}
        # OpenAI's SDK takes a second to import this part, which would lose the first races.
        reduce(field_of, ("root_client", "beta", "chat"), inner)
        try:
            self._held_to(model, {"type": "object", "properties": {}})
            # LangChain's structured output would drop the settings given to `bind`.
            self.structured = model is inner or not getattr(model, "kwargs", None)
        except (AttributeError, NotImplementedError, TypeError, ValueError):
            self.structured = False

    @staticmethod
    def accepts(model: object) -> bool:
        is_instance = not isinstance(model, type) and hasattr(model, "invoke")
        return is_instance and hasattr(_innermost(model), "with_structured_output")

    def send(self, query: Query) -> Reply:
        model = self._for_judging(self._model, query)
        system: Any = query.system
        if self.provider == "anthropic" and not query.plain:
            system = [{"type": "text", "text": query.system} | settings.CACHED_PREFIX]
        try:
            message = _whole(
                self._held_to(model, query.schema) if query.schema else model,
                [("system", system), ("human", query.text)],
                query,
            )
        except Exception as error:
            return self._unfinished(error)
        if isinstance(message, str):
            return Reply(message, "whole")
        places = [message, message.response_metadata, message.additional_kwargs]
        return read_reply(_content(message), places, self.name, self.provider)

    def _for_judging(self, model: Any, query: Query) -> Any:
        """Copies each wrapper on the way down to the model, if the model has to change."""
        if name := _wrapped_at(model):
            inner = self._for_judging(getattr(model, name), query)
            if not hasattr(type(model), "model_copy"):
                return inner  # Our own wrapper, which a judge's calls pass through anyway.
            if inner is not getattr(model, name):
                model = model.model_copy(update={name: inner})
        return settings.for_judging(model, self.name, self.provider, query)

    def _held_to(self, model: Any, schema: Schema) -> Any:
        if self.provider == "anthropic":
            return model.bind(**settings.claude_format(schema))
        held = model.with_structured_output(_TITLE | schema, include_raw=True, **self._options)
        # Without LangChain's parser, which holds a stream back and completes JSON that was cut off.
        return getattr(held, "first", held)

    def _unfinished(self, error: Exception) -> Reply:
        """With a schema, OpenAI's SDK raises for a reply that was cut off or filtered."""
        completion = field_of(error, "completion")
        reasons = {
            "LengthFinishReasonError": "length",
            "ContentFilterFinishReasonError": "content_filter",
        }
        if reason := reasons.get(type(error).__name__):
            return read_reply("", [completion, {"finish_reason": reason}], self.name, self.provider)
        raise error


def _whole(model: Any, messages: list[Any], query: Query) -> Any:
    """The reply's message, or the text of a completion model."""
    whole = None
    for output in model.stream(messages) if query.on_content else [model.invoke(messages)]:
        if (piece := output.get("raw") if isinstance(output, dict) else output) is not None:
            whole = piece if whole is None else whole + piece
            if query.on_content:
                query.on_content(_content(whole))
    return "" if whole is None else whole


def _content(message: Any) -> Content:
    if isinstance(message, str):
        return message
    calls = message.tool_calls
    return calls[0]["args"] if len(calls) == 1 else "" if calls else str(message.text)


def _wrapped_at(model: Any) -> str | None:
    return next((at for at in _WRAPPED if hasattr(getattr(model, at, None), "invoke")), None)


def _innermost(model: Any) -> Any:
    return _innermost(getattr(model, name)) if (name := _wrapped_at(model)) else model
