"""What the benchmark needs of each cache."""

import asyncio
from collections import defaultdict
from pathlib import Path

from krites_core.storage.backends.sqlite import FILE_NAME
from krites_core.storage.contract import FORMAT_VERSION

CALLER = "caller"
"""The stage of a request that is outside all others."""
ADDRESS = "address"
"""The file in a store's folder that names the server to use instead."""
_SCHEMA = f"format {FORMAT_VERSION}"


def is_filled(folder: Path) -> bool:
    """False too for a Krites store that was made with another schema."""
    mark = folder / "filled"
    return mark.exists() and (mark.read_text() == _SCHEMA or not (folder / FILE_NAME).exists())


def mark_filled(folder: Path) -> None:
    (folder / "filled").write_text(_SCHEMA)


class Contender:
    """`scope` only matters to the one contender that gives each question a scope of its own."""

    stages: defaultdict[str, float] | None = None
    """The seconds that each stage has taken, in a contender that times them."""

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        """Make a store in `folder`, from vectors that are already computed."""

    def __init__(self, folder: Path, work: Path) -> None:
        """Open the store, and load the model."""

    def lookup(self, question: str, scope: str) -> bool:
        raise NotImplementedError

    async def alookup(self, question: str, scope: str) -> bool:
        return await asyncio.to_thread(self.lookup, question, scope)

    def lookup_learned(self, question: str, scope: str) -> bool:
        """Look up, and say whether the learner served it."""
        return self.lookup(question, scope)

    def lookup_or_write(self, question: str, scope: str) -> bool:
        """Look up, store an answer on a miss, and say whether it was a hit."""
        return self.lookup(question, scope)

    def notes(self) -> dict[str, int]:
        """Counts that show the run was what it claims to be."""
        return {}
