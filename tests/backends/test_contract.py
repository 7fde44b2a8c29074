"""What every backend does alike."""

import multiprocessing
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from krites_core.storage.contract import ABSENT, Position, Record, RecordKey, purge, walk

A, B, C = (RecordKey("note", name) for name in "abc")
OTHER = RecordKey("other", "a")


def names(records):
    return "".join(record.key.name for record in records)


def notes(count, **fields):
    return [Record(RecordKey("note", f"n{at}"), "{}", **fields) for at in range(count)]


def test_a_record_comes_back_as_written_with_its_commit_as_version(backend):
    record = Record(A, '{"a": 1}', "north", ("x", "y"), 1e9 + 1 / 3, 5.25, b"\0\1\xff", 3)
    version = backend.commit([record])
    seen = backend.read([A, B, OTHER])
    assert seen.records == {A: record._replace(version=version)}
    assert (seen.head.number, seen.changes) == (version, None)


def test_any_text_will_do(backend):
    long = random.Random(1).randbytes(4_000).hex()
    for text in ("", "\0\n\\x00\\", "\ud83d\ude00\ud800", "é😀'\"%s ?;--*[", long, long + "!"):
        key = RecordKey("note", text)
        start = backend.read().head
        record = Record(key, f"[{text}]", tenant := text[:99], (text,), 1.0)
        record = record._replace(version=backend.commit([record], expect={key: ABSENT}))
        assert backend.read([key], after=start, kinds=["note"]).changes.records == {key: record}
        assert backend.scan("note", tag=text) == [record]
        assert record in backend.scan("note", tenant=tenant)
        assert backend.holders("note")[tenant] == len(backend.scan("note", tenant=tenant))
        assert backend.commit([record], expect={key: record.version})
        backend.add({f"{text}+": 2})
        assert backend.counters()[f"{text}+"] == 2


def test_a_commit_writes_all_or_nothing(backend):
    first = backend.commit([Record(A, "1"), Record(B, "1")])
    before = backend.read([A, B, C])
    for expect in ({A: ABSENT}, {A: first, B: first + 1}, {C: first}):
        assert backend.commit([Record(C, "2", tags=("t",))], [A], expect) is None
    assert (backend.read([A, B, C]), backend.count("note", tag="t")) == (before, 0)
    assert backend.commit([Record(C, "2")], [A], {A: first, C: ABSENT}) == first + 1
    assert set(backend.read([A, B, C]).records) == {B, C}


def test_the_last_put_of_a_key_wins_over_its_deletion_and_older_tags(backend):
    backend.commit([Record(A, "1", "north", ("old",), expires_at=1)])
    backend.commit([Record(A, "2", tags=("old",)), Record(A, "3", "south", ("new", "new"))], [A])
    assert [record.body for record in backend.scan("note", tag="new")] == ["3"]
    for gone in ({"tag": "old"}, {"tenant": "north"}, {"expired_by": 9}):
        assert backend.scan("note", **gone) == []


def test_changes_give_each_key_once_in_the_order_last_changed(backend):
    start = backend.read().head
    backend.commit([Record(A, "1"), Record(B, "1"), Record(OTHER, "1")])
    backend.commit([Record(C, "1")], journal=False)
    backend.commit([Record(A, "2")])
    backend.commit(delete=[B], durable=False)
    seen = backend.read([C], after=start, kinds=["note"])
    assert [*seen.changes.records] == [A, B]
    assert (seen.changes.records[A].body, seen.changes.records[B]) == ("2", None)
    assert (seen.changes.position, [*seen.records]) == (seen.head, [C])
    assert backend.read(after=seen.head, kinds=["note"]).changes == (seen.head, {})
    step = backend.read(after=start, kinds=["other"], limit=1).changes
    assert (step.position.number, [*step.records]) == (start.number + 1, [OTHER])
    assert backend.read(after=step.position).changes == (seen.head, {})


def test_a_position_that_the_journal_does_not_hold_gives_no_changes(backend):
    heads = [backend.commit() and backend.read().head for _ in range(5)]
    backend.trim(2)
    held = [backend.read(after=head).changes is not None for head in heads]
    assert held == [False, False, True, True, True]
    for stranger in (Position(heads[-1].number, "other"), Position(99, heads[-1].stamp)):
        assert backend.read(after=stranger).changes is None
    backend.skip(500)
    seen = backend.read(after=heads[-1])
    assert (seen.head.number, seen.changes) == (501, None)
    assert backend.read(after=seen.head).changes
    backend.skip(7)
    assert backend.commit() == 503


def test_scans_go_by_sort_or_by_expiry(backend):
    backend.commit(
        [
            Record(A, "1", "north", ("t",), 30, 1, b"v"),
            Record(B, "1", "north", (), 0.5, 3),
            Record(C, "1", "northern", ("t", "tt"), 4, 2),
            Record(OTHER, "1", "south", ("t",), 0, 0),
        ]
    )
    for where, expected in [
        ({}, "bca"),
        ({"tag": "t"}, "ca"),
        ({"tenant": "north"}, "ba"),
        ({"expired_by": 2}, "ac"),
    ]:
        for reverse in (False, True):
            found = backend.scan("note", reverse=reverse, **where)
            assert names(found) == expected[:: -1 if reverse else 1]
            assert backend.scan("note", reverse=reverse, after=found[0], **where) == found[1:]
            assert backend.scan("note", reverse=reverse, offset=1, limit=1, **where) == found[1:2]
    bare = [record._replace(body="", vector=None) for record in backend.scan("note")]
    assert backend.scan("note", bodies=False) == bare
    assert (backend.count("note"), backend.count("note", tag="t")) == (3, 2)
    assert backend.holders("note") == {"north": 2, "northern": 1}
    assert backend.kinds() == ["note", "other"]


def test_new_and_used_records_go_to_the_end(backend):
    backend.commit([Record(C, "1", tags=("t",)), Record(B, "1")])
    version = backend.commit([Record(A, "1", tags=("t",), uses=1)])
    assert names(backend.scan("note")) == "cba"
    start = backend.read().head
    backend.add(used={A: 2, OTHER: 1, C: 1})
    assert (names(backend.scan("note")), names(backend.scan("note", tag="t"))) == ("bac", "ac")
    seen = backend.read([A, OTHER], after=start, kinds=["note"])
    assert [(record.uses, record.version) for record in seen.records.values()] == [(3, version)]
    assert not seen.changes.records
    backend.commit([Record(B, "2")])
    assert names(backend.scan("note")) == "acb"


def test_many_records_are_walked_and_purged_a_lot_at_a_time(backend):
    many = [one._replace(tenant=one.key.name) for one in notes(1_100, sort=7, expires_at=5)]
    backend.commit([*many, Record(A, "1", expires_at=6)], expect={one.key: 0 for one in many})
    walked = [record.key for record in walk(backend, "note")]
    assert len(walked) == len(set(walked)) == len(backend.holders("note")) == 1_101
    assert purge(backend, "note", expired_by=5) == 1_100
    assert names(walk(backend, "note")) == "a"


def test_counters_add_up_and_can_be_dropped(backend):
    backend.add({"a:1": 1, "a:2": 0.25, "b": 1e15})
    backend.add({"a:1": 2}, drop=["a:2", "absent"])
    assert backend.counters() == {"a:1": 3, "b": 1e15}


def test_only_open_creates_a_store_and_all_who_race_get_the_same(connect, shared):
    backends = [connect(shared, opened=False) for _ in range(4)]
    assert backends[0].open(create=False) is None
    with ThreadPoolExecutor(4) as pool:
        [store_id] = set(pool.map(lambda backend: backend.open(), backends))
    assert backends[0].open(create=False) == store_id
    assert all(backend.commit() for backend in backends)


def increment(backend, times=25):
    while times:
        record = backend.read([A]).records[A]
        written = Record(A, str(int(record.body) + 1))
        mine = Record(RecordKey("note", record.body), "{}")
        times -= bool(backend.commit([written, mine], expect={A: record.version}))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_writers_lose_no_update_and_a_follower_misses_none(connect, shared):
    backend = connect(shared)
    backend.commit([Record(A, "0")])
    position, followed = backend.read().head, set()
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=increment, args=(backend,)) for _ in range(3)]
    for child in children:
        child.start()
    increment(backend)
    running = True
    while running:
        running = any(child.is_alive() for child in children)
        position, changed = backend.read(after=position, kinds=["note"]).changes
        followed |= {key.name for key in changed}
    assert [child.exitcode for child in children] == [0] * 3
    assert followed == {"a", *map(str, range(100))}
