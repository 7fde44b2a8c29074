"""The one line of set-up, after `krites import`."""

from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListChatModel

from krites_langchain import KritesCache

set_llm_cache(KritesCache())
model = FakeListChatModel(responses=["first", "second"])
assert model.invoke("Can my dog have honey?").content == "In small amounts."
assert [model.invoke("Name a river").content for _ in range(2)] == ["first", "first"]
