"""LangChain's LLM cache interface."""

from collections.abc import Sequence
from typing import Any

from langchain_core.outputs import Generation

from krites_core import CuratedFor, Krites, Request
from krites_core.adapter import shared_krites
from krites_langchain._cache import hooks
from krites_langchain._cache.calls import ModelCache, ModelCall, asking


class KritesCache(ModelCache):
    """A semantic cache for chat and completion models: `set_llm_cache(KritesCache())`.

    Pass a `Krites`, or the arguments for one. `curated_for` names the system prompts under which
    curated answers are served at once: "all", or a function of the prompt. Lookups and updates
    never raise, and wait for the judge only under `first_ask="wait"`.
    """

    def __init__(
        self,
        krites: Krites | None = None,
        *,
        curated_for: CuratedFor = None,
        **arguments: Any,
    ) -> None:
        Request.check_curated_for(curated_for)
        self.krites, self.curated_for = shared_krites(krites, arguments), curated_for
        hooks.install()

    # The hooks answer a model's calls. These serve a direct caller, or a cache built around this.

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        return call.begin(wait=False) if (call := self._call(prompt, llm_string)) else None

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        return await call.abegin(wait=False) if (call := self._call(prompt, llm_string)) else None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if call := self._call(prompt, llm_string):
            call.finish(return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if call := self._call(prompt, llm_string):
            await call.afinish(return_val)

    def clear(self, **kwargs: Any) -> None:
        """Empty the dynamic tier. Curated entries stay."""
        self.krites.clear()

    def _call(self, prompt: str, llm_string: str) -> ModelCall | None:
        askings = asking.get()
        if any(each.handled for each in askings):
            return None
        askings = [each for each in askings if len(askings) == 1 or each.input == prompt]
        if len(askings) > 1:  # Equal prompts of one batch may be different tenants'.
            return None
        return ModelCall.of(self, None, askings[0] if askings else None, (prompt, llm_string))
