import threading
from dataclasses import replace

import pytest

from krites_core import ConfigError, Curated, JudgeError
from tests.judging.steps import DAY, HONEY, LOOSE, origin, policy
from tests.support import PlacedEmbedder, ScriptedJudge, reject

PUP, SWEETS = "honey for a puppy", "sweet things for my dog"


class Drafting(ScriptedJudge):
    def __init__(self, write=lambda entry, count: [PUP, SWEETS]):
        super().__init__(reject)
        self.write, self.asked = write, []

    def draft(self, entry, count):
        self.asked.append((entry.id, count))
        return self.write(entry, count)


@pytest.fixture
def judge():
    return Drafting()


@pytest.fixture
def krites(krites):
    assert krites.drain(30)
    return krites


def topics(count):
    return [Curated(f"What about topic {n}?", f"Answer {n}.", f"topic-{n}") for n in range(count)]


def test_drafts_are_listed_and_never_match_or_get_exported(krites, judge):
    assert (judge.asked, krites.drafted_phrasings("honey")) == ([("honey", 11)], (PUP, SWEETS))
    assert origin(krites.lookup(PUP)) is None
    assert list(krites.curated()) == [HONEY]
    assert krites.stats().judge_calls["drafted"] == 1


def test_only_entries_with_few_wordings_that_can_be_served_are_drafted(make, judge):
    entries = [
        Curated("Full?", "x", phrasings=["Enough?", "Plenty?"]),
        Curated("Ended?", "x", valid_until="2020-01-01"),
        Curated("Unpublished?", "x", draft=True),
        Curated("Short?", "y", "short", phrasings=["Brief?"]),
    ]
    assert make(curated=entries, policy=policy(draft_phrasings=0)).drain(30)
    assert judge.asked == []
    assert make(policy=policy(draft_phrasings=3)).drain(30)
    assert judge.asked == [("short", 1)]


def test_each_version_is_drafted_once_by_all_processes_and_drain_waits_for_any(make, judge):
    started, go_on = threading.Event(), threading.Event()

    def write(entry, count):
        started.set()
        assert go_on.wait(30)
        return [f"{entry.question} Tell me."]

    judge.write = write
    first = make(curated=topics(1), policy=policy())
    assert started.wait(30)
    second = make(policy=policy())
    assert not second.drain(0.2)
    go_on.set()
    second.curate(topics(12))
    assert second.drain(30) and first.drain(30)  # noqa: PT018
    assert make(policy=policy()).drain(30)
    assert sorted(at for at, _ in judge.asked) == sorted(entry.id for entry in topics(12))
    assert first.drafted_phrasings("topic-11") == ("What about topic 11? Tell me.",)


def test_an_edit_ends_the_old_drafts_and_what_the_owner_removed_stays_out(krites, judge, make):
    krites.remove_drafts("honey", [SWEETS])
    krites.close()
    editor = make(judge=None)
    editor.curate([replace(HONEY, answer="Never.")])
    assert editor.drafted_phrasings("honey") == ()
    assert make(policy=policy()).drain(30)
    assert (len(judge.asked), editor.drafted_phrasings("honey")) == (2, (PUP,))


def test_drafts_that_arrive_after_an_edit_are_not_used(make, judge):
    editor = make(judge=None, curated=[HONEY])

    def write(entry, count):
        editor.curate([replace(HONEY, answer="Never.")])
        return [PUP if entry.answer == "Never." else SWEETS]

    judge.write = write
    assert make(policy=policy()).drain(30)
    assert editor.drafted_phrasings("honey") == (PUP,)


def test_a_kept_draft_is_the_owners_own_and_costs_no_new_call(krites, judge):
    krites.keep_drafts("honey", [PUP])
    assert krites.drain(30)
    assert (origin(krites.lookup(PUP)), krites.drafted_phrasings("honey")) == ("curated", (SWEETS,))
    assert len(judge.asked) == 1
    for act in (krites.keep_drafts, krites.remove_drafts):
        with pytest.raises(ConfigError, match="not, or is no longer, a draft"):
            act("honey", [LOOSE])


def test_drafts_that_contradict_the_entry_or_are_ruled_out_are_dropped(make, judge):
    entry = Curated("How do I lock my card?", "Use Lock.", "lock", not_for=["Lock it now"])
    judge.write = lambda *_: ["How do I unlock my card?", "lock it now!", None, "", "lock card"]
    krites = make(curated=[entry], policy=policy())
    assert krites.drain(30)
    assert krites.drafted_phrasings("lock") == ("lock card",)


def test_drafting_keeps_to_the_daily_limit(make, judge, clock):
    krites = make(curated=topics(5), policy=policy(judge_calls_per_day=4))
    assert (krites.drain(30), len(judge.asked)) == (False, 4)
    clock.advance(DAY)
    assert (krites.drain(30), len(judge.asked)) == (True, 5)


@pytest.mark.parametrize("write", [lambda *_: 1 / 0, lambda *_: "one string"])
def test_a_judge_that_fails_at_drafting_still_judges_and_is_asked_later(
    make, judge, clock, embedder, write
):
    judge.write = write
    krites = make(curated=[HONEY, *topics(20)], policy=policy())
    krites.drain(30)
    assert len(judge.asked) <= 4
    krites.lookup(embedder.place(LOOSE, near=HONEY.question, cosine=0.8))
    assert (krites.drain(30), len(judge.cases)) == (True, 1)
    judge.write = lambda entry, _: [f"{entry.question} Tell me."]
    clock.advance(3_600)
    assert krites.drain(30)
    assert all(krites.drafted_phrasings(entry.id) for entry in krites.curated())


def test_a_bad_key_pauses_drafting_too(make, judge):
    def write(*_):
        raise JudgeError("the key was refused", permanent=True)

    judge.write = write
    krites = make(curated=topics(20), policy=policy())
    assert (krites.drain(30), krites.judging) == (False, False)
    assert len(judge.asked) <= 2


def test_a_copy_embeds_the_drafts_again_and_retiring_removes_them(krites, make, tmp_path):
    other = PlacedEmbedder(64, "other")
    krites.copy_to(tmp_path / "copy", embedder=other)
    copy = make(tmp_path / "copy", judge=None, embedder=other)
    assert copy._runtime.store.drafts()["honey"].vectors.shape == (2, 64)
    krites.retire("honey")
    assert krites.drain(30)
    assert krites._runtime.store.drafts() == {}
