"""Calls a LlamaIndex LLM for `ModelJudge`. LlamaIndex is imported only once it has been given one.

`structured_predict` is of no use here: it hides the stop reason and the token counts.
"""

import copy
import re
from typing import Any

from krites_core.errors import require
from krites_core.judging.endings import field_of
from krites_core.judging.judges.language import Schema
from krites_core.judging.judges.replies import Reply, read_reply


class LlamaIndexModel:
    def __init__(self, llm: Any) -> None:
        self._llm = llm
        inner = getattr(llm, "wrapped", llm)
        self.name = str(getattr(inner, "model", None) or inner.metadata.model_name)
        if self.name == "unknown":
            self.name = type(inner).__name__
        module = type(inner).__module__.split(".")
        self._provider = module[2] if module[:2] == ["llama_index", "llms"] else ""
        # Reading Ollama's metadata calls its server, which need not be up yet.
        self.structured = self._provider == "ollama" or (
            hasattr(inner, "chat_with_tools") and inner.metadata.is_function_calling_model
        )

    @staticmethod
    def accepts(llm: object) -> bool:
        return all(hasattr(type(llm), name) for name in ("chat", "metadata", "structured_predict"))

    def send(self, system: str, text: str, schema: Schema | None) -> Reply:
        try:
            return self._chat(system, text, schema)
        except RuntimeError as error:
            # Gemini's class raises for a reply that was cut off or filtered.
            if early := re.match(r"Response was terminated early: (\w+)", str(error)):
                return read_reply("", [{"finish_reason": early[1]}], self.name)
            raise

    def _chat(self, system: str, text: str, schema: Schema | None) -> Reply:
        message = require("llama_index.core.llms", extra="llamaindex").ChatMessage
        messages = [message(role="system", content=system), message(role="user", content=text)]
        calls = []
        if not schema:
            response = self._llm.chat(messages)
        elif self._provider == "ollama":
            # Ollama cannot be made to call a tool, and has a setting for this instead.
            response = self._llm.chat(messages, format=schema)
        else:
            response = self._llm.chat_with_tools(
                [_tool(schema)], chat_history=messages, tool_required=True
            )
            calls = self._llm.get_tool_calls_from_response(response, error_on_no_tool_call=False)
        content = calls[0].tool_kwargs if calls else response.message.content or ""
        choices = field_of(response.raw, "choices") or []
        places = [response.raw, *choices, *(field_of(choice, "message") for choice in choices)]
        places += [response.additional_kwargs, response.message.additional_kwargs]
        return read_reply(content, places, self.name, self._provider)


def _tool(schema: Schema) -> Any:
    """A tool whose arguments are the reply. It is never run."""
    tools = require("llama_index.core.tools", extra="llamaindex")
    base = require("llama_index.core.bridge.pydantic", extra="llamaindex").BaseModel
    as_json = classmethod(lambda *_, **__: copy.deepcopy(schema))
    arguments = type("Reply", (base,), {"model_json_schema": as_json, "__module__": __name__})
    metadata = tools.ToolMetadata("Give your reply.", "reply", arguments)
    return tools.FunctionTool(lambda **_: None, metadata)
