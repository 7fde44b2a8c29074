"""Entries that answer one question for different audiences or dates."""

from collections import Counter, defaultdict

from krites_core.audiences import Viewer, labels, may_see
from krites_core.storage.records import topic
from krites_core.types import Curated


class Variants:
    """Each is filed under its rarest audience key, so a viewer's are found without a full pass."""

    def __init__(self, entries: list[Curated]) -> None:
        self._entries = entries
        self._places: dict[tuple[str, str] | None, list[int]] = {}
        wanted = [labels(entry.audience) for entry in entries]
        counts = Counter(label for own in wanted for label in own)
        for place, own in enumerate(wanted):
            rarest = min(own, key=counts.__getitem__)[0] if own else None
            filed: list[tuple[str, str] | None] = [at for at in own if at[0] == rarest]
            for label in filed or [None]:
                self._places.setdefault(label, []).append(place)

    def possible_for(self, viewer: Viewer) -> list[Curated]:
        """All that the viewer may see and perhaps others, in the order written."""
        places = {at for label in (None, *viewer.audience) for at in self._places.get(label, ())}
        return [self._entries[at] for at in sorted(places)]

    def best(self, entry: Curated, viewer: Viewer) -> Curated | None:
        """The visible one that names most of the audience. `entry` wins a tie."""
        visible = (each for each in (entry, *self.possible_for(viewer)) if may_see(each, viewer))
        return max(visible, key=lambda each: len(each.audience), default=None)


def variants_by_id(entries: list[Curated]) -> dict[str, Variants]:
    """Only entries that share their question with another are listed."""
    if not any(e.audience or e.valid_from or e.valid_until or e.draft for e in entries):
        return {}
    by_topic = defaultdict(list)
    for entry in entries:
        by_topic[topic(entry)].append(entry)
    groups = ((group, Variants(group)) for group in by_topic.values() if len(group) > 1)
    return {entry.id: variants for group, variants in groups for entry in group}
