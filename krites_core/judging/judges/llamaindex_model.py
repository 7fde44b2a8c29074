"""Calls a LlamaIndex LLM for `ModelJudge`. LlamaIndex is imported only once it has been given one.

`structured_predict` is of no use here: it hides the stop reason and the token counts.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

from krites_core.errors import require
from krites_core.judging.endings import field_of
from krites_core.judging.judges import settings
from krites_core.judging.judges.language import Query, Schema
from krites_core.judging.judges.replies import Content, Reply, read_reply

# Ollama cannot be made to call a tool, nor can some Claude models. Both have a setting instead.
_TAKE_A_SCHEMA: dict[str, Callable[[Schema], dict[str, Any]]] = {
    "ollama": lambda schema: {"format": schema},
    "anthropic": settings.claude_format,
}


class LlamaIndexModel:
    def __init__(self, llm: Any) -> None:
        self._llm = inner = getattr(llm, "wrapped", llm)
        self.name = str(getattr(inner, "model", None) or inner.metadata.model_name)
        if self.name == "unknown":
            self.name = type(inner).__name__
        modules = (kind.__module__.split(".") for kind in type(inner).__mro__)
        self.provider = next((at[2] for at in modules if at[:2] == ["llama_index", "llms"]), "")
        # Reading Ollama's metadata calls its server, which need not be up yet.
        self.structured = self.provider in _TAKE_A_SCHEMA or (
            hasattr(inner, "chat_with_tools") and inner.metadata.is_function_calling_model
        )

    @staticmethod
    def accepts(llm: object) -> bool:
        return all(hasattr(type(llm), name) for name in ("chat", "metadata", "structured_predict"))

    def send(self, query: Query) -> Reply:
        try:
            return self._chat(query)
        except RuntimeError as error:
            # Gemini's class raises for a reply that was cut off or filtered.
            if early := re.match(r"Response was terminated early: (\w+)", str(error)):
                return read_reply("", [{"finish_reason": early[1]}], self.name)
            raise

    def _chat(self, query: Query) -> Reply:
        llm = settings.for_judging(self._llm, self.name, self.provider, query)
        message = require("llama_index.core.llms", extra="llamaindex").ChatMessage
        messages = [
            message(role="system", content=query.system),
            message(role="user", content=query.text),
        ]
        options = self._options(query)
        by_tool = query.schema and self.provider not in _TAKE_A_SCHEMA
        if query.schema and by_tool:
            chat = llm.stream_chat_with_tools if query.on_content else llm.chat_with_tools
            result = chat(
                [_tool(query.schema)], chat_history=messages, tool_required=True, **options
            )
        else:
            result = (llm.stream_chat if query.on_content else llm.chat)(messages, **options)
        content: Content = ""
        places: list[Any] = []
        streamed = ""
        for response in result if query.on_content else [result]:
            calls = by_tool and llm.get_tool_calls_from_response(
                response, error_on_no_tool_call=False
            )
            # Claude's class leaves a text out of the message until the text has ended.
            streamed += "" if by_tool else response.delta or ""
            text = response.message.content or streamed
            content = calls[0].tool_kwargs if calls else text or content
            # The latest first, since a stream's counts grow.
            places = _places(response) + places
            if query.on_content:
                query.on_content(content)
        return read_reply(content, places, self.name, self.provider)

    def _options(self, query: Query) -> dict[str, Any]:
        if query.schema and self.provider in _TAKE_A_SCHEMA:
            return _TAKE_A_SCHEMA[self.provider](query.schema)
        if query.on_content and any(kind.__name__ == "OpenAI" for kind in type(self._llm).__mro__):
            return {"stream_options": {"include_usage": True}}
        return {}


def _places(response: Any) -> list[Any]:
    choices = field_of(response.raw, "choices") or []
    places = [response.additional_kwargs, response.message.additional_kwargs, response.raw]
    places += [field_of(response.raw, name) for name in ("response", "messageStop", "metadata")]
    return [*places, *choices, *(field_of(choice, "message") for choice in choices)]


def _tool(schema: Schema) -> Any:
    """A tool whose arguments are the reply. It is never run."""
    tools = require("llama_index.core.tools", extra="llamaindex")
    base = require("llama_index.core.bridge.pydantic", extra="llamaindex").BaseModel
    as_json = classmethod(lambda *_, **__: copy.deepcopy(schema))
    arguments = type("Reply", (base,), {"model_json_schema": as_json, "__module__": __name__})
    metadata = tools.ToolMetadata("Give your reply.", "reply", arguments)
    return tools.FunctionTool(lambda **_: None, metadata)
