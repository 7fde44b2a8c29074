"""Questions that scatter around topics, too loosely for any threshold, and a judge of topics."""

import itertools
import zlib

import numpy as np

from krites_core import Curated, Verdict

TOPICS = ("cards", "loans", "fees", "rates")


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


def entries(topics=TOPICS):
    return [Curated(f"{topic} in short", f"About {topic}.", topic) for topic in topics]


def by_topic(case, meanings=None):
    wanted = topic_of(case.question)
    wanted = (meanings or {}).get(wanted, wanted)
    return Verdict(next((entry.id for entry in case.candidates if entry.id == wanted), None))


_numbers = itertools.count()


def restart_numbering():
    global _numbers
    _numbers = itertools.count()


def questions(count, topics=TOPICS):
    """Questions never asked before, taking the topics in turn."""
    return [f"{topics[at % len(topics)]} question {next(_numbers)}" for at in range(count)]
