"""What the learner knows of the static tier."""

from dataclasses import dataclass

from krites_core.records import revision, topic, wordings
from krites_core.stores.base import Store
from krites_core.types import Vector


@dataclass(frozen=True, slots=True)
class Listing:
    """A curated entry's current marks, and a vector for each wording that has one."""

    revision: str
    topic: str
    vectors: dict[str, Vector]


Catalogue = dict[str, Listing]


def read_catalogue(store: Store, earlier: Catalogue) -> Catalogue:
    """Every entry by id. Vectors are fetched only for those that differ from `earlier`."""
    catalogue, changed = {}, []
    for entry in store.all_curated():
        known = earlier.get(entry.id)
        if known and known.revision == revision(entry):
            catalogue[entry.id] = known
        else:
            changed.append(entry)
    vectors = store.wording_vectors([key for entry in changed for key in wordings(entry)])
    for entry in changed:
        own = {text: vectors[key] for key, text in wordings(entry).items() if key in vectors}
        catalogue[entry.id] = Listing(revision(entry), topic(entry), own)
    return catalogue
