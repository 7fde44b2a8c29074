"""What a cache has to have written in its store: its embedder, its policy and `curated=`."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from krites_core.curation.catalog import Progress
from krites_core.errors import ConfigError, UnavailableError
from krites_core.storage.store import Store


def claim_embedder(store: Store, embedder_id: str) -> None:
    """Raises `ConfigError` if the store holds another embedder's vectors."""
    if (stored := store.put_setting("embedder", embedder_id, overwrite=False)) != embedder_id:
        raise ConfigError(
            f"the store was filled by embedder {stored!r}, and its vectors mean nothing to"
            f" {embedder_id!r}. Keep the first, or re-embed into a new store with"
            " Krites.attach(old).copy_to(new, embedder=...)"
        )


def claim_width(store: Store, embedder_id: str, width: int) -> None:
    """Raises `ConfigError` if the store holds vectors of another width."""
    if (stored := int(store.put_setting("width", str(width), overwrite=False))) != width:
        raise ConfigError(
            f"embedder {embedder_id!r} gives vectors {width} wide, and the store holds {stored};"
            " an embedder needs a new id when its model changes"
        )


def run_while_it_advances(work: Callable[[Progress], None], patience_seconds: float) -> None:
    """Wait for `work` as long as it reports progress, so that a hung embedder cannot hang a boot.

    Raises what `work` raises, or `UnavailableError` while it goes on in the background.
    """
    done: Future[None] = Future()
    advanced, extra_seconds = threading.Event(), 0.0

    def progress(count: int, total: int) -> None:
        nonlocal extra_seconds
        # The steps after embedding report no progress, and take time in proportion to the size.
        extra_seconds = total / 1_000
        advanced.set()

    def run() -> None:
        try:
            work(progress)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, name="krites-curated", daemon=True).start()
    while True:
        try:
            return done.result(patience_seconds + extra_seconds)
        except TimeoutError:
            if not advanced.is_set():
                raise UnavailableError("curated entries are still being embedded") from None
            advanced.clear()
