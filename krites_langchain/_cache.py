"""`KritesCache`: a cache for every model call."""

from typing import Any

from krites_core import CuratedFor, Krites, Request
from krites_core.adapter import shared_krites
from krites_langchain import _hooks
from krites_langchain._calls import ModelCache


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
        super().__init__(shared_krites(krites, arguments), curated_for)
        _hooks.install()
