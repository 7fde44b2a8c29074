"""Makes the store behind docs/report.png: `python -m tests.reporting.picture STORE`.

The embedder and the judge are real. The traffic, the clock and the model's token counts are not.
"""

import random
import sys
import time
from pathlib import Path

from krites_core import Krites, LocalJudge, Policy, Request, Usage
from tests.support import Clock

FAQ = Path(__file__).parents[2] / "examples" / "faq.csv"
DAYS, ASKS_A_DAY = 14, 90
TOPICS = [
    "How do I reset my password?|How can I reset my password?|I need to reset my password"
    "|What do I do to get a new password?|How do I set a new password?|I forgot my password",
    "How do I lock my card?|How can I lock my card?|I want to lock my card|How do I freeze my card?"
    "|What is the way to block my card?",
    "Can I get a mortgage with you?|Do you offer mortgages?|What are your mortgage rates?",
    "How long does it take for a new card to arrive?|How long until my new card arrives?"
    "|When will a new card get here?|What is the delivery time for a new card?",
    "Is there a fee for paying abroad?|Do you charge for payments abroad?"
    "|Does it cost extra to pay in another country?|Are there charges when I pay overseas?",
    "How do I unlock my card?|My card is locked, how do I undo that?",
    "How much cash can I withdraw each day?|What is the daily cash withdrawal limit?"
    "|How much money can I take out per day?",
    "Do you support Apple Pay?|Can I add my card to Apple Pay?|Does Google Pay work?",
    "How do I close my account?|I want to close my account|How can I shut down my account?",
    "Where can I download my statement?|Where do I get my statements?"
    "|How do I download a statement?",
    "Can I open a joint account?|Can my partner share my account?",
    "How do I change my address?|How can I update my address?|I moved, where do I put my address?",
    "When is customer support open?|What are your support hours?|When can I reach support?",
]
OPENINGS = ["", "", "", "", "Hi. ", "Hello, ", "Quick question: ", "Please help. ", "Hey! "]
ENDINGS = ["", "", "", "", " Thanks", " Thank you."]


def main(store):
    pick, clock = random.Random(0), Clock(time.time() // 86_400 * 86_400 - DAYS * 86_400)
    popularity = [1 / (rank + 2) for rank in range(len(TOPICS))]
    policy = Policy(judge_calls_per_second=None)
    with Krites(
        store, curated=FAQ, judge=LocalJudge(), policy=policy, clock=clock, timeout_seconds=30
    ) as krites:
        for _ in range(DAYS):
            for topic in pick.choices(TOPICS, popularity, k=pick.randint(50, ASKS_A_DAY)):
                parts = (OPENINGS, topic.split("|"), ENDINGS)
                request = Request("".join(map(pick.choice, parts)))
                if krites.begin(request) is None:
                    usage = Usage("claude-sonnet-5-5", 1_200, 250)
                    krites.finish(request, "A stand-in for the model's answer.", usage=usage)
            krites.drain()
            clock.advance(86_400)


if __name__ == "__main__":
    main(sys.argv[1])
