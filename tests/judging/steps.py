from krites_core import Curated, Policy

HONEY = Curated("Can my dog have honey?", "In small amounts.", "honey")
LOOSE = "Is honey all right for my pup?"
DAY = 24 * 3600


def fail_with(error):
    def decide(case):
        raise error

    return decide


def ask(krites, embedder, question, cosine=0.8, times=1):
    embedder.place(question, near=HONEY.question, cosine=cosine)
    for _ in range(times):
        krites.lookup(question)


def step(krites, clock, seconds):
    clock.advance(seconds)
    return krites.drain(30, wait_for_retries=False)


def policy(**fields):
    """With no rate limit, as the clock stands still, and no learner to choose among the cases."""
    return Policy(**{"judge_calls_per_second": None, "max_error": None} | fields)


def origin(hit):
    return hit and hit.origin
