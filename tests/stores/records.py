"""Short ways to build records, with vectors at known cosines."""

import zlib

import numpy as np

from krites_core import Curated, Policy
from krites_core.audiences import labels
from krites_core.storage.records import (
    Asked,
    Entry,
    Feedback,
    Keys,
    QueuedCase,
    ServedRow,
    StoredVerdict,
    owner,
    wordings,
)
from krites_core.text import digest

WIDTH = 64
NOW = 1_800_000_000.25
POLICY = Policy(judge_calls_per_day=None, judge_calls_per_second=None)


def vector(text):
    row = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(WIDTH)
    return (row / np.linalg.norm(row)).astype(np.float32)


def near(text, cosine, side="aside"):
    anchor, own = vector(text), vector(side)
    aside = own - anchor * (own @ anchor)
    return cosine * anchor + (1 - cosine**2) ** 0.5 * aside / np.linalg.norm(aside)


def asked(key, tenant="", at=None):
    return Asked(key, tenant, f"{key}?", "", vector(key) if at is None else at)


def entry(key, *, tenant="", at=None, partition="p", expires_at=None, **fields):
    return Entry(asked(key, tenant, at), partition, expires_at, **{"answer": f"{key}!"} | fields)


def case(key, weight=0.5, *, tenant="", queued_at=NOW, **fields):
    return QueuedCase(asked(key, tenant), weight, queued_at, **fields)


def verdict(key, match=None, *, tenant="", judge="scripted", **fields):
    marks = {match or "other": "mark"}
    return StoredVerdict(asked(key, tenant), match, marks, judge, "because", NOW, **fields)


def served(hit_id, curated_id="a", *, tenant=""):
    return ServedRow(hit_id, Asked("k", tenant, "k?"), curated_id, "curated", NOW)


def feedback(hit_id, helpful, *, case="k", tenant="", entry="ab"):
    return Feedback(hit_id, asked(case, tenant).form, owner(tenant), entry, helpful, NOW)


def faq(name, answer="Yes.", **fields):
    return Curated(name, answer, name, **fields)


def curate(store, *entries, retire=(), vectors=None, **options):
    texts = {key: text for one in entries for key, text in wordings(one).items()}
    placed = {key: (vectors or {}).get(text, vector(text)) for key, text in texts.items()}
    store.write_curated(entries, placed, retire, **options)


def put(store, *entries, policy=POLICY, now=NOW):
    for one in entries:
        assert store.put_entry(one, policy, now)


def enqueue(store, *cases, policy=POLICY):
    return [store.enqueue(one, policy) for one in cases]


def claim(store, now=NOW, policy=POLICY, **options):
    return store.claim(policy, now, now + 10, **options)


def settle(store, stored, pointer=None, *, policy=POLICY, claim=None, revisions=None, **options):
    return store.settle(stored, pointer, policy, claim=claim, revisions=revisions or {}, **options)


def probe(store, wording="", case="", generated="", now=NOW, *, forms=(), audience=None):
    keys = Keys(digest(wording), case, generated, "", "", forms)
    return store.probes([keys], now, labels(audience))[0]


def keys(records):
    return [record.asked.key for record in records]


def found(store, at, floor=0.9, count=4, partitions=("p",), now=NOW):
    store.ping()
    pairs = store.nearest_entries(partitions, at, floor, count, now)
    return {one.asked.key: cosine for one, cosine in pairs}
