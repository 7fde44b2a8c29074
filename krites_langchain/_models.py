"""Reads a LangChain model: all that can shape its reply, and what its settings ask for."""

from collections.abc import Mapping
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.vectorstores import InMemoryVectorStore

from krites_core import Request
from krites_core.adapter import Settings, identify, model_state, shaping
from krites_langchain._compat import DERIVED, declared_settings
from krites_langchain._messages import stable

# LangChain gives these to every model, and sends none of them to the provider.
_OF_THE_FRAMEWORK = DERIVED.union(
    ["cache", "callbacks", "custom_get_token_ids", "metadata", "name", "profile", "tags"]
)
_OBSERVERS = (BaseCache, BaseCallbackHandler, BaseCallbackManager)


def read_model(model: object, kwargs: Mapping[str, Any]) -> tuple[str, Settings]:
    """The digest and the settings that `model` has now, when called with `kwargs`."""
    given = {name: value for name, value in shaping(kwargs).items() if value is not None}
    if type(tools := given.get("tools")) is list:  # An app's own class may bind them as they are.
        given["tools"] = list(map(plain_tool, tools))
    return identify([substitute(model), given], substitute)


def plain_tool(tool: Any) -> Any:
    return convert_to_openai_tool(tool) if isinstance(tool, BaseTool) else tool


def substitute(part: Any) -> Any:
    """What `describe` reads in place of one of LangChain's objects."""
    name = type(part).__qualname__
    if isinstance(part, BaseLanguageModel):
        held = {k: v for k, v in model_state(part).items() if k not in _OF_THE_FRAMEWORK}
        return [name, shaping(declared_settings(part)), held]
    if isinstance(part, _OBSERVERS):
        return name
    if isinstance(part, BaseChatMessageHistory | Embeddings):  # Known by its names and addresses.
        return [name, [value for value in vars(part).values() if isinstance(value, str)]]
    if isinstance(part, InMemoryVectorStore):  # Its ids are random.
        pages = sorted(repr([each["text"], each["metadata"]]) for each in part.store.values())
        return [name, Request.fingerprint(pages)]
    if isinstance(part, BaseMessage):
        return stable([part])
    if isinstance(part, RunnableLambda):
        return [name, [v for k, v in vars(part).items() if k not in DERIVED and k != "deps"]]
    return part
