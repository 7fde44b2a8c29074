"""Random operations on two caches that share a store, checked against a small model."""

import tempfile
from dataclasses import replace

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from krites_core import Curated, Krites, Policy, Request, Verdict
from tests.support import Clock, PlacedEmbedder, ScriptedJudge

CAPACITY, TTL = 4, 100
POLICY = Policy.paper(0.95, grey_floor=0.5, capacity=CAPACITY, ttl_seconds=TTL)
TOPICS = ["a", "b"]
# Each topic has its curated question, a paraphrase and a look-alike; "x" is near nothing.
QUESTIONS = [*TOPICS, *(f"{topic} {kind}" for topic in TOPICS for kind in ("same", "not")), "x"]
topics, questions = st.sampled_from(TOPICS), st.sampled_from(QUESTIONS)
tenants, scopes = st.sampled_from(["", "t"]), st.sampled_from(["", "s"])


def decide(case):
    entry = case.candidates[0]
    return Verdict(entry.id if case.question.endswith("same") and entry.answer != "bad" else None)


class CacheAndModel(RuleBasedStateMachine):
    """Every step ends with a drain, so the model needs no queue."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.clock, self.judge, self.embedder = Clock(), ScriptedJudge(decide), PlacedEmbedder()
        for question in QUESTIONS:
            if " " in question:
                self.embedder.place(question, near=question[0], cosine=0.8)
        self.krites, self.other = self.open(self.judge), self.open(None)
        self.curated, self.verdicts, self.calls, self.writes = {}, {}, 0, 0
        # (tenant, scope, question) to (answer, expiry), oldest use first. A pointer has no scope.
        self.entries = {}
        for topic in TOPICS:
            self.curate(topic, "first")

    def open(self, judge):
        parts = {"judge": judge, "embedder": self.embedder, "clock": self.clock}
        return Krites(self.folder.name, policy=POLICY, timeout_seconds=30, **parts)

    def teardown(self):
        self.krites.close()
        self.other.close()
        self.folder.cleanup()

    def put(self, key, answer):
        self.entries.pop(key, None)
        self.entries[key] = (answer, self.clock() + TTL)
        if len(self.entries) > CAPACITY:
            held = [tenant for tenant, _, _ in self.entries]
            # Of the tenants that hold most, the one that has been quiet longest gives one up.
            fullest = max(held, key=lambda tenant: (held.count(tenant), held[::-1].index(tenant)))
            del self.entries[next(key for key in self.entries if key[0] == fullest)]

    def hear(self, tenant, question, replaces=None):
        answer = self.curated[question[0]].answer
        approved = question.endswith("same") and answer != "bad"
        if self.verdicts.get((tenant, question)) != answer:
            self.verdicts[tenant, question] = answer
            self.calls += 1
            self.entries.pop(replaces if approved else (tenant, None, question), None)
        if approved:
            self.put((tenant, None, question), None)

    @rule(question=questions, tenant=tenants, scope=scopes)
    def lookup(self, question, tenant, scope):
        hit = self.krites.lookup(question, scope=scope, tenant=tenant)
        assert self.krites.drain(30)
        pointer, generated = (tenant, None, question), (tenant, scope, question)
        expected = None
        if question in self.curated:
            expected = ("curated", self.curated[question].answer)
        elif pointer in self.entries:
            self.entries[pointer] = self.entries.pop(pointer)
            expected = ("promoted", self.curated[question[0]].answer)
        else:
            if generated in self.entries:
                self.entries[generated] = self.entries.pop(generated)
                expected = ("generated", self.entries[generated][0])
            if question[0] in self.curated:
                self.hear(tenant, question, generated)
        assert (hit and (hit.origin, hit.answer)) == expected

    @rule(question=questions, tenant=tenants, scope=scopes)
    def update(self, question, tenant, scope):
        self.writes += 1
        # The answer to a miss just now. tests/stores/test_erasing.py has those that come late.
        request = Request(question, scope, tenant)
        request.missed_at.append(self.krites._runtime.store.generation())
        self.krites.finish(request, f"answer {self.writes}")
        if (tenant, None, question) not in self.entries:
            self.put((tenant, scope, question), f"answer {self.writes}")

    @rule(topic=topics, answer=st.sampled_from(["first", "second", "bad"]))
    def curate(self, topic, answer):
        before = self.curated.get(topic)
        self.curated[topic] = (
            replace(before, answer=answer) if before else Curated(topic, answer, topic)
        )
        pointers = [key for key in self.entries if key[1] is None and key[2][0] == topic]
        if len(pointers) > 1:
            # The order in which pointers are judged again is not defined, and decides the LRU's.
            self.forget("t")
            pointers = [key for key in pointers if key[0] != "t"]
        self.other.curate([self.curated[topic]])
        if before != self.curated[topic]:  # The generated answers near it may be out of date.
            self.keep(lambda key, expiry: key[1] is None or key[2][0] != topic)
        assert self.krites.drain(30)
        for tenant, _, question in pointers if before != self.curated[topic] else ():
            self.hear(tenant, question)

    @rule(topic=topics)
    def retire(self, topic):
        self.other.retire(topic)
        if self.curated.pop(topic, None):
            self.keep(lambda key, expiry: key[2][0] != topic)

    @rule(seconds=st.sampled_from([1, 60]))
    def wait(self, seconds):
        self.clock.advance(seconds)
        self.keep(lambda key, expiry: expiry > self.clock())

    @rule(tenant=tenants)
    def forget(self, tenant):
        self.other.forget(tenant)
        self.keep(lambda key, expiry: key[0] != tenant)
        self.verdicts = {key: seen for key, seen in self.verdicts.items() if key[0] != tenant}

    @rule()
    def clear(self):
        self.other.clear()
        self.entries = {}

    @rule()
    def restart(self):
        self.krites.close()
        self.krites = self.open(self.judge)

    def keep(self, wanted):
        self.entries = {key: entry for key, entry in self.entries.items() if wanted(key, entry[1])}

    @invariant()
    def the_store_holds_what_the_model_does(self):
        stats = self.krites.stats()
        assert (stats.faults, stats.queue_depth) == ({}, 0)
        assert (stats.dynamic_entries, stats.verdicts) == (len(self.entries), len(self.verdicts))
        assert len(self.judge.cases) == self.calls
        assert {entry.id: entry for entry in self.other.curated()} == self.curated

    @invariant()
    def the_other_cache_finds_every_entry_by_its_vector(self):
        for tenant, scope, question in self.entries:
            found = self.other.explain(question, scope=scope or "", tenant=tenant).dynamic
            assert (found[0].question, found[0].similarity) == (question, 1.0)


TestCacheAndModel = CacheAndModel.TestCase
TestCacheAndModel.settings = settings(
    max_examples=40,
    stateful_step_count=50,
    derandomize=True,
    phases=[Phase.generate],
    deadline=None,
    database=None,
)
