"""Watches a wrapped run for what its output does not show."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp

from krites_langchain._replies import is_whole, messages_in

EVENT = "krites"


class Watcher(BaseCallbackHandler):
    """`spoiled` says that the output must not be stored, however well it looks."""

    run_inline = True

    def __init__(self, parent_run_id: UUID | None) -> None:
        self._parent_run_id = parent_run_id
        self.replies: list[BaseMessage] = []
        self.output: Any = None
        self.spoiled = False
        self.used_tools = False

    def on_chat_model_start(self, *args: Any, **run: Any) -> None:
        """Left undefined, LangChain would render every prompt as text for `on_llm_start`."""

    def on_llm_end(self, response: LLMResult, **run: Any) -> None:
        for choices in response.generations:
            self.replies += messages_in(choices[:1])
            if not all(map(is_whole, choices)):
                self.spoiled = True

    def on_chain_end(self, outputs: Any, *, parent_run_id: UUID | None = None, **run: Any) -> None:
        if parent_run_id == self._parent_run_id:
            self.output = outputs

    def on_chain_error(self, error: BaseException, **run: Any) -> None:
        if isinstance(error, GraphBubbleUp):  # A graph that is interrupted returns as if done.
            self.spoiled = True

    def on_tool_start(self, *args: Any, **run: Any) -> None:
        self.used_tools = True

    def on_tool_end(self, output: Any, **run: Any) -> None:
        if getattr(output, "status", None) == "error":
            self.spoiled = True

    def on_tool_error(self, error: BaseException, **run: Any) -> None:
        self.spoiled = True

    def on_retriever_error(self, error: BaseException, **run: Any) -> None:
        self.spoiled = True

    def on_custom_event(self, name: str, data: Any, **run: Any) -> None:
        # A copy of a curated answer would go on being served after that answer was edited.
        if name == EVENT and data["origin"] != "generated":
            self.spoiled = True
