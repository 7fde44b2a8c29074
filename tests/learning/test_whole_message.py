from krites_core import Curated, Request

LOCK = Curated("How do I lock my card?", "Open Cards and switch on Lock.", "lock")


def test_verdicts_teach_what_context_belongs_to_an_entry(make, embedder):
    def near(text, cosine=0.95):
        return embedder.place(text, near=LOCK.question, cosine=cosine)

    cache = make(
        curated=[LOCK, Curated("Where is the nearest branch?", "See the map.")], judge=None
    )
    told = near("My wallet was stolen. How do I lock my card?")
    assert cache.lookup(told) is None
    cache.decide(
        Request(near("Trying to lock the card in my stolen wallet", 0.9), tenant="north"), "lock"
    )
    cache.drain()
    assert cache.lookup(told, tenant="south").curated_id == "lock"
    more_needs = "Cancel my card.", "I need a new card.", "Why was it stolen?", "I tried that."
    for more in more_needs:
        assert cache.lookup(near(f"{LOCK.question} {more}"), tenant="south") is None
