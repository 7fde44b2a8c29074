"""Opens the console on a demonstration store: `python -m examples.console [--port N]`.

The store is a made-up bank's FAQ after two weeks of traffic. The embedder and the cache are real.
The questions are model-written, and the clock, the token counts and the judge are stand-ins: the
judge looks each question up in the list below. Other options go to `krites serve`.
"""

import argparse
import random
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from krites_core import Case, Curated, Krites, Policy, Request, Usage, Verdict, cli, read_faq

FAQ = Path(__file__).with_name("faq.csv")
DAYS = 14
# Each topic's questions, most asked first. A topic that is no entry's id is a gap in the FAQ.
TOPICS = {
    "reset-password": "How do I reset my password?|How can I reset my password?"
    "|I forgot my password|I need to reset my password|What do I do to get a new password?"
    "|can't remember my login|How do I set a new password?|password not working, need a new one",
    "lock-card": "How do I lock my card?|How can I lock my card?|How do I freeze my card?"
    "|I want to lock my card|What is the way to block my card?|lost my wallet, stop my card",
    "mortgages": "Do you offer mortgages?|Can I get a mortgage with you?"
    "|What are your mortgage rates?",
    "card-delivery": "How long does it take for a new card to arrive?"
    "|How long until my new card arrives?|When will a new card get here?"
    "|What is the delivery time for a new card?|still waiting for my card in the post",
    "foreign-fees": "Is there a fee for paying abroad?|Do you charge for payments abroad?"
    "|Does it cost extra to pay in another country?|Are there charges when I pay overseas?"
    "|going to Japan, will my card cost me more there",
    "cash-limit": "How much cash can I withdraw each day?|What is the daily cash withdrawal limit?"
    "|How much money can I take out per day?|atm limit",
    "wallets": "Do you support Apple Pay?|Can I add my card to Apple Pay?|Does Apple Pay work?",
    "close-account": "How do I close my account?|I want to close my account"
    "|How can I shut down my account?|I'm leaving, delete my account",
    "unlocking": "How do I unlock my card?|My card is locked, how do I undo that?",
    "statement": "Where can I download my statement?|Where do I get my statements?"
    "|How do I download a statement?|need a pdf of last month's transactions",
    "change-address": "How do I change my address?|How can I update my address?"
    "|I moved, where do I put my address?",
    "support-hours": "When is customer support open?|What are your support hours?"
    "|When can I reach support?|can I call you on a Sunday",
}
DRAFTS = {
    "mortgages": "We do not offer mortgages at the moment.",
    "wallets": "Yes. Open Cards in the app and choose Add to Apple Pay.",
    "unlocking": "Open Cards in the app and switch off Lock.",
}
OPENINGS = ["", "", "", "", "", "Hi. ", "Hello, ", "Quick question: ", "Please help. "]
ENDINGS = ["", "", "", "", "", " Thanks", " Thank you."]


class ListJudge:
    """Knows each question's topic, as no real judge does."""

    id = "demonstration"

    def __init__(self) -> None:
        self.topics: dict[str, str] = {}

    def judge(self, case: Case) -> Verdict:
        topic = self.topics.get(case.question)
        usage = Usage("claude-haiku-4-5", 500, 30)
        if any(entry.id == topic for entry in case.candidates):
            return Verdict(topic, "It asks the same thing.", usage=usage)
        return Verdict(None, "None of these answers it.", usage=usage)


def entries() -> list[Curated]:
    """The FAQ, and an entry with each kind of condition."""
    question, until = "How much cash can I withdraw each day?", date.today() + timedelta(30)
    return [
        *read_faq(FAQ).entries,
        Curated(question, "Up to 2,000 euros a day.", "cash-premium", audience={"plan": "premium"}),
        Curated("Is there a referral bonus?", "Yes: 25 euros each.", "referral", valid_until=until),
        Curated("Can I open a joint account?", "Yes, from the app.", "joint", draft=True),
    ]


def fill(store: str | Path) -> None:
    """Two weeks of traffic. The judge is off for the last days, which leaves cases to review."""
    pick, judge = random.Random(0), ListJudge()
    now = time.time() - DAYS * 86_400
    popularity = [1 / (rank + 2) for rank in range(len(TOPICS))]

    def live_a_day(krites: Krites, day: int) -> None:
        nonlocal now
        now += 86_400
        for topic in pick.choices(list(TOPICS), popularity, k=pick.randint(50, 70) + 2 * day):
            parts = (OPENINGS, TOPICS[topic].split("|"), ENDINGS)
            request = Request("".join(map(pick.choice, parts)))
            judge.topics[request.question] = topic
            if (hit := krites.begin(request)) is None:
                answer = DRAFTS.get(topic, "Please see the help pages in the app.")
                krites.finish(request, answer, usage=Usage("claude-sonnet-5-5", 3_000, 250))
            elif hit.curated_id and pick.random() < 0.1:
                krites.feedback(hit.id, helpful=hit.curated_id == topic)
        krites.drain()

    def open_store(judge: ListJudge | None) -> Krites:
        policy = Policy(judge_calls_per_second=None)
        return Krites(
            store,
            curated=entries(),
            judge=judge,
            policy=policy,
            clock=lambda: now,
            timeout_seconds=30,
        )

    with open_store(judge) as krites:
        for day in range(DAYS - 3):
            live_a_day(krites, day)
    with open_store(None) as krites:
        for day in range(DAYS - 3, DAYS):
            live_a_day(krites, day)
        if hit := krites.lookup("What is the way to block my card?"):
            krites.feedback(hit.id, helpful=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="a new folder, to keep the store in")
    given, others = parser.parse_known_args()
    if given.store and given.store.exists():
        parser.error(f"{given.store} exists; name a new folder")
    print("Making a demonstration store. The first run downloads the embedder.", flush=True)
    with tempfile.TemporaryDirectory(prefix="krites-demo-") as folder:
        fill(store := given.store or folder)
        cli.main(["serve", "--store", str(store), *others])


if __name__ == "__main__":
    main()
