"""Reads the arguments of an LLM's methods: the prompt, the options, and the kind of reply."""

from collections.abc import Sequence
from typing import Any

from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.output_parsers import PydanticOutputParser
from llama_index.core.prompts import PromptTemplate
from llama_index.core.tools import BaseTool
from pydantic import BaseModel

from krites_llamaindex._call import Codec
from krites_llamaindex._context import current
from krites_llamaindex._llm.replies import Chats, Completions, Objects
from krites_llamaindex._llm.requests import Prompt, curated_opening

Read = tuple[Prompt, dict[str, Any], Codec[Any]]


def read_call(llm: LLM, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Read:
    """Each function inside takes what LlamaIndex's method of that name takes."""
    streaming, context = "stream" in method, current()

    def chat(messages: Sequence[ChatMessage], **options: Any) -> Read:
        opening = curated_opening(messages, context)
        return messages, options, Chats(streaming, opening, bool(context.agent_input))

    def complete(prompt: str, formatted: bool = False, **options: Any) -> Read:
        return prompt, options | {"formatted": formatted}, Completions(streaming)

    def chat_with_tools(
        tools: Sequence[BaseTool],
        user_msg: str | ChatMessage | None = None,
        chat_history: Sequence[ChatMessage] | None = None,
        verbose: bool = False,
        allow_parallel_tool_calls: bool = False,
        tool_required: bool = False,
        **options: Any,
    ) -> Read:
        asked = ChatMessage(user_msg) if isinstance(user_msg, str) else user_msg
        about = [tool.metadata for tool in tools]
        options["tools"] = [[t.name, t.description, t.get_parameters_dict()] for t in about]
        options |= {"parallel": allow_parallel_tool_calls, "tool_required": tool_required}
        return chat([*(chat_history or ()), *filter(None, [asked])], **options)

    def structured_predict(
        output_cls: type[BaseModel],
        prompt: PromptTemplate,
        llm_kwargs: dict[str, Any] | None = None,
        **prompt_args: Any,
    ) -> Read:
        # LlamaIndex leaves this parser on the caller's template after the first call.
        if type(prompt.output_parser) is PydanticOutputParser:
            prompt = prompt.model_copy(update={"output_parser": None})
        messages = prompt.format_messages(llm=llm, **prompt_args)
        return messages, {**(llm_kwargs or {}), "output_cls": output_cls}, Objects(output_cls)

    readers: list[Any] = [chat, complete, chat_with_tools, structured_predict]
    read: Read = next(r for r in readers if method.endswith(r.__name__))(*args, **kwargs)
    return read
