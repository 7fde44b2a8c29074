"""The questions that got no curated answer, kept for the console's Gaps.

A request only appends to a queue in memory. Upkeep writes a record for each tenant's question,
counts its asks in the record's `uses`, and deletes it once the question is served.
"""

from collections import Counter, deque
from dataclasses import dataclass

from krites_core.audiences import Labels, encode
from krites_core.forks import PerProcess
from krites_core.language import leans_on_earlier_turns
from krites_core.lookup.facts import Facts
from krites_core.request import Obstacle
from krites_core.storage import codec
from krites_core.storage.contract import Record, RecordKey, lots
from krites_core.storage.records import Asked, owner
from krites_core.storage.store import Store
from krites_core.text import digest, has_words

MISS = "miss"
DISMISSED = "dismissed"
CAPACITY = 10_000
MAX_CHARS = 10_000

_MAX_UNSAVED = 20_000
# Not the lookup's facts, whose many objects would keep the garbage collector busy.
_Noted = tuple[Asked, Obstacle | None, str, int, str | None]


@dataclass(frozen=True, slots=True)
class Miss:
    """withheld: why a curated answer that matched did not suit the call, or "".
    generated: the key of the model's answer, if that was kept. embedder: whose vector it has.
    """

    question: str
    tenant: str
    audience: Labels
    withheld: str
    generated: str
    embedder: str

    @property
    def id(self) -> str:
        """The same for every tenant. It is the record's first tag."""
        return digest(self.question, encode(self.audience))


class Unserved:
    _unsaved = PerProcess(lambda: deque[_Noted](maxlen=_MAX_UNSAVED))

    def __init__(self, store: Store, capacity: int) -> None:
        self._store, self._capacity = store, min(capacity, CAPACITY)

    def note(self, facts: Facts, withheld: str | None) -> None:
        """`withheld` is as in `Miss`, or None for a question that got a curated answer."""
        if self._capacity and len(facts.asked.question) <= MAX_CHARS:
            about = facts.request.obstacle, facts.keys.generated, facts.probe.generation
            self._unsaved.append((facts.asked, *about, withheld))

    def flush(self, embedder: str) -> None:
        """One thread at a time may call it."""
        latest: dict[str, _Noted] = {}
        asks: Counter[str] = Counter()
        for noted in [self._unsaved.popleft() for _ in range(len(self._unsaved))]:
            asked, obstacle, _, _, withheld = noted
            if withheld is None or _could_be_answered(asked.question, obstacle):
                name = digest(asked.tenant, asked.question, encode(asked.audience))
                latest[name] = noted
                asks[name] += 1
        stored, put, again, served = self._store.read(MISS, latest), [], {}, []
        for name, (asked, _, generated, since, withheld) in latest.items():
            key, old = RecordKey(MISS, name), stored.get(name)
            if withheld is None:
                served += [key] if old else []
                continue
            miss = Miss(asked.question, asked.tenant, asked.audience, withheld, generated, embedder)
            body, vector = codec.encode(miss), codec.pack(asked.vector)
            if old is None:
                new = Record(key, body, owner(miss.tenant), (miss.id,), vector=vector)
                put.append((since, new._replace(uses=asks[name])))
                continue
            again[key] = asks[name]
            if old.body != body:
                put.append((since, old._replace(body=body, vector=vector)))
        if put:
            self._store.keep(MISS, self._capacity, put)
        for lot in lots(served):
            self._store.backend.commit(delete=lot, journal=False, durable=False, patient=True)
        for counts in lots(again.items()):
            self._store.backend.add(used=dict(counts))


def _could_be_answered(question: str, obstacle: Obstacle | None) -> bool:
    """False for "??", for "and the other one?" in a conversation, or where a schema is needed."""
    if obstacle == "history":
        return has_words(question) and not leans_on_earlier_turns(question)
    return has_words(question) and obstacle in (None, "unseen prompt")
