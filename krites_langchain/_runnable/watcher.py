"""Watches a run for what its output does not show."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig

from krites_core.adapter import RunRecord
from krites_langchain._hits import EVENT
from krites_langchain._messages import is_usable, messages_in, usage_of


class Watcher(BaseCallbackHandler):
    """Follows the run that is given `config`."""

    run_inline = True

    def __init__(self, config: RunnableConfig) -> None:
        callbacks = config["callbacks"]
        assert isinstance(callbacks, BaseCallbackManager)
        callbacks = callbacks.copy()
        callbacks.add_handler(self)
        self.config: RunnableConfig = {**config, "callbacks": callbacks}
        self._parent_run_id = callbacks.parent_run_id
        self._providers: dict[UUID, str | None] = {}
        self.output: Any = None
        self.record = RunRecord()

    def on_llm_start(self, *args: Any, run_id: UUID, **run: Any) -> None:
        self._providers[run_id] = (run.get("metadata") or {}).get("ls_provider")

    on_chat_model_start = on_llm_start

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        for choices in response.generations:
            self.record.costs += map(usage_of, messages_in(choices[:1]))
            provider = self._providers.get(run_id)
            self.record.spoiled |= not all(is_usable(each, provider) for each in choices)

    def on_chain_end(self, outputs: Any, *, parent_run_id: UUID | None = None, **run: Any) -> None:
        if parent_run_id == self._parent_run_id:
            self.output = outputs

    def on_tool_start(self, *args: Any, **run: Any) -> None:
        self.record.used_tools = True

    def on_tool_end(self, output: Any, **run: Any) -> None:
        self.record.spoiled |= getattr(output, "status", None) == "error"

    def on_chain_error(self, error: BaseException, **run: Any) -> None:
        self.record.spoiled = True  # Also an interrupt, after which a graph returns as if done.

    on_llm_error = on_retriever_error = on_tool_error = on_chain_error

    def on_custom_event(self, name: str, data: Any, **run: Any) -> None:
        # A copy of a curated answer would go on being served after that answer was edited.
        self.record.spoiled |= name == EVENT and data["origin"] != "generated"
