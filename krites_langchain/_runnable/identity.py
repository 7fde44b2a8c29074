"""Tells one wrapped Runnable from another, in a way that outlasts a restart."""

from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.cache.base import BaseCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from krites_core import Request
from krites_core.adapter import UncacheableError, describe
from krites_langchain._common.models import read_model, substitute


class Identity:
    """What a Runnable is built from, read once.

    digest: covers all but `models`, which are read at every call.
    unread: why no other wrapper can be known to be the same, if so.
    hides_history: a step other than `core` keeps conversations, where Krites cannot see them.
    """

    def __init__(self, runnable: Runnable[Any, Any], core: object) -> None:
        self.models: list[BaseLanguageModel[Any]] = []
        self.hides_history = False
        self._core = core
        unread: list[UncacheableError] = []
        described = describe(runnable, self._substitute, once=True, unread=unread)
        for model in list(self.models):
            try:
                read_model(model, {})
            except UncacheableError as error:
                self.models.remove(model)
                unread.append(error)
        self.digest = uuid4().hex if unread else Request.fingerprint(described)
        self.unread = unread[0] if unread else None

    def _substitute(self, part: Any) -> Any:
        if isinstance(part, BaseLanguageModel):
            if not any(part is model for model in self.models):
                self.models.append(part)
            return ["model", next(n for n, model in enumerate(self.models) if model is part)]
        if isinstance(part, BaseCache | BaseCheckpointSaver | BaseStore):
            return type(part).__qualname__
        keeps_threads = isinstance(part, Pregel) and part.checkpointer and part is not self._core
        self.hides_history |= bool(keeps_threads) or isinstance(part, RunnableWithMessageHistory)
        return substitute(part)
