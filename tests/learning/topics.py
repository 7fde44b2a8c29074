"""Questions that scatter around topics, too loosely for any threshold, and a judge of topics."""

import itertools
import zlib

import numpy as np

from krites_core import Curated, Policy, Verdict

TOPICS = ("cards", "loans", "fees", "rates")
# Without the guard, to which every other number is a contradiction.
POLICY = Policy(guard=False, judge_calls_per_second=None)


def _direction(text):
    row = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(64)
    return row / np.linalg.norm(row)


def topic_of(question):
    return question.split()[0]


class TopicEmbedder:
    """Questions that start with the same word have a cosine of about 0.6."""

    id = "topics"

    def embed(self, texts):
        rows = np.array([_direction(topic_of(text)) + 0.8 * _direction(text) for text in texts])
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def entry(topic, phrasings=0, id=None, **conditions):
    others = [f"{topic} wording {at}" for at in range(phrasings)]
    return Curated(
        f"{topic} in short", f"About {topic}.", id or topic, phrasings=others, **conditions
    )


def entries(topics=TOPICS, phrasings=0):
    return [entry(topic, phrasings) for topic in topics]


def by_topic(case, meanings=None):
    wanted = topic_of(case.question)
    wanted = (meanings or {}).get(wanted, wanted)
    return Verdict(next((entry.id for entry in case.candidates if entry.id == wanted), None))


_numbers = itertools.count()


def restart_numbering(first=0):
    global _numbers
    _numbers = itertools.count(first)


def questions(count, topics=TOPICS):
    """Questions never asked before, taking the topics in turn."""
    return [f"{topics[at % len(topics)]} question {next(_numbers)}" for at in range(count)]


def ask(krites, count, topics=TOPICS, *, drain=True, **call):
    """The learned hits among new questions, as (topic, curated id)."""
    served = []
    for question in questions(count, topics):
        hit = krites.lookup(question, **call)
        if hit and hit.origin == "learned":
            served.append((topic_of(question), hit.curated_id))
        if drain:
            krites.drain()
    return served


def explained(krites, topics=TOPICS, **call):
    """What would be served to 16 new questions, without teaching the cache anything."""
    hits = [krites.explain(question, **call).hit for question in questions(16, topics)]
    return [hit for hit in hits if hit and hit.origin == "learned"]
