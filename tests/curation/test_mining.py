from pathlib import Path

import numpy as np
import pytest

from krites_core import ConfigError, Curated
from krites_core.curation.grouping import group
from krites_core.curation.logs import LoggedQuestion
from krites_core.curation.mining import mine, purity, write_proposals
from krites_core.curation.neighbours import near_pairs


@pytest.fixture
def log(embedder):
    """Ten requests: five about paying, three about hours, and two strays."""
    for text, near in [("Pay how?", "Pay?"), ("To pay?", "Pay?"), ("Open when?", "Hours?")]:
        embedder.place(text, near=near, cosine=0.9)
    return [
        LoggedQuestion("Stray?", "stray"),
        LoggedQuestion("Pay how?", "pay", "Cash."),
        LoggedQuestion("To pay?", "refund", "Card."),
        *[LoggedQuestion(" Pay?", "pay")] * 2,
        LoggedQuestion("Pay?", "pay", "Card."),
        LoggedQuestion("Open when?", "hours"),
        *[LoggedQuestion("Hours?", "hours")] * 2,
        LoggedQuestion("Lost?", "lost"),
    ]


def clusters(count, size, noise):
    random = np.random.default_rng(1)
    rows = np.tile(random.standard_normal((count, 64)), (size, 1))
    rows += noise * random.standard_normal(rows.shape)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def test_a_proposal_has_its_count_phrasings_and_commonest_answer(log, embedder):
    mined = mine(log, embedder=embedder)
    pay, hours = mined.proposals
    assert (pay.count, pay.question, pay.draft) == (5, "Pay?", "Card.")
    assert sorted(pay.phrasings) == ["Pay how?", "To pay?"]
    assert (hours.count, hours.members, hours.draft) == (3, ("Hours?", "Open when?"), "")
    assert (mined.covered, mined.requests) == (8, 10)
    assert purity(mined.proposals, log) == 7 / 8
    assert len(embedder.texts) == 7


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({"share": 0.5}, [5]),
        ({"share": 0.51}, [5, 3]),
        ({"share": 1}, [5, 3, 1, 1]),
        ({"share": 1, "limit": 1}, [5]),
        ({"share": 0.5, "similarity": 0.95}, [3, 2]),
        ({"curated": [Curated("To pay?", "Card.")]}, [3]),
    ],
)
def test_the_fewest_groups_that_reach_the_share_are_proposed(log, embedder, options, counts):
    assert [each.count for each in mine(log, embedder=embedder, **options).proposals] == counts


def test_text_that_the_embedder_cannot_read_is_grouped_only_with_its_repeats():
    mined = mine(["図書館は何時に開きますか", "駐車場は無料ですか", "駐車場は無料ですか"], share=1)
    assert ([each.count for each in mined.proposals], mined.unreadable) == ([2, 1], 3)


def test_an_empty_log_proposes_nothing(embedder):
    assert mine([" "], embedder=embedder).proposals == []


@pytest.mark.parametrize(
    "options", [{"share": 60}, {"similarity": 0}, {"limit": -1}, {"log": "a.csv"}]
)
def test_bad_arguments_are_refused(embedder, options):
    with pytest.raises(ConfigError):
        mine(**{"log": ["A?"], "embedder": embedder} | options)


def test_a_chain_of_small_steps_does_not_join_its_ends():
    angles = np.linspace(0, np.pi / 2 * 1.5, 60)
    groups = group(np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32), 0.7)
    assert len(groups) in (2, 3)
    assert not any({0, 59} <= set(rows) for rows in groups)


@pytest.mark.parametrize(
    ("count", "size", "noise"), [(300, 10, 0.3), (3, 1_000, 0.3), (1, 3_000, 0)]
)
def test_groups_are_whole_in_a_set_too_large_to_compare_in_full(count, size, noise):
    groups = group(clusters(count, size, noise), 0.7)
    assert sorted(map(sorted, groups)) == [
        list(range(at, count * size, count)) for at in range(count)
    ]


def test_nearly_every_close_pair_is_found_once():
    dots, ones, others = near_pairs(clusters(2_500, 2, 0.2), 3, 0.9)
    assert set((others - ones).tolist()) == {2_500}
    assert len(set(ones.tolist())) == len(ones) >= 2_490
    assert dots.tolist() == sorted(dots.tolist(), reverse=True)


def test_question_that_the_static_tier_answers_is_not_proposed(embedder):
    entry = Curated("How do I lock my card?", "Switch on Lock.")
    served = embedder.place("How can I lock my card?", near=entry.question, cosine=0.95)
    doubted = embedder.place("How do I unlock my card?", near=entry.question, cosine=0.92)
    log = [served] * 8 + [doubted] * 2
    mined = mine(log, curated=[entry], share=1, similarity=0.99, embedder=embedder)
    assert ([each.question for each in mined.proposals], mined.already_curated) == ([doubted], 8)


def test_a_proposal_names_its_nearest_entry_and_can_become_its_phrasings(make, embedder, log):
    entry = Curated(embedder.place("Settle up?", near="Pay?", cosine=0.6), "Card.", "pay")
    krites = make(curated=[entry, Curated("Dogs?", "No.")])
    pay, _ = proposals = mine(log, curated=krites.curated(), embedder=embedder).proposals
    assert (pay.nearest, pay.similarity) == (entry, pytest.approx(0.6, abs=0.01))
    write_proposals("p.csv", proposals)
    Path("p.csv").write_bytes(Path("p.csv").read_bytes().replace(b'"no"', b"add", 1))
    changes = krites.sync("p.csv")
    assert (changes.added, changes.changed) == ([], ["pay"])
    assert krites.lookup("To pay?").answer == "Card."
    with pytest.raises(ConfigError, match="'pay', which is not in the store"):
        make(":memory:").sync("p.csv")


def test_text_with_no_words_is_no_proposal(embedder):
    mined = mine(["??"] * 5 + ["+44 20 7946 0000"] * 4 + ["Parking?"], embedder=embedder)
    assert [each.question for each in mined.proposals] == ["Parking?"]
    assert (mined.requests, mined.wordless) == (1, 9)


def test_a_cache_mines_what_waits_and_what_a_model_answered_without_embedding(make, embedder):
    entry = Curated("How do I pay?", "By card.", "pay")
    krites = make(curated=[entry], judge=None)
    waiting = embedder.place("Any instalments?", near=entry.question, cosine=0.8)
    krites.lookup(waiting)
    for tenant in ("north", "south"):
        krites.update("Any parking?", "Behind the shop.", tenant=tenant)
    krites.drain()
    embedder.texts.clear()
    parking, instalments = krites.mine(share=1).proposals
    assert (parking.count, parking.draft) == (2, "Behind the shop.")
    assert (instalments.question, instalments.nearest) == (waiting, entry)
    assert embedder.texts == []
    krites.decide(krites.explain(waiting).case_id, "pay")
    assert krites.mine(share=1).proposals == [parking]
